/*
 * The measured command. It stays in our process group, so the terminal, job control and group-wide
 * signals treat it as they would without us, and it outlives a joules that is killed.
 *
 * It is forked before the meter opens and waits at a gate. So it cannot inherit anything that a
 * driver opens or changes, and signals that come early are pending in it when it starts.
 */
#ifndef JOULES_PROCESS_CHILD_H
#define JOULES_PROCESS_CHILD_H

#include "base/text.h"
#include "process/helper_process.h"
#include "process/signals.h"

struct child {
    char *const *argv;
    pid_t pid;
    int gate;
    struct helper *witness;
    bool started;
    bool stopped;
    bool had_ctrl_c;

    bool exited;
    int status; /* As a shell reports it. */
    int fatal_signal;
    int exec_error;
    double cpu_time_s;
};

/*
 * Forks the child and leaves it waiting. `outputs` replaces its stdout and stderr; NULL or -1 keeps
 * ours. Returns false with errno set.
 */
bool child_prepare(struct child *child, char *const *argv, const int outputs[2],
                   const struct signals *signals, struct helper *witness);

/* Lets it run the command. If that fails, the child exits with 126 or 127. */
void child_start(struct child *child);

/* Ends a child that was never started. */
void child_cancel(struct child *child);

/* Notices whether it has stopped, continued or exited. */
void child_update(struct child *child);

/* Passes a signal of ours on, unless the child has it already, and updates the child. */
void child_handle_signal(struct child *child, const struct signal_info *info);

/* Once it has exited: adds a line if the command could not be run. */
void child_explain_failure(const struct child *child, struct text *out);

/* Ends joules with the child's status, at once: a hung driver could hold exit handlers up. */
_Noreturn void child_exit_alike(const struct child *child);

#endif
