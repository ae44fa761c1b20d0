#include "process/signals.h"

#include <stddef.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool signals_redirect(const sigset_t *set)
{
    /* While SIGCHLD is ignored, the kernel throws a child's status away. */
    signal(SIGCHLD, SIG_DFL);
    signals_fd = signalfd(-1, set, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals_fd >= 0;
}

/* The descriptor gives the signals of whoever reads it. */
bool signals_reopen(void)
{
    return true;
}

bool signals_take(struct signal_info *info)
{
    struct signalfd_siginfo raw;
    if (read(signals_fd, &raw, sizeof raw) != sizeof raw)
        return false;
    info->number = (int)raw.ssi_signo;
    info->sender = (pid_t)raw.ssi_pid;
    bool terminal = raw.ssi_code == SI_KERNEL && signal_may_be_from_terminal(info->number);
    info->origin = terminal ? FROM_TERMINAL : FROM_PROCESS;
    return true;
}

void signals_restore_handlers(void)
{
    if (signal_was_ignored(SIGCHLD))
        signal(SIGCHLD, SIG_IGN);
}

void signals_deliver(int number)
{
    signal_unblock_briefly(number);
}

bool signal_is_overtaken(int number)
{
    sigset_t pending;
    sigpending(&pending);
    return (number == SIGCONT && sigismember(&pending, SIGTSTP)) ||
           (number == SIGTSTP && sigismember(&pending, SIGCONT));
}
