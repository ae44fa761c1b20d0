#include "process/system.h"

#include "base/duration.h"

#include <crt_externs.h>
#include <fcntl.h>
#include <libproc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

bool socket_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    for (int i = 0; i < 2; i++) {
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
        fcntl(ends[i], F_SETNOSIGPIPE, 1);
    }
    return true;
}

bool pty_open(int ends[2], struct winsize *size)
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    if (ends[0] < 0)
        return false;
    const char *slave = grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0 ? ptsname(ends[0]) : NULL;
    ends[1] = slave ? open(slave, O_RDWR | O_NOCTTY) : -1;
    if (ends[1] < 0) {
        close(ends[0]);
        return false;
    }
    ioctl(ends[1], TIOCSWINSZ, size);
    return true;
}

/* The kernel alone sizes pipes, up to 64 KiB. */
void pipe_widen(int fd, int bytes)
{
    (void)fd, (void)bytes;
}

void descriptor_reserve(void)
{
    open("/", O_RDONLY | O_CLOEXEC);
}

int64_t main_thread_awake_ns(void)
{
    struct timespec ran = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
    return ran.tv_sec * NS_PER_S + ran.tv_nsec;
}

/* Only the arguments can be changed: the kernel keeps the executable's name. */
void process_rename(const char *name)
{
    char **argv = *_NSGetArgv();
    size_t length = 0;
    for (char **word = argv; *word == argv[0] + length; word++)
        length += strlen(*word) + 1;
    memset(argv[0], 0, length);
    snprintf(argv[0], length, "%s", name);
}

bool parent_executable(char *path)
{
    return proc_pidpath(getppid(), path, PATH_MAX) > 0;
}
