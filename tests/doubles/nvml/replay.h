/* Readings recorded on real hardware. */
#ifndef NVSIM_REPLAY_H
#define NVSIM_REPLAY_H

#include "config.h"

#include <stddef.h>

enum source {
    SOURCE_USAGE, /* nvmlDeviceGetPowerUsage */
    SOURCE_INSTANT,
    SOURCE_AVERAGE,
    SOURCE_BUFFER,
    SOURCE_COUNTER,
    SOURCE_UTILISATION,
    SOURCES
};

struct series {
    struct point {
        int64_t time_ns;
        double value;
        double integral; /* Of the values before it, over seconds. Only a meter has it. */
    } * points;
    size_t count, capacity;
};

struct replay {
    struct series series[SOURCES];
    struct series meter;
    bool meter_counts; /* The counter is the integral of the meter. */
};

/* Reads the board's files, completes its identity and turns off the sources that it lacks. */
struct replay *replay_load(struct board *board, char error[ERROR_SIZE]);
void replay_free(struct replay *replay);

/* How many points have appeared by a time. */
size_t series_count_at(const struct series *series, int64_t time_ns);

/* The first value holds before a series and the last after it. It must not be empty. */
double series_value_at(const struct series *series, int64_t time_ns);

/* The integral over seconds of series_value_at(), from the first point. Only for a meter. */
double series_integral_at(const struct series *series, int64_t time_ns);

#endif
