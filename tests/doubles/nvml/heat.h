/*
 * How a board's power and temperature move while its load and limit stay the same.
 *
 * With `excess` the degrees above the idle temperature:
 *
 *   power        = min(limit, load * (1 + leak * excess))
 *   d excess/dt  = (resistance * (power - idle) - excess) / time constant
 *
 * Both are linear on either side of the limit, so the truth has a closed form and needs no steps.
 */
#ifndef NVSIM_HEAT_H
#define NVSIM_HEAT_H

/* With no resistance, nothing heats up. */
struct heat {
    double idle_w, resistance_c_per_w, leak_per_c, time_constant_s;
};

struct truth {
    double load_w; /* What the work would draw at the idle temperature, with no limit. */
    double limit_w;
    double excess_c, energy_j;
};

/* What the work would draw as hot as it is, with no limit. */
double heat_wanted_w(const struct heat *heat, const struct truth *truth);
double heat_power_w(const struct heat *heat, const struct truth *truth);

struct truth heat_advance(const struct heat *heat, struct truth truth, double duration_s);

#endif
