#include "bench/interrupts.h"

#include "base/duration.h"
#include "base/os.h"
#include "joules.h"

#include <unistd.h>

/* A driver call can hang for good. After this long in one, signals may end joules at once. */
enum { HANG_S = 10 };

static const int harmless[] = {
    SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTSTP,
#ifdef SIGINFO
    SIGINFO, SIGIO,
#endif
};

/* A real fault cannot wait in the signals' descriptor, so these have a handler. */
static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};

static atomic_int ending;
static atomic_int silent_s; /* Since signals were last taken. */
static atomic_bool released;
static void (*crash_act)(void *context);
static void *crash_context;

static void note_ending(int number)
{
    atomic_compare_exchange_strong(&ending, &(int){0}, number);
}

static void handle_fault(int number, siginfo_t *info, void *registers)
{
    (void)registers;
    if ((info->si_code == SI_USER || info->si_code == SI_QUEUE) && info->si_pid != getpid()) {
        note_ending(number); /* Another process sent it. */
        return;
    }
    crash_act(crash_context);
    signal(number, SIG_DFL);
    raise(number);
}

static void *watch_for_hang(void *unused)
{
    for (; !released; sleep_until_ns(joules_now_ns() + NS_PER_S)) {
        bool hung = ++silent_s > HANG_S;
        for (int number = 1; hung && number < NSIG; number++)
            if (signal_asks_to_end(number))
                signals_deliver(number);
    }
    return unused;
}

void interrupts_catch(void (*last_act)(void *context), void *context)
{
    crash_act = last_act;
    crash_context = context;
    struct sigaction action = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (!signal_was_ignored(faults[i]) && sigaction(faults[i], &action, NULL) == 0)
            sigaddset(&handled, faults[i]);
    pthread_sigmask(SIG_UNBLOCK, &handled, NULL);
    thread_start_detached("joules-watchdog", watch_for_hang, NULL);
}

void interrupts_release(void)
{
    released = true;
    interrupts_wait(-1, 0);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (!signal_was_ignored(faults[i]))
            signal(faults[i], SIG_DFL);
    signals_restore();
}

static bool is_harmless(int number)
{
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (harmless[i] == number)
            return true;
    return false;
}

bool interrupts_wait(int fd, int64_t deadline_ns)
{
    signals_wait(&(struct pollfd){fd, POLLIN}, 1, ending ? 0 : deadline_ns);
    silent_s = 0;
    bool wants_suspension = false;
    struct signal_info info;
    while (signals_take(&info)) {
        if (signal_was_ignored(info.number))
            continue;
        if (info.number == SIGTSTP || info.number == SIGCONT)
            wants_suspension = info.number == SIGTSTP;
        if (!is_harmless(info.number))
            note_ending(info.number);
    }
    return wants_suspension;
}

int interrupts_signal(void)
{
    return ending;
}
