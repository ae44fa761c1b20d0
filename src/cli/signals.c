#include "cli/signals.h"

#include <stddef.h>
#include <unistd.h>

/* Our own faults, and the stops that a terminal imposes on a whole background job. */
static const int left_alone[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                 SIGTRAP, SIGSYS, SIGTTIN, SIGTTOU};

bool signals_open(struct signals *signals)
{
    sigset_t taken;
    sigfillset(&taken);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(&taken, left_alone[i]);
    sigprocmask(SIG_BLOCK, &taken, &signals->inherited_mask);

    /* While SIGCHLD is ignored, the kernel throws a child's status away. */
    signals->sigchld_was_ignored = signal(SIGCHLD, SIG_DFL) == SIG_IGN;

    signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals->fd >= 0;
}

bool signals_take(const struct signals *signals, struct signalfd_siginfo *info)
{
    return read(signals->fd, info, sizeof *info) == sizeof *info;
}

void signals_restore(const struct signals *signals)
{
    if (signals->sigchld_was_ignored)
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &signals->inherited_mask, NULL);
}

void signals_deliver(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

bool signal_asks_to_end(int number)
{
    struct sigaction action;
    return (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) &&
           sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}
