#include "transient.h"

#include <math.h>

static const double overshoot_s = 0.08;

/* A smaller rise is a change within a load, not the start of one. */
static const double least_start_ratio = 1.5;

void transient_step(const struct dynamics *dynamics, struct transient *transient, double from_w,
                    double to_w)
{
    transient->extra_w += from_w - to_w;
    for (int filter = 0; filter < FILTERS; filter++)
        transient->filtered_w[filter] += from_w - to_w;
    if (to_w >= least_start_ratio * from_w) {
        transient->overshoot_w = dynamics->overshoot_share * to_w;
        transient->overshoot_left_s = overshoot_s;
    } else if (to_w < from_w) {
        transient->overshoot_left_s = 0;
    }
}

/* The cut-off covers a time constant of 0, and keeps exp() from its slow path. */
static double decay(double duration_s, double time_constant_s)
{
    return duration_s > 40 * time_constant_s ? 0 : exp(-duration_s / time_constant_s);
}

static void approach(const struct dynamics *dynamics, struct transient *transient, double target_w,
                     double duration_s)
{
    if (duration_s <= 0)
        return;
    double gap_w = transient->extra_w - target_w;
    double lag_s = gap_w < 0 ? dynamics->rise_s : dynamics->fall_s;
    double left = decay(duration_s, lag_s);
    transient->extra_w = target_w + gap_w * left;
    transient->extra_j += target_w * duration_s + gap_w * lag_s * (1 - left);

    for (int filter = 0; filter < FILTERS; filter++) {
        double filter_s = dynamics->filter_s[filter];
        if (filter_s == 0)
            continue;
        double kept = decay(duration_s, filter_s);
        double passed = lag_s == filter_s ? kept * duration_s / filter_s
                                          : (left - kept) * lag_s / (lag_s - filter_s);
        double *filtered_w = &transient->filtered_w[filter];
        *filtered_w = target_w + (*filtered_w - target_w) * kept + gap_w * passed;
    }
}

void transient_advance(const struct dynamics *dynamics, struct transient *transient,
                       double duration_s)
{
    double high_s = fmax(0, fmin(duration_s, transient->overshoot_left_s));
    approach(dynamics, transient, transient->overshoot_w, high_s);
    approach(dynamics, transient, 0, duration_s - high_s);
    transient->overshoot_left_s -= high_s;
}
