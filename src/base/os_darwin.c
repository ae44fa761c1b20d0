#include "base/duration.h"
#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <libproc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/*
 * The kernel's futex, from XNU's sys/ulock.h. No SDK declares it, but libc++ waits with it, and its
 * public name, os_sync_wait_on_address, needs macOS 14.4.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __ulock_wait(uint32_t operation, void *address, uint64_t value, uint32_t timeout_us);
int __ulock_wake(uint32_t operation, void *address, uint64_t value);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
enum { UL_COMPARE_AND_WAIT = 1, ULF_WAKE_ALL = 0x100 };

/* This is mach_absolute_time(), Python's monotonic clock. CLOCK_MONOTONIC also counts sleep. */
static int64_t monotonic_ns(void)
{
    return (int64_t)clock_gettime_nsec_np(CLOCK_UPTIME_RAW);
}

static int64_t realtime_ns(void)
{
    return (int64_t)clock_gettime_nsec_np(CLOCK_REALTIME);
}

const struct clock system_clock = {monotonic_ns, realtime_ns};

void wakeup_signal(struct wakeup *wakeup)
{
    atomic_fetch_add(&wakeup->count, 1);
    __ulock_wake(UL_COMPARE_AND_WAIT | ULF_WAKE_ALL, &wakeup->count, 0);
}

void wakeup_wait(struct wakeup *wakeup, unsigned seen, int64_t deadline_ns)
{
    int64_t now_ns = monotonic_ns();
    if (deadline_ns <= now_ns)
        return;
    /* Rounded up, since 0 would mean for ever. */
    int64_t timeout_us = min_ns((deadline_ns - now_ns) / NS_PER_US + 1, INT32_MAX);
    __ulock_wait(UL_COMPARE_AND_WAIT, &wakeup->count, seen, (uint32_t)timeout_us);
}

struct launch {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

/* A thread can name only itself. */
static void *run_named(void *argument)
{
    struct launch launch = *(struct launch *)argument;
    free(argument);
    pthread_setname_np(launch.name);
    return launch.run(launch.argument);
}

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    struct launch *launch = malloc(sizeof *launch);
    if (!launch)
        return false;
    *launch = (struct launch){name, run, argument};
    if (thread_start_unnamed(thread, run_named, launch))
        return true;
    free(launch);
    return false;
}

static bool is_at_size_limit(int fd)
{
    struct rlimit limit;
    struct stat file;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
        fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    off_t offset = fcntl(fd, F_GETFL) & O_APPEND ? file.st_size : lseek(fd, 0, SEEK_CUR);
    return offset >= 0 && (rlim_t)offset >= limit.rlim_cur;
}

/* Here both signals go to the process, not the thread, so blocking them would not keep them off. */
ssize_t write_without_signal(int fd, const void *bytes, size_t length)
{
    if (is_at_size_limit(fd)) {
        errno = EFBIG;
        return -1;
    }
    /* Other processes may share the setting, so it lasts only for this write. */
    bool muted = fcntl(fd, F_GETNOSIGPIPE) == 0 && fcntl(fd, F_SETNOSIGPIPE, 1) == 0;
    ssize_t written = write(fd, bytes, length);
    int error = errno;
    if (muted)
        fcntl(fd, F_SETNOSIGPIPE, 0);
    errno = error;
    return written;
}

pid_t process_parent(pid_t pid)
{
    struct proc_bsdshortinfo info;
    int size = proc_pidinfo(pid, PROC_PIDT_SHORTBSDINFO, 0, &info, sizeof info);
    return size == sizeof info ? (pid_t)info.pbsi_ppid : -1;
}

void socket_adopt(int fd)
{
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETNOSIGPIPE, 1);
}

int socket_open(int domain)
{
    int fd = socket(domain, SOCK_STREAM, 0);
    if (fd >= 0) {
        socket_adopt(fd);
        fcntl(fd, F_SETFL, O_NONBLOCK);
    }
    return fd;
}

bool socket_peer(int fd, uid_t *uid)
{
    return getpeereid(fd, uid, &(gid_t){0}) == 0;
}
