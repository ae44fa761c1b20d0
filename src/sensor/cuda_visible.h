/*
 * CUDA's numbering of GPUs, worked out from CUDA_VISIBLE_DEVICES. NVML ignores that variable, and
 * asking CUDA itself (cuInit) would break CUDA in every child that the host program later forks.
 */
#ifndef JOULES_SENSOR_CUDA_VISIBLE_H
#define JOULES_SENSOR_CUDA_VISIBLE_H

#include <stdbool.h>
#include <stddef.h>

/* The GPUs that the process may use, in PCI order. */
struct cuda_gpus {
    size_t count;
    void *context;
    /* Empty for a GPU that is lost: it keeps its place, but cannot say who it is. */
    const char *(*uuid)(void *context, size_t gpu);
    /* Whether one of the GPU's MIG slices has a UUID that starts with these bytes. */
    bool (*has_slice)(void *context, size_t gpu, const char *prefix, size_t length);
};

struct cuda_selection {
    bool by_uuid;      /* The numbering does not depend on CUDA's order of the GPUs. */
    const char *fault; /* NULL, or why the list ended early, as in "entry X <fault>". */
    const char *entry; /* The entry at fault, within the variable; ends at a comma. */
};

/*
 * Stores in numbers[gpu] the number that CUDA gives it, or -1 if it is hidden. `variable` is NULL
 * if unset. A board with several visible slices takes the number of the first.
 */
struct cuda_selection cuda_select(const char *variable, const struct cuda_gpus *gpus, int *numbers);

#endif
