/*
 * Repeated trials: cool down, warm up, measure. What is run, and the clock, belong to a rig, so
 * that the command, the Python package and tests on a virtual clock share this one procedure.
 *
 * Every decision that changes the order of runs rests on what collect() gives. So ranks that
 * combine their figures there stay in step.
 */
#ifndef JOULES_TRIAL_TRIAL_H
#define JOULES_TRIAL_TRIAL_H

#include "trial/plan.h"

/* The figures of one run or rest. Unmeasured is NaN. */
struct outcome {
    double time_s, energy_j, error_j;
    double before_c, after_c;
};

enum stage { STAGE_CALIBRATING, STAGE_COOLING, STAGE_IDLING, STAGE_WARMING, STAGE_MEASURING };

const char *stage_name(enum stage stage);

struct trial_progress {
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
    int (*report)(void *context, const struct trial_progress *progress);
};

/*
 * The trials that were finished stay in the subjects, whatever happens, until trials_free().
 * @return 0, a rig's status, or JOULES_ENOMEM.
 */
int trials_run(struct plan *plan, const struct rig *rig);
void trials_free(struct plan *plan);

#endif
