/* The raw readings of one source, and the statistics that the probe takes of them. */
#ifndef JOULES_PROBE_SERIES_H
#define JOULES_PROBE_SERIES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct probe_reading {
    int64_t time_ns; /* When the call returned; for a buffer entry, its stamp. */
    double value;    /* Watts, or joules for a counter. */
    int64_t wall_ns; /* What the call cost. */
    int64_t cpu_ns;
    size_t route;
};

/* Oldest first. A zeroed series is empty. */
struct probe_series {
    struct probe_reading *at;
    size_t count, capacity;
};

bool series_append(struct probe_series *series, struct probe_reading reading);

/* The value that was showing at a time: that of the last reading by then. NaN if none. */
double series_held(const struct probe_series *series, int64_t time_ns);

/* The integral in joules, each reading standing for the time since the one before. NaN outside. */
double series_integral_j(const struct probe_series *series, int64_t start_ns, int64_t end_ns);

struct probe_spread {
    double mean;
    double variation; /* The standard deviation as a share of the mean. */
};

/* NaN if no reading lies between the times. */
struct probe_spread series_spread(const struct probe_series *series, int64_t start_ns,
                                  int64_t end_ns);

/* How many times a second the value changes. NaN for fewer than two readings. */
double series_change_rate_hz(const struct probe_series *series);

/* The median time between readings. NaN for fewer than two. */
double series_spacing_ns(const struct probe_series *series);

struct probe_cadence {
    double spacing_ns; /* Between the times at which readings were due. */
    double missing;    /* The share of those that never came. */
};

/* Of the readings from `first` up to `end`. NaN if they are too few. */
struct probe_cadence series_cadence(const struct probe_series *series, size_t first, size_t end);

/*
 * How far the stamps that are a series' values run ahead of its times. NaN unless a stamp was seen
 * to arrive between two close reads.
 */
double series_lead_ns(const struct probe_series *series);

struct probe_cost {
    size_t calls;
    double median_ns, longest_ns, cpu_median_ns;
};

struct probe_cost series_cost(const struct probe_series *series, size_t route);

/* Update n of a source comes at origin + n periods. */
struct probe_grid {
    double origin_ns;
    double period_ns; /* NaN if the value changes too seldom, too fast or too irregularly. */
    bool continuous;  /* It had changed at nearly every read. */
};

struct probe_grid series_grid(const struct probe_series *series);

/* A time as a number of periods from the grid's origin. */
double grid_position(const struct probe_grid *grid, int64_t time_ns);
int64_t grid_time_ns(const struct probe_grid *grid, double position);

#endif
