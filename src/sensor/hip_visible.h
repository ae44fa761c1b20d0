/* HIP's numbering of GPUs, worked out from the kernel's topology and the visibility variables. */
#ifndef JOULES_SENSOR_HIP_VISIBLE_H
#define JOULES_SENSOR_HIP_VISIBLE_H

#include "base/notices.h"

/* What HIP calls a device: a card, one die of a module, or one partition. */
struct hip_device {
    uint64_t location;  /* domain << 16 | bus << 8 | device << 3 | function or partition */
    uint64_t unique_id; /* 0 if it has none. */
    uint64_t kfd_id;    /* 0 if the compute driver does not list it. */
    bool has_cpu;
    int place; /* Its number before the variables apply. */
};

struct hip_devices {
    struct hip_device *items;
    size_t count, capacity;
    size_t withheld; /* How many more there are that this process may not use. */
};

void hip_devices_add(struct hip_devices *devices, struct hip_device device);

/* Adds the compute driver's GPUs that this process may use, in HIP's order. */
void hip_devices_find(struct hip_devices *devices, const char *sysfs_root);

extern const char *const hip_variables[];

/* Leaves those that the variables show, in their order. */
void hip_devices_filter(struct hip_devices *devices, struct notices *notices);

#endif
