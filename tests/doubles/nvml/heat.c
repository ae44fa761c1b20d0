#include "heat.h"

#include <math.h>
#include <stdbool.h>

/* Power is base + slope * excess, and the excess heads for final_c. */
struct course {
    double base_w, slope_w_per_c, final_c, time_constant_s;
};

double heat_wanted_w(const struct heat *heat, const struct truth *truth)
{
    return truth->load_w * (1 + heat->leak_per_c * truth->excess_c);
}

double heat_power_w(const struct heat *heat, const struct truth *truth)
{
    return fmin(heat_wanted_w(heat, truth), truth->limit_w);
}

static struct course course_of(const struct heat *heat, const struct truth *truth, bool capped)
{
    double base_w = capped ? truth->limit_w : truth->load_w;
    double slope_w_per_c = capped ? 0 : truth->load_w * heat->leak_per_c;
    double damping = 1 - heat->resistance_c_per_w * slope_w_per_c;
    return (struct course){base_w, slope_w_per_c,
                           heat->resistance_c_per_w * (base_w - heat->idle_w) / damping,
                           heat->time_constant_s / damping};
}

static void follow(const struct course *course, struct truth *truth, double duration_s)
{
    double fall_c =
        (truth->excess_c - course->final_c) * -expm1(-duration_s / course->time_constant_s);
    double excess_c_s = course->final_c * duration_s + fall_c * course->time_constant_s;
    truth->energy_j += course->base_w * duration_s + course->slope_w_per_c * excess_c_s;
    truth->excess_c -= fall_c;
}

struct truth heat_advance(const struct heat *heat, struct truth truth, double duration_s)
{
    if (heat->resistance_c_per_w == 0 || duration_s <= 0) {
        truth.energy_j += heat_power_w(heat, &truth) * duration_s;
        return truth;
    }
    bool capped = heat_wanted_w(heat, &truth) >= truth.limit_w;
    struct course course = course_of(heat, &truth, capped);
    struct truth end = truth;
    follow(&course, &end, duration_s);
    if ((heat_wanted_w(heat, &end) >= truth.limit_w) == capped)
        return end;

    /* The temperature moves one way only, so the limit is crossed once. */
    double crossing_c = (truth.limit_w / truth.load_w - 1) / heat->leak_per_c;
    double crossing_s = course.time_constant_s *
                        log((truth.excess_c - course.final_c) / (crossing_c - course.final_c));
    follow(&course, &truth, crossing_s);
    course = course_of(heat, &truth, !capped);
    follow(&course, &truth, duration_s - crossing_s);
    return truth;
}
