#include "process/signals.h"

#include <stddef.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool signals_open(struct signals *signals)
{
    sigset_t taken;
    signals_block(signals, &taken);
    /* While SIGCHLD is ignored, the kernel throws a child's status away. */
    signal(SIGCHLD, SIG_DFL);
    signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals->fd >= 0;
}

/* The descriptor gives the signals of whoever reads it. */
bool signals_reopen(struct signals *signals)
{
    return signals->fd >= 0;
}

bool signals_take(const struct signals *signals, struct signal_info *info)
{
    struct signalfd_siginfo raw;
    if (read(signals->fd, &raw, sizeof raw) != sizeof raw)
        return false;
    info->number = (int)raw.ssi_signo;
    info->sender = (pid_t)raw.ssi_pid;
    bool terminal = raw.ssi_code == SI_KERNEL && signal_is_terminals(info->number);
    info->origin = terminal ? FROM_TERMINAL : FROM_PROCESS;
    return true;
}

void signals_restore(const struct signals *signals)
{
    if (signal_was_ignored(SIGCHLD))
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &signals->inherited_mask, NULL);
}

void signals_deliver(int number)
{
    signal_admit(number);
}

bool signal_is_overtaken(int number)
{
    sigset_t pending;
    sigpending(&pending);
    return (number == SIGCONT && sigismember(&pending, SIGTSTP)) ||
           (number == SIGTSTP && sigismember(&pending, SIGCONT));
}
