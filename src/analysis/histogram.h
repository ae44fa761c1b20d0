/* How long a device spent at each level of power, in constant memory. A zeroed one is empty. */
#ifndef JOULES_ANALYSIS_HISTOGRAM_H
#define JOULES_ANALYSIS_HISTOGRAM_H

#include "analysis/cover.h"
#include "analysis/curve.h"

enum { HISTOGRAM_BINS = 256 };

struct power_bin {
    double power_w; /* The mean. */
    double time_s;
    double steady_s; /* Some of that time, in which the readings had stopped moving. */
};

void power_bin_add(struct power_bin *bin, struct power_bin more);

struct histogram {
    struct power_bin bins[HISTOGRAM_BINS];
    double time_s;
    double blur_s; /* The readings' mean, over that time. */

    /* The rest is its own. */
    int64_t until_ns;
    struct power_bin growing; /* The newest reading, whose time may go on. */
    struct power_bin latest;  /* The one before, which may be a level or a part of an edge. */
    struct power_bin edge;    /* The readings since the last level. */
    double from_w, change_w;  /* That level, and the change that led to `latest`. */
    bool slowing;
};

/* Takes in the part of the range that it has not had yet. The curve there must have settled. */
void histogram_follow(struct histogram *histogram, const struct curve *curve,
                      struct time_range range);

/* Puts the last readings into the bins, as if nothing followed them. */
void histogram_flush(struct histogram *histogram);

#endif
