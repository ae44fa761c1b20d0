/*
 * A child measured from start to exit. The calls come in this order:
 * job_init, job_open, job_start, job_next_signal until the child has exited, job_stop, job_exit.
 */
#ifndef JOULES_CLI_JOB_H
#define JOULES_CLI_JOB_H

#include "cli/child.h"
#include "cli/options.h"

struct job {
    struct arguments *arguments;
    struct signals signals;
    struct helper witness;
    struct child child; /* With no operands there is none, and its pid is 0. */
    joules_meter *meter;
    size_t notices_seen;
    struct text warnings; /* Not printed yet. */
};

/* How often to look for new warnings while nothing else happens. */
enum { JOB_TICK_MS = 1000 };

/* Takes over the signals. On failure it has said why. */
bool job_init(struct job *job, struct arguments *arguments);

/*
 * Forks the child, with `outputs` as in child_prepare(), and opens the meter. On failure it has
 * said why, and the caller cancels the job.
 */
bool job_open(struct job *job, const int outputs[2]);

/* Gives up a job that was not started. */
void job_cancel(struct job *job);

void job_start(struct job *job);

/*
 * Waits for a signal or for `fd` (unless -1) to be readable, printing warnings meanwhile. Returns
 * the signal, which the caller hands to child_handle_signal(); its number is 0 if there was none.
 */
struct signalfd_siginfo job_next_signal(struct job *job, int fd, int timeout_ms);

void job_stop(struct job *job);

/* Prints the last warnings, `remarks` and the summary, and exits with the child's status. */
_Noreturn void job_exit(struct job *job, const char *remarks);

#endif
