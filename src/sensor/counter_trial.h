/*
 * Tries a counter against power readings taken beside it. Some drivers offer counters that are
 * frozen, too narrow or in another unit, and nothing but their values tells them from good ones.
 */
#ifndef JOULES_SENSOR_COUNTER_TRIAL_H
#define JOULES_SENSOR_COUNTER_TRIAL_H

#include "base/duration.h"
#include "sensor/sensor.h"

#define TRIAL_STEP_NS (10 * NS_PER_MS)
#define TRIAL_SHORTEST_NS (100 * NS_PER_MS)
#define TRIAL_LONGEST_NS (600 * NS_PER_MS)

struct trial_sample {
    int64_t time_ns;
    double power_w;
};

struct counter_trial {
    int64_t first_ns;
    struct trial_sample last;
    double power_j; /* The readings' integral since `first_ns`. */
};

void counter_trial_begin(struct counter_trial *trial, struct trial_sample sample);
void counter_trial_add(struct counter_trial *trial, struct trial_sample sample);

/* Whether a counter that gained `counter_j` over the samples so far agrees with them. */
bool counter_trial_agrees(const struct counter_trial *trial, double counter_j);

/* Instant power, or else average. */
enum read_status port_any_power(const struct port *port, double *power_w);

/* A whole trial, on the caller's thread. READ_UNSUPPORTED if the counter fails it. */
enum read_status port_try_counter(const struct port *port);

#endif
