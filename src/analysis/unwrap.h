/*
 * Turns two values of an energy counter into the energy between them. A fall is a wrap if the
 * counter has a range and the power that this implies is possible. Any other fall, and any rise
 * that is too steep, is a reset or a garbled read.
 */
#ifndef JOULES_ANALYSIS_UNWRAP_H
#define JOULES_ANALYSIS_UNWRAP_H

#include "base/duration.h"
#include "sensor/sensor.h"

#include <math.h>

/* NaN if a device that draws at most `most_w` cannot have used that much in `elapsed_ns`. */
static inline double unwrap_j(const struct channel *channel, uint64_t from, uint64_t to,
                              int64_t elapsed_ns, double most_w)
{
    if (to < from && from > channel->counter_range)
        return NAN;
    uint64_t ticks = to - from + (to < from ? channel->counter_range : 0);
    double energy_j = (double)ticks * channel->counter_unit_j;
    return energy_j <= most_w * (seconds(elapsed_ns) + counter_lateness_s(channel)) ? energy_j
                                                                                    : NAN;
}

/* The counter is back where it stood before it fell, so the fall was a garbled read. */
static inline bool unwrap_leaps_back(uint64_t fell_from, uint64_t from, uint64_t to)
{
    return from < fell_from / 2 && to >= fell_from;
}

#endif
