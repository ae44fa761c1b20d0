/* Signals are blocked and read from a descriptor, so none is lost and none interrupts us. */
#ifndef JOULES_CLI_SIGNALS_H
#define JOULES_CLI_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

struct signals {
    int fd;
    sigset_t inherited_mask;
    bool sigchld_was_ignored;
};

/* Call it before any thread starts. Returns false with errno set. */
bool signals_open(struct signals *signals);

/* Takes a pending signal, if there is one. Never waits. */
bool signals_take(const struct signals *signals, struct signalfd_siginfo *info);

/* Gives a forked child the mask and dispositions that joules inherited. */
void signals_restore(const struct signals *signals);

/* Lets a blocked signal that is pending have its default effect. */
void signals_deliver(int number);

/* True for the signals by which people and schedulers ask us to end, unless we ignore it. */
bool signal_asks_to_end(int number);

#endif
