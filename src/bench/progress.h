/* A bar that is redrawn on a terminal; elsewhere, a line now and then. It never waits for stderr.
 */
#ifndef JOULES_BENCH_PROGRESS_H
#define JOULES_BENCH_PROGRESS_H

#include "trial/trial.h"

struct progress_bar {
    bool shown, live, drawn;
    struct trial_progress progress;
    int64_t reported_ns, due_ns;
};

/* `own_screen` is false if the commands' output goes to stderr too. */
void progress_start(struct progress_bar *bar, bool shown, bool own_screen);
void progress_set(struct progress_bar *bar, const struct trial_progress *progress);

/* Draws it, if that is due. The time left counts down between reports. */
void progress_tick(struct progress_bar *bar);
void progress_clear(struct progress_bar *bar);

#endif
