/*
 * Without signalfd, one idle thread has the signals unblocked, and its handler sends their numbers
 * down a socket. XNU shapes the details:
 *   - A signal that every thread blocks is left on the first thread, and never moves. So the
 *     catcher blocks none, not even in its handler.
 *   - A signal that is ignored, as SIGCHLD and SIGWINCH are by default, is dropped even if blocked.
 *   - The sender is kept per process, not per signal, and a terminal's looks like any other. So
 *     senders are not reported, and the sentinel alone says whether the whole job was signalled.
 */
#include "process/signals.h"

#include "base/os.h"
#include "process/wakeup_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static sigset_t taken;
static struct wakeup_fd caught;
static atomic_int latest_job_control;
static bool had_terminal;

static void send_number(int number)
{
    int error = errno;
    if (number == SIGTSTP || number == SIGCONT)
        latest_job_control = number;
    (void)!write(caught.write_fd, &(unsigned char){(unsigned char)number}, 1);
    errno = error;
}

static void set_handler(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER};
    sigaction(number, &action, NULL);
}

static void *catch_forever(void *argument)
{
    pthread_sigmask(SIG_UNBLOCK, &taken, NULL);
    wakeup_signal(argument);
    for (;;)
        pause();
    return NULL;
}

static bool start_catcher(void)
{
    static struct wakeup ready;
    unsigned seen = wakeup_count(&ready);
    if (!wakeup_fd_open(&caught))
        return false;
    signals_fd = caught.fd;
    if (!thread_start_detached("joules-signals", catch_forever, &ready)) {
        errno = EAGAIN;
        return false;
    }
    while (wakeup_count(&ready) == seen)
        wakeup_wait(&ready, seen, INT64_MAX);
    /* Those that came before the catcher are waiting on this thread. */
    pthread_sigmask(SIG_UNBLOCK, &taken, NULL);
    pthread_sigmask(SIG_BLOCK, &taken, NULL);
    return true;
}

/* The terminal's foreground group; -1 if we have no terminal. */
static pid_t foreground_group(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -1;
    pid_t group = tcgetpgrp(fd);
    close(fd);
    return group;
}

bool signals_redirect(const sigset_t *set)
{
    taken = *set;
    had_terminal = foreground_group() >= 0;
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&taken, number) == 1)
            set_handler(number, send_number);
    return start_catcher();
}

bool signals_reopen(void)
{
    close(caught.fd);
    close(caught.write_fd);
    return start_catcher();
}

bool signals_take(struct signal_info *info)
{
    unsigned char number;
    if (read(signals_fd, &number, 1) != 1)
        return false;
    *info = (struct signal_info){.number = number, .origin = FROM_PROCESS};
    if (!had_terminal || !signal_may_be_from_terminal(number))
        return true;
    pid_t foreground = foreground_group();
    if (number == SIGHUP && foreground < 0)
        info->origin = FROM_TERMINAL;
    else if (number != SIGHUP && foreground == getpgrp())
        info->origin = FROM_EITHER;
    return true;
}

static void inherit_handler(int number)
{
    set_handler(number, signal_was_ignored(number) ? SIG_IGN : SIG_DFL);
}

void signals_restore_handlers(void)
{
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&taken, number) == 1)
            inherit_handler(number);
}

void signals_deliver(int number)
{
    /* A continue that the catcher got has not cancelled the stop that is pending on this thread. */
    if (signal_is_overtaken(number))
        set_handler(number, SIG_IGN);
    else
        inherit_handler(number);
    signal_unblock_briefly(number);
    set_handler(number, send_number);
}

bool signal_is_overtaken(int number)
{
    int latest = latest_job_control;
    return (number == SIGCONT && latest == SIGTSTP) || (number == SIGTSTP && latest == SIGCONT);
}
