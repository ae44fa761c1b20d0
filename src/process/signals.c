#include "process/signals.h"

#include <pthread.h>
#include <stddef.h>

/* Our own faults, and the stops that a terminal imposes on a whole background job. */
static const int left_alone[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                 SIGTRAP, SIGSYS, SIGTTIN, SIGTTOU};

static sigset_t ignored;

void signals_block(struct signals *signals, sigset_t *taken)
{
    sigfillset(taken);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(taken, left_alone[i]);
    pthread_sigmask(SIG_BLOCK, taken, &signals->inherited_mask);

    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&ignored, number);
}

bool signal_was_ignored(int number)
{
    return sigismember(&ignored, number) == 1;
}

void signal_admit(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

bool signal_is_terminals(int number)
{
    return number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH ||
           number == SIGHUP;
}

bool signal_asks_to_end(int number)
{
    return (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) &&
           !signal_was_ignored(number);
}
