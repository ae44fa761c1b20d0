#include "process/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

bool socket_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}

bool pty_open(int ends[2], struct winsize *size)
{
    return openpty(&ends[0], &ends[1], NULL, NULL, size) == 0;
}

void pipe_widen(int fd, int bytes)
{
    fcntl(fd, F_SETPIPE_SZ, bytes);
}

void descriptor_reserve(void)
{
    open("/", O_PATH | O_CLOEXEC);
}

int64_t main_thread_awake_ns(void)
{
    static int fd = -1;
    if (fd < 0)
        fd = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
    char text[64] = "", *rest = NULL;
    if (fd < 0 || pread(fd, text, sizeof text - 1, 0) <= 0)
        return 0;
    int64_t ran_ns = strtoll(text, &rest, 10);
    return ran_ns + strtoll(rest, NULL, 10);
}

static size_t command_line_length(void)
{
    char bytes[4096];
    size_t length = 0;
    int fd = open("/proc/self/cmdline", O_RDONLY);
    for (ssize_t count; (count = read(fd, bytes, sizeof bytes)) > 0;)
        length += (size_t)count;
    close(fd);
    return length;
}

void process_rename(const char *name)
{
    size_t length = command_line_length();
    memset(program_invocation_name, 0, length);
    snprintf(program_invocation_name, length, "%s", name);
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_DUMPABLE, 0); /* Hides its executable. */
}

bool parent_executable(char *path)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", (int)getppid());
    return readlink(link, path, PATH_MAX - 1) > 0;
}
