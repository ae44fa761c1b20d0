/* Passes a child's output on, reading steps from it and adding their figures to it. */
#ifndef JOULES_PROCESS_PASSTHROUGH_H
#define JOULES_PROCESS_PASSTHROUGH_H

#include "process/job.h"
#include "steps/accounting.h"

/* Takes a job from job_init() to job_stop(). False if it did not start; it has then said why. */
bool passthrough_run(struct job *job, struct tally *tally, bool force_pty);

#endif
