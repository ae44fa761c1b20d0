/*
 * A child measured from start to exit. The calls come in this order:
 * job_init, job_open, job_start, job_wait until the child has exited, job_stop, job_exit.
 */
#ifndef JOULES_PROCESS_JOB_H
#define JOULES_PROCESS_JOB_H

#include "launch/claims.h"
#include "process/arguments.h"
#include "process/child.h"

struct job {
    struct arguments *arguments;
    struct signals signals;
    struct helper witness;
    struct child child; /* With no operands there is none, and its pid is 0. */
    joules_meter *meter;
    struct identity identity;
    struct claims *claims;
    bool finds_steps;
    bool refused; /* The user asked for something that cannot be done. */
    size_t notices_seen;
    struct text messages; /* Lines for stderr that are not printed yet. */
    bool mid_line;        /* The child is known to have left a line on stderr unfinished. */
    bool merges_streams;  /* An intercepted child's stderr goes to stdout; `mid_line` is about that.
                           */
    bool hangup_reopens;  /* HUP reopens the record, and is not passed on. */
    bool resized;
    bool suspend_wanted;
    bool end_wanted;
};

bool job_has_command(const struct job *job);

/* Asks for the cheapest telemetry, if there is a record to hold it. */
void job_watch_lightly(struct arguments *arguments);

/* Takes over the signals. On failure it has said why. */
bool job_init(struct job *job, struct arguments *arguments);

/*
 * Forks the child, with `outputs` as in child_prepare(), and opens the meter. On failure it has
 * said why, and the caller cancels the job.
 */
bool job_open(struct job *job, const int outputs[2]);

/* Gives up a job that was not started. */
void job_cancel(struct job *job);

/*
 * Likewise, and returns the exit status. But if it was only joules that ran short of memory,
 * processes or descriptors, this process becomes the command, which runs unmeasured.
 */
int job_give_up(struct job *job);

void job_start(struct job *job);

/* Adds the meter's new warnings to the messages. */
void job_collect_warnings(struct job *job);

/* Also prints the messages, unless that would mean waiting for stderr's reader. */
void job_print_messages(struct job *job);

enum { JOB_MAX_WAIT_FDS = 4 };

/*
 * Waits for a signal, which it handles, or for one of `fds` (-1 is skipped) to be readable. Returns
 * within a second, so that new warnings are seen.
 */
void job_wait(struct job *job, const int *fds, size_t fd_count, int timeout_ms);

void job_wait_until(struct job *job, int fd, int64_t deadline_ns);

/* Handles signals while the reader is slow, and gives up if we must end. False, with errno. */
bool job_write(struct job *job, int fd, const struct text *text);

/* The shell watches us, so after Ctrl-Z we stop when the child does, and not if it carries on. */
bool job_should_suspend(const struct job *job);
void job_suspend(struct job *job);

/* A signal has killed the child, or asks us to end when there is no child to decide about it. */
bool job_must_end(const struct job *job);

void job_stop(struct job *job);

/* All from job_start() to job_stop(), for a child that is only waited for. */
void job_run(struct job *job);

/* Exits with the child's status. */
_Noreturn void job_exit_silently(struct job *job);

/* Prints the last warnings, `remarks` and the summary, and exits with the child's status. */
_Noreturn void job_exit(struct job *job, const char *remarks);

#endif
