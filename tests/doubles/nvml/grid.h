/* The times at which a sensor updates. */
#ifndef NVSIM_GRID_H
#define NVSIM_GRID_H

#include <stdint.h>

/*
 * Tick n falls at origin + n periods, give or take its own jitter and the slow wander of the
 * board's clock. Both are standard deviations. n may be negative.
 */
struct grid {
    int64_t origin_ns, period_ns, jitter_ns, wander_ns;
    uint64_t jitter_key, wander_key;
};

int64_t grid_tick_ns(const struct grid *grid, int64_t tick);

/* The last tick at or before a time. */
int64_t grid_last_tick(const struct grid *grid, int64_t time_ns);

#endif
