#include "base/duration.h"
#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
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

void wakeup_signal(struct wakeup *wakeup)
{
    atomic_fetch_add(&wakeup->count, 1);
    syscall(SYS_futex, &wakeup->count, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void wakeup_wait(struct wakeup *wakeup, unsigned seen, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    syscall(SYS_futex, &wakeup->count, FUTEX_WAIT_BITSET_PRIVATE, seen, &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    bool started = thread_start_unnamed(thread, run, argument);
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

pid_t process_parent(pid_t pid)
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

int socket_open(int domain)
{
    return socket(domain, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

void socket_adopt(int fd)
{
    fcntl(fd, F_SETFD, FD_CLOEXEC);
}

bool socket_peer(int fd, uid_t *uid)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    *uid = peer.uid;
    return true;
}
