#include "process/signals.h"

#include "base/duration.h"
#include "render/message.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

/* Our own faults, and the stops that a terminal imposes on a whole background job. */
static const int left_alone[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                 SIGTRAP, SIGSYS, SIGTTIN, SIGTTOU};

int signals_fd = -1;
static sigset_t inherited_mask, ignored;
static bool is_open;

bool signals_open(void)
{
    sigset_t taken;
    sigfillset(&taken);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(&taken, left_alone[i]);
    pthread_sigmask(SIG_BLOCK, &taken, &inherited_mask);

    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&ignored, number);
    is_open = signals_redirect(&taken);
    if (!is_open)
        say("cannot watch for signals: %s", strerror(errno));
    return is_open;
}

bool signals_are_open(void)
{
    return is_open;
}

/* The handlers go first, or a pending signal would be taken for one of joules' own. */
void signals_restore(void)
{
    is_open = false;
    signals_restore_handlers();
    pthread_sigmask(SIG_SETMASK, &inherited_mask, NULL);
}

bool signals_wait(struct pollfd *events, size_t count, int64_t deadline_ns)
{
    struct pollfd all[1 + SIGNALS_MOST_FDS] = {{signals_fd, POLLIN}};
    for (size_t i = 0; i < count; i++)
        all[1 + i] = events[i];
    int64_t left_ns = clamp_ns(deadline_ns - joules_now_ns(), 0, INT_MAX * NS_PER_MS);
    poll(all, 1 + count, (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS));
    for (size_t i = 0; i < count; i++)
        events[i] = all[1 + i];
    return all[0].revents != 0;
}

void signals_suspend(void)
{
    raise(SIGTSTP);
    signals_deliver(SIGTSTP);
}

bool signal_was_ignored(int number)
{
    return sigismember(&ignored, number) == 1;
}

void signal_unblock_briefly(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

bool signal_may_be_from_terminal(int number)
{
    return number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH ||
           number == SIGHUP;
}

bool signal_asks_to_end(int number)
{
    return (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) &&
           !signal_was_ignored(number);
}
