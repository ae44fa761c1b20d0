/*
 * Tells a signal sent to joules alone from one sent to the whole job.
 *
 * Schedulers and launchers signal a process group or every process of a job, so the child already
 * has such a signal, and a second copy would interrupt the checkpoint that the first one started.
 * Nothing in the signal says how it was addressed. The sentinel is an idle process beside the child
 * that nobody addresses by itself: what reaches it went to everyone.
 */
#ifndef JOULES_PROCESS_SIGNAL_SENTINEL_H
#define JOULES_PROCESS_SIGNAL_SENTINEL_H

#include "process/signals.h"

/* Without it the job still runs, but a signal sent to all of it may reach the child twice. */
void sentinel_start(void);
void sentinel_stop(void);

/* True if it has just had the same signal from the same sender. When in doubt, false. */
bool sentinel_saw(const struct signal_info *info);

#endif
