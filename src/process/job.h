/*
 * A measurement from start to end, with a command, with a process that is already running or with
 * neither, and the one loop that waits for it.
 *
 * The calls come in this order: job_init, job_open, job_run, job_stop, job_finish. After a failure
 * in the first two, which has been explained, only job_give_up follows. The loop passes signals on,
 * prints warnings and follows Ctrl-Z; what a subcommand adds to it goes in a table of hooks.
 */
#ifndef JOULES_PROCESS_JOB_H
#define JOULES_PROCESS_JOB_H

#include "process/arguments.h"
#include "process/child.h"
#include "steps/accounting.h"

struct job;

enum job_flags {
    /* If joules runs short of memory, processes or descriptors, the command runs without it. */
    JOB_MAY_RUN_UNMEASURED = 1 << 0,
    /* HUP reopens the record, and is not passed on. */
    JOB_HANGUP_REOPENS = 1 << 1,
};

/* One turn of the loop. It comes filled in, and the hook changes what it needs to. */
struct job_turn {
    bool goes_on;   /* Until the job has ended or, if it is no command of ours, we are asked to. */
    bool resized;   /* The terminal has been, since the last turn. */
    bool continued; /* We have had SIGCONT since then. */
    bool holds_messages;       /* The loop is not to print them now. */
    int fds[SIGNALS_MOST_FDS]; /* The next turn comes when one is readable; -1 is skipped. */
    int64_t next_ns;           /* Or at this time, or after a signal, or within a second. */
};

/* Either may be NULL. */
struct job_hooks {
    void (*turn)(void *context, struct job_turn *turn);
    void (*before_suspend)(void *context);
};

/* How job_finish() closes. A zeroed one prints the last warnings and the summary. */
struct job_ending {
    const char *remarks; /* Lines that go above the summary; or NULL. */
    bool no_summary;
    bool mid_line; /* The command left a line on stderr unfinished. */
    bool failed;   /* Our own part did, so a success becomes status 1. */
};

/* Asks for the cheapest telemetry, if there is a record to hold it. */
void job_watch_lightly(struct arguments *arguments);

/* Takes over the signals. A process has one job, and *job is set even on failure. */
bool job_init(struct job **job, struct arguments *arguments, enum job_flags flags);

/* Forks the command, with `streams` as in child_prepare(), or waits until the GPUs of --pid are
 * known. Then opens the meter. */
bool job_open(struct job *job, const int streams[3]);

/* Returns the exit status, unless this process becomes the command and runs unmeasured. */
int job_give_up(struct job *job);

/* Starts the command, if that has not been done, and loops. `hooks` may be NULL. */
void job_run(struct job *job, const struct job_hooks *hooks, void *context);

/* Ends the measurement. */
void job_stop(struct job *job);

/* Returns the exit status, which is the command's or STATUS_CTRL_C. */
int job_finish(struct job *job, struct job_ending ending);

/* ---- For hooks ---- */

/* NULL until job_open(), which a job that only waits for signals may leave out. */
joules_meter *job_meter(const struct job *job);
const struct child *job_child(const struct job *job);
bool job_has_command(const struct job *job);
bool job_is_quiet(const struct job *job);

/* A signal has killed the command, or asks us to end when there is none to decide about it. */
bool job_must_end(const struct job *job);

/* The lines that wait for stderr, with any new warnings. Callers may add to them. */
struct text *job_messages(struct job *job);

/* Prints them, unless that would mean waiting for stderr's reader. */
void job_print_messages(struct job *job);

/* Handles signals while the reader is slow, and gives up if we must end. False, with errno. */
bool job_write(struct job *job, int fd, const struct text *text);

/* The wait between two turns, for a hook that cannot return yet. */
void job_wait(struct job *job, const int fds[SIGNALS_MOST_FDS], int64_t deadline_ns);

/* Starts the accounting on the job's meter, with its steps also going to the exporter. */
void job_start_accounting(struct job *job, struct step_accounting *accounting,
                          struct step_display display);

#endif
