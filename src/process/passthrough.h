/* Passes a child's output on, reading steps from it and adding their figures to it. */
#ifndef JOULES_PROCESS_PASSTHROUGH_H
#define JOULES_PROCESS_PASSTHROUGH_H

#include "process/job.h"

enum passthrough_mode {
    PASS_AS_THEY_ARE,
    PASS_THROUGH_PTY, /* Even a stream that is no terminal looks like one to the command. */
    PASS_MERGED,      /* Its stderr goes to stdout, which is then what `mid_line` is about. */
};

/*
 * Takes a job from job_init() to job_stop(), and fills in `mid_line` and `failed` of its ending.
 * False if it did not start; it has then said why.
 */
bool passthrough_run(struct job *job, struct step_accounting *accounting,
                     enum passthrough_mode mode, struct job_ending *ending);

#endif
