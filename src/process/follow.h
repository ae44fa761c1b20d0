/* Reads steps from a growing log, and leaves the command's streams alone. */
#ifndef JOULES_PROCESS_FOLLOW_H
#define JOULES_PROCESS_FOLLOW_H

#include "process/job.h"

/*
 * Takes a job from job_init() to job_stop(); one with no command lasts until we are asked to end.
 * False if it did not start; it has then said why.
 */
bool follow_run(struct job *job, struct step_accounting *accounting, const char *path);

#endif
