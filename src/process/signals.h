/*
 * Signals are blocked and read from a descriptor, so none is lost and none interrupts us. How they
 * get there is up to signals_linux.c or signals_darwin.c.
 */
#ifndef JOULES_PROCESS_SIGNALS_H
#define JOULES_PROCESS_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct signals {
    int fd;
    sigset_t inherited_mask;
};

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

/* Call it before any thread starts. Returns false with errno set. */
bool signals_open(struct signals *signals);

/* Lets a forked child take signals of its own. Returns false with errno set. */
bool signals_reopen(struct signals *signals);

/* Takes a pending signal, if there is one. Never waits. */
bool signals_take(const struct signals *signals, struct signal_info *info);

/* Gives a forked child the mask and dispositions that joules inherited. */
void signals_restore(const struct signals *signals);

/* Lets a signal that this thread has raised have the effect that it would have had without us. */
void signals_deliver(int number);

/* True for a stop that a continue has followed, and the other way round. */
bool signal_is_overtaken(int number);

/* True for the signals by which people and schedulers ask us to end, unless we ignore it. */
bool signal_asks_to_end(int number);

/* ---- Between signals.c and each system's file ---- */

/* Blocks the signals that we take, and stores their set. */
void signals_block(struct signals *signals, sigset_t *taken);

/* Unblocks a signal for a moment. */
void signal_admit(int number);

/* Whether joules was started with it ignored. */
bool signal_was_ignored(int number);

/* Whether a terminal sends it. */
bool signal_is_terminals(int number);

#endif
