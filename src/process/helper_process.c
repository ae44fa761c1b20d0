#include "process/helper_process.h"

#include "process/system.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

bool helper_process_start(struct helper_process *helper, const char *name,
                          void (*serve)(int socket, void *context), void *context)
{
    int ends[2];
    if (!socket_pair(ends))
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        /* pkill, killall and pidof must not take it for joules. */
        process_rename(name);
        serve(ends[1], context);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    *helper = (struct helper_process){pid, ends[0]};
    return true;
}

void helper_process_stop(struct helper_process *helper)
{
    if (helper->pid == 0)
        return;
    kill(helper->pid, SIGKILL);
    waitpid(helper->pid, NULL, 0);
    close(helper->socket);
    helper->pid = 0;
}
