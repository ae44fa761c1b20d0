/*
 * Repeated trials: cool down, warm up, measure. What is run, and the clock, belong to a rig, so
 * that the command, the Python package and tests on a virtual clock share this one procedure.
 *
 * Every decision that changes the order of runs rests on what collect() gives. So ranks that
 * combine their figures there stay in step.
 */
#ifndef JOULES_TRIAL_TRIAL_H
#define JOULES_TRIAL_TRIAL_H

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

/* The figures of one run or rest. Unmeasured is NaN. */
struct outcome {
    double time_s, energy_j, error_j;
    double before_c, after_c;
};

enum stage { STAGE_CALIBRATING, STAGE_COOLING, STAGE_IDLING, STAGE_WARMING, STAGE_MEASURING };

const char *stage_name(enum stage stage);

struct progress {
    enum stage stage;
    size_t subject;
    size_t done, total;   /* Trials, discarded ones included. */
    double left_s;        /* NaN until there is something to go by. */
    double temperature_c; /* The last mean. */
};

/* A call that returns anything but 0 ends the trials, with that status. */
struct rig {
    void *context;
    size_t thermometer_count;
    int64_t (*now_ns)(void *context);
    int (*read_temperatures)(void *context, double *temperatures_c);
    /* Both return when the devices have finished. If `measured`, a window is open throughout. */
    int (*rest)(void *context, int64_t duration_ns, bool measured);
    int (*run)(void *context, size_t target, uint64_t iterations, bool measured);
    /* Follows each run and measured rest: adds its time and, if it was measured, its energy. */
    int (*collect)(void *context, struct outcome *outcome);
    int (*report)(void *context, const struct progress *progress);
};

/*
 * The trials that were finished stay in the subjects, whatever happens, until trials_free().
 * @return 0, a rig's status, or JOULES_ENOMEM.
 */
int trials_run(struct plan *plan, const struct rig *rig);
void trials_free(struct plan *plan);

#endif
