#include "grid.h"

#include "random.h"

#include <math.h>

/* Long enough that ten seconds of updates fit a straight grid, as they do on an A100. */
static const double wander_leg_ns = 15e9;

static int64_t wander_ns(const struct grid *grid, int64_t since_origin_ns)
{
    double legs = since_origin_ns / wander_leg_ns;
    int64_t leg = (int64_t)floor(legs);
    double from = random_bell(grid->wander_key, leg), to = random_bell(grid->wander_key, leg + 1);
    return (int64_t)(grid->wander_ns * (from + (to - from) * (legs - leg)));
}

int64_t grid_tick_ns(const struct grid *grid, int64_t tick)
{
    /* Three deviations stay under half a period, so ticks keep their order. */
    int64_t most_jitter_ns = grid->period_ns / 7;
    int64_t jitter_ns = grid->jitter_ns < most_jitter_ns ? grid->jitter_ns : most_jitter_ns;
    int64_t time_ns = grid->origin_ns + tick * grid->period_ns;
    if (jitter_ns > 0)
        time_ns += (int64_t)(jitter_ns * random_bell(grid->jitter_key, tick));
    if (grid->wander_ns > 0)
        time_ns += wander_ns(grid, tick * grid->period_ns);
    return time_ns;
}

int64_t grid_last_tick(const struct grid *grid, int64_t time_ns)
{
    int64_t tick = (time_ns + 3 * grid->wander_ns - grid->origin_ns) / grid->period_ns + 1;
    while (grid_tick_ns(grid, tick) > time_ns)
        tick--;
    return tick;
}
