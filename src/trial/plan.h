/* What is to be measured in repeated trials, and the figures of those that have been run. */
#ifndef JOULES_TRIAL_PLAN_H
#define JOULES_TRIAL_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_TRIALS = 1000000 }; /* Of all subjects together. */

#define UNTIL_SETTLED INT64_C(-1)

/* What is kept of each trial. Energies and times are per iteration. */
enum quantity {
    ENERGY_J,
    TIME_S,
    POWER_W,
    ERROR_J, /* The meter's bound. */
    ABOVE_IDLE_J,
    BEFORE_C,
    AFTER_C,
    COOLDOWN_S,
    UNIT_ENERGY_J, /* These two are per unit of work. */
    UNIT_TIME_S,
    QUANTITY_COUNT,
};

/* One configuration to measure. */
struct subject {
    size_t target;       /* The rig's number for what is run. */
    int64_t duration_ns; /* Of the measured window; 0 for one iteration, however long. */
    int64_t cooldown_ns; /* Or UNTIL_SETTLED. */
    double iteration_s;  /* 0 until calibrated. */
    double units;        /* The work in an iteration; 0 if it is not known. */

    uint64_t iterations;
    size_t count; /* The trials so far. */
    double *values[QUANTITY_COUNT];
    size_t unsettled; /* Those that began before the temperature had settled. */
    double trial_s;   /* How long one takes, cooldown and all. */
};

struct plan {
    struct subject *subjects;
    size_t subject_count;
    bool interleaved;     /* In rounds; otherwise one subject after another. */
    size_t trials;        /* Of each subject. With none, they are only calibrated. */
    double precision;     /* Stops early at this margin, as a share of the mean; 0 never does. */
    size_t warmup_trials; /* Discarded, and with no cooldown or warm-up of their own. */
    uint64_t warmup_iterations; /* Before each window; or else, enough to last: */
    int64_t warmup_ns;
    uint64_t calibration_iterations; /* 0 for as many as it takes. */
    int64_t idle_ns;                 /* How long to measure idle power; 0 for not at all. */

    double idle_power_w, idle_error_w;
};

#endif
