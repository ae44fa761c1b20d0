/* The part of os.h that is the same on every system. */
#include "base/os.h"

#include <signal.h>
#include <unistd.h>

unsigned wakeup_count(struct wakeup *wakeup)
{
    return atomic_load(&wakeup->count);
}

bool wakeup_wait_for(struct wakeup *wakeup, const atomic_bool *flag, int64_t deadline_ns)
{
    for (;;) {
        unsigned seen = wakeup_count(wakeup);
        if (*flag || system_clock.now_ns() >= deadline_ns)
            return *flag;
        wakeup_wait(wakeup, seen, deadline_ns);
    }
}

void sleep_until_ns(int64_t deadline_ns)
{
    struct wakeup never = {0};
    while (system_clock.now_ns() < deadline_ns)
        wakeup_wait(&never, 0, deadline_ns);
}

bool thread_start_unnamed(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static enum kinship find_kinship(pid_t root, pid_t root_group, pid_t pid)
{
    enum { DEEPEST = 100 };
    if (pid <= 0)
        return KIN_UNKNOWN;
    pid_t group = getpgid(pid), ancestor = pid;
    for (int depth = 0; ancestor > 0 && depth < DEEPEST; depth++) {
        if (ancestor == root)
            return KIN_OURS;
        pid_t parent = process_parent(ancestor);
        if (parent == 1 && depth == 0 && group == root_group)
            return KIN_OURS;
        ancestor = parent;
    }
    /* The system may hide other users' processes, but then they still have a group. */
    return ancestor == 0 || (group >= 0 && getpgid(pid) == group) ? KIN_OTHER : KIN_UNKNOWN;
}

enum kinship process_kinship(pid_t pid)
{
    return find_kinship(getpid(), getpgrp(), pid);
}

enum kinship process_kinship_to(pid_t root, pid_t pid)
{
    return find_kinship(root, root, pid);
}

atomic_uint fork_generation;

static void count_fork(void)
{
    atomic_fetch_add(&fork_generation, 1);
}

static void install_fork_handler(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

void fork_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_fork_handler);
}

bool thread_start_detached(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    return thread_start(&thread, name, run, argument) && pthread_detach(thread) == 0;
}
