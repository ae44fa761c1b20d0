/*
 * A command that joules runs: the measured job, one run of a benchmark, or the probe's load.
 *
 * It is forked early and waits at a gate, with its signals blocked. A job that is forked before the
 * meter opens inherits nothing that a driver opens or changes, and signals that come early are
 * pending when it starts. It outlives a joules that is killed.
 */
#ifndef JOULES_PROCESS_CHILD_H
#define JOULES_PROCESS_CHILD_H

#include "base/status.h"
#include "base/text.h"
#include "process/signals.h"

/* Exit status 130, with a mark that Ctrl-C caused it. main() then ends the way a shell expects. */
enum { STATUS_CTRL_C = 0x100 | (STATUS_SIGNALLED + SIGINT) };

enum child_group {
    OUR_GROUP, /* The terminal and group-wide signals treat it as they would without us. */
    OWN_GROUP, /* Its descendants get the signals that we send it. */
};

/* Only child.c changes it. A zeroed one stands for no command. */
struct child {
    char *const *argv;
    pid_t pid;
    enum child_group group;
    int gate;
    bool started;
    int stop_signal; /* While it is stopped; or 0. */

    bool exited;
    int status; /* As a shell reports it. */
    int fatal_signal;
    int exec_error;
    double cpu_time_s;
};

/*
 * Forks the child and leaves it waiting; signals must be open. `streams` replaces its stdin, stdout
 * and stderr, where NULL or -1 keeps ours. Returns false with errno set.
 */
bool child_prepare(struct child *child, char *const *argv, const int streams[3],
                   enum child_group group);

/* Lets it run the command. If that fails, the child exits with 126 or 127. */
void child_start(struct child *child);

/* Notices whether it has stopped, continued or exited. */
void child_update(struct child *child);

/* Does nothing once it has exited. Safe in a signal handler. */
void child_signal(const struct child *child, int number);

/* Passes on a signal that we got, unless the child has it already. */
void child_forward_signal(const struct child *child, const struct signal_info *info);

/*
 * Sends the signal, and kills what is left after `grace_ns`. Meanwhile it discards what can be read
 * from `output`, a non-blocking descriptor or -1. A child that never started is killed at once.
 */
void child_end(struct child *child, int number, int64_t grace_ns, int output);

/* Once it has exited: adds a line if the command could not be run. */
void child_explain_failure(const struct child *child, struct text *out);

/* Replaces joules with the command. If that fails, says why and returns 126 or 127. */
int child_replace_us(char *const *argv);

#endif
