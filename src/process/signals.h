/*
 * Signals are blocked and read from a descriptor, so none is lost and none interrupts us. How they
 * get there is up to signals_linux.c or signals_darwin.c. Like the signals themselves, the state
 * belongs to the whole process.
 */
#ifndef JOULES_PROCESS_SIGNALS_H
#define JOULES_PROCESS_SIGNALS_H

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { SIGNALS_MOST_FDS = 3 };

enum signal_origin {
    FROM_PROCESS,
    FROM_TERMINAL, /* A key or a new size, for the whole foreground job; or a hang-up. */
    FROM_EITHER,   /* The system does not say. */
};

struct signal_info {
    int number;
    pid_t sender; /* 0 if unknown. */
    enum signal_origin origin;
};

/* Call it before any thread starts. On failure it has said why. */
bool signals_open(void);
bool signals_are_open(void);

/* Lets a forked child take signals of its own. Returns false with errno set. */
bool signals_reopen(void);

/* Brings back the mask and dispositions that joules inherited, here or in a forked child. */
void signals_restore(void);

/* Like poll(), but it also returns when there is a signal to take, and is then true. */
bool signals_wait(struct pollfd *events, size_t count, int64_t deadline_ns);

/* Takes a pending signal, if there is one. Never waits. */
bool signals_take(struct signal_info *info);

/* Lets a pending signal have the effect that it would have had without us. */
void signals_deliver(int number);

/* Stops joules as Ctrl-Z would, and returns once it is continued. */
void signals_suspend(void);

/* True for a stop that a continue has followed, and the other way round. */
bool signal_is_overtaken(int number);

/* True for the signals by which people and schedulers ask us to end, unless we ignore it. */
bool signal_asks_to_end(int number);

/* Whether joules was started with it ignored. */
bool signal_was_ignored(int number);

/* ---- Between signals.c and each system's file ---- */

/* Readable while there is a signal to take. */
extern int signals_fd;

/* Sends the signals of `set`, which are blocked, to signals_fd. Returns false with errno set. */
bool signals_redirect(const sigset_t *set);
void signals_restore_handlers(void);
void signal_unblock_briefly(int number);
bool signal_may_be_from_terminal(int number);

#endif
