/* What the devices of one meter share. */
#ifndef JOULES_ACQUIRE_RUN_H
#define JOULES_ACQUIRE_RUN_H

#include "acquire/reading.h"
#include "base/notices.h"
#include "base/os.h"

struct run {
    const struct clock *clock;
    struct notices notices;
    enum source source;
    bool memory_power;
    bool keeps_readings;
    int64_t history_ns;

    _Atomic int64_t start_ns; /* Both NEVER until they are known. */
    _Atomic int64_t stop_ns;
    _Atomic int64_t hurry_until_ns; /* Somebody wants fresh figures. */
    _Atomic int64_t resumed_ns;     /* When the process last came back from being stopped. */
    atomic_bool has_windows;
    atomic_bool has_phases;
    atomic_bool disagreement_told;
};

#endif
