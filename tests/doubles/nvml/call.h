/* What every NVML call on a device goes through: handles, counts, faults and cost. */
#ifndef NVSIM_CALL_H
#define NVSIM_CALL_H

#include "abi.h"
#include "sim.h"

/* Each library links one definition: driver_new.c or driver_old.c. */
extern const struct driver {
    const char *version, *nvml_version;
    int cuda_version;
    bool scoped_power; /* Fields 185 to 191, and the module's buffer. */
} driver;

struct call {
    struct sim *sim;
    const struct gpu *gpu;
    int index;
    int slice;       /* -1 for a whole GPU. */
    int64_t late_ns; /* How long a slow call takes to return once it has its answer. */
};

void *handle_of(int index, int slice);

/* `kinds` has a bit for each call_kind to count under. Only SUCCESS needs a call_end(). */
int call_begin_as(struct call *call, const void *handle, unsigned kinds);

/* Counts as CALL_OTHER, and fails if the pointer for the result is NULL. */
static inline int call_begin(struct call *call, const void *handle, const void *result)
{
    return result ? call_begin_as(call, handle, 1U << CALL_OTHER) : BAD_ARGUMENT;
}

/* Returns `status`. */
int call_end(struct call *call, int status);

/* Spins while it holds up the calls on other boards, if this one has slow calls. */
void call_spend(const struct call *call, int64_t cost_ns);

#endif
