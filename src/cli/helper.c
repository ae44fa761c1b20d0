#include "cli/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* pkill, killall and pidof must not take a helper for joules, by name, arguments or executable. */
static void take_name(const char *name)
{
    size_t length = command_line_length();
    memset(program_invocation_name, 0, length);
    snprintf(program_invocation_name, length, "%s", name);
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_DUMPABLE, 0);
}

bool helper_start(struct helper *helper, const char *name, void (*serve)(int socket, void *context),
                  void *context)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        take_name(name);
        serve(ends[1], context);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    *helper = (struct helper){pid, ends[0]};
    return true;
}

void helper_stop(struct helper *helper)
{
    if (helper->pid == 0)
        return;
    kill(helper->pid, SIGKILL);
    waitpid(helper->pid, NULL, 0);
    close(helper->socket);
    helper->pid = 0;
}
