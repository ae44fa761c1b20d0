/*
 * A back end that runs short of memory or descriptors passes over the device at hand. That is noted
 * here, for each thread, so that what it did find never passes for the whole machine.
 */
#ifndef JOULES_SENSOR_SHORTAGE_H
#define JOULES_SENSOR_SHORTAGE_H

#include "base/array.h"

#include <errno.h>
#include <stdbool.h>

/* Returns `error`, an errno. */
int shortage_note(int error);

/* Returns `result`, which comes from a call that fails with NULL and errno. */
static inline void *shortage_check(void *result)
{
    if (!result)
        shortage_note(errno);
    return result;
}

/* As ARRAY_RESERVE(), noting a failure. */
#define RESERVE_OR_NOTE(items, capacity, count)                                                    \
    (ARRAY_RESERVE(items, capacity, count) || !shortage_note(ENOMEM))

/* Whether there was one since the last call. */
bool shortage_take(void);

#endif
