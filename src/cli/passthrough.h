/* Passes a child's output on, reading steps from it and adding their figures to it. */
#ifndef JOULES_CLI_PASSTHROUGH_H
#define JOULES_CLI_PASSTHROUGH_H

#include "cli/job.h"
#include "cli/tally.h"

/* Takes a job from job_init() to job_stop(). False if it did not start; it has then said why. */
bool passthrough_run(struct job *job, struct tally *tally, bool force_pty);

#endif
