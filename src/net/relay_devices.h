/* The devices that the relay serves, by zeusd's numbers, and its readings of RAPL. */
#ifndef JOULES_NET_RELAY_DEVICES_H
#define JOULES_NET_RELAY_DEVICES_H

#include "base/duration.h"
#include "joules.h"

#include <pthread.h>

/* Finer readings would let a user recover keys and kernel addresses (PLATYPUS, CVE-2020-8694). */
#define ZONE_SPACING_NS (50 * NS_PER_MS)

enum { SERVED_LIMIT = 64 };

struct zone_reading {
    int error;
    double energy_j;
    int64_t time_ns;
    double power_w; /* Since the reading before; NaN if that failed or was long ago. */
};

struct served_zone {
    bool present;
    size_t device;
    struct zone_reading last;
};

/* A GPU; or one of RAPL's top zones, which the protocol calls a CPU. */
struct served_device {
    unsigned id;
    size_t device;
    bool has_counter;
    struct served_zone package, dram;
};

struct served_list {
    const char *noun;
    size_t count;
    struct served_device list[SERVED_LIMIT];
};

struct relay_devices {
    joules_machine *machine;
    struct served_list cpus, gpus;
    pthread_mutex_t lock; /* Of the zones' readings. The rest never changes. */
};

void relay_devices_find(struct relay_devices *devices, joules_machine *machine);

/* A new reading, or the last one again if that is younger than ZONE_SPACING_NS. */
struct zone_reading zone_read(struct relay_devices *devices, struct served_zone *zone);

/* The device's place in the list; or `count` if there is none. */
size_t served_find(const struct served_list *served, uint64_t id);

#endif
