#include "bench/interrupts.h"

#include "base/duration.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* A driver call can hang for good, and joules must still be possible to end. */
enum { GRACE_S = 10 };

static const int harmless[] = {
    SIGCONT, SIGURG, SIGWINCH, SIGTTIN, SIGTTOU,
#ifdef SIGINFO
    SIGINFO, SIGIO,
#endif
};

static int wake[2];
static sigset_t caught;
static atomic_int ending;
static _Atomic time_t ending_since;
static atomic_bool suspension_wanted;
static void (*crash_act)(void *context);
static void *crash_context;

static void handle(int number, siginfo_t *info, void *registers);

static bool take(int number)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigemptyset(&action.sa_mask);
    return sigaction(number, &action, NULL) == 0;
}

/* Returning from one of these would only repeat it, or abort. */
static bool is_our_crash(int number, const siginfo_t *info)
{
    bool sent = (info->si_code == SI_USER || info->si_code == SI_QUEUE) && info->si_pid != getpid();
    return !sent && (number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
                     number == SIGILL || number == SIGABRT);
}

static void handle(int number, siginfo_t *info, void *registers)
{
    (void)registers;
    int saved = errno;
    bool fatal = is_our_crash(number, info);
    if (fatal) {
        /* Not safe in a handler, but nothing is left to lose. The alarm ends a deadlock. */
        signal(SIGALRM, SIG_DFL);
        alarm(GRACE_S);
        crash_act(crash_context);
    } else if (number == SIGTSTP) {
        suspension_wanted = true;
    } else if (number != SIGCHLD && !ending) {
        ending_since = time(NULL);
        ending = number;
    } else if (number != SIGCHLD) {
        fatal = time(NULL) - ending_since > GRACE_S;
    }
    if (fatal) {
        signal(number, SIG_DFL);
        raise(number);
    }
    ssize_t ignored = write(wake[1], "", 1); /* A full pipe wakes just as well. */
    (void)ignored;
    errno = saved;
}

bool pipe_open(int ends[2])
{
    if (pipe(ends) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return true;
}

static bool should_take(int number)
{
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (harmless[i] == number)
            return false;
    /* While SIGCHLD is ignored, the kernel throws a child's status away. */
    struct sigaction action;
    return number == SIGCHLD ||
           (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN);
}

bool interrupts_catch(void (*last_act)(void *context), void *context)
{
    if (!pipe_open(wake))
        return false;
    fcntl(wake[1], F_SETFL, O_NONBLOCK);
    crash_act = last_act;
    crash_context = context;

    sigemptyset(&caught);
    for (int number = 1; number < NSIG; number++)
        if (should_take(number) && take(number))
            sigaddset(&caught, number);
    pthread_sigmask(SIG_UNBLOCK, &caught, NULL);
    return true;
}

void interrupts_release(void)
{
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&caught, number) == 1)
            signal(number, SIG_DFL);
}

void interrupts_wait(int fd, int64_t timeout_ns)
{
    struct pollfd events[] = {{wake[0], POLLIN}, {fd, POLLIN}};
    poll(events, 2, (int)((clamp_ns(timeout_ns, 0, NS_PER_S) + NS_PER_MS - 1) / NS_PER_MS));
    char bytes[64];
    while (read(wake[0], bytes, sizeof bytes) > 0)
        continue;
}

int interrupts_signal(void)
{
    return ending;
}

bool interrupts_want_suspension(void)
{
    return suspension_wanted;
}

void interrupts_suspend(void)
{
    suspension_wanted = false;
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    take(SIGTSTP);
}
