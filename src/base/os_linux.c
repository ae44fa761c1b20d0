#include "base/duration.h"
#include "base/os.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int64_t read_clock_ns(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static int64_t monotonic_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

static int64_t realtime_ns(void)
{
    return read_clock_ns(CLOCK_REALTIME);
}

const struct clock system_clock = {monotonic_ns, realtime_ns};

unsigned event_count(struct event *event)
{
    return atomic_load(&event->count);
}

void event_signal(struct event *event)
{
    atomic_fetch_add(&event->count, 1);
    syscall(SYS_futex, &event->count, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void event_wait(struct event *event, unsigned seen, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    syscall(SYS_futex, &event->count, FUTEX_WAIT_BITSET_PRIVATE, seen, &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_setname_np(*thread, name);
    return started;
}

ssize_t write_without_signal(int fd, const void *bytes, size_t length)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    ssize_t written = write(fd, bytes, length);
    int error = errno;
    if (written < 0 && (error == EPIPE || error == EFBIG))
        sigtimedwait(&raised, NULL, &(struct timespec){0, 0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return written;
}

/* -1 if the process cannot be seen. */
static pid_t parent_of(pid_t pid)
{
    char path[32], line[256] = {0};
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *stat = fopen(path, "re");
    if (!stat)
        return -1;
    (void)!fread(line, 1, sizeof line - 1, stat);
    fclose(stat);
    const char *name_end = strrchr(line, ')'); /* Then come the state's letter and the parent. */
    return name_end && strlen(name_end) > 3 ? (pid_t)strtol(name_end + 3, NULL, 10) : -1;
}

enum kinship process_kinship(pid_t pid)
{
    enum { DEEPEST = 100 };
    if (pid <= 0)
        return KIN_UNKNOWN;
    pid_t group = getpgid(pid), ancestor = pid;
    for (int depth = 0; ancestor > 0 && depth < DEEPEST; depth++) {
        if (ancestor == getpid())
            return KIN_OURS;
        pid_t parent = parent_of(ancestor);
        if (parent == 1 && depth == 0 && group == getpgrp())
            return KIN_OURS;
        ancestor = parent;
    }
    /* /proc may hide other users' processes, but then they still have a group. */
    return ancestor == 0 || (group >= 0 && getpgid(pid) == group) ? KIN_OTHER : KIN_UNKNOWN;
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
