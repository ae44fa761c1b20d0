#include "process/child.h"

#include "base/secrets.h"
#include "base/status.h"
#include "process/signal_sentinel.h"
#include "process/system.h"
#include "render/message.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void wait_and_execute(char *const *argv, int gate, const int outputs[2],
                                       const struct signals *signals)
{
    char go;
    if (read(gate, &go, 1) != 1)
        _exit(1);
    for (int i = 0; outputs && i < 2; i++)
        if (outputs[i] >= 0)
            dup2(outputs[i], STDOUT_FILENO + i);
    signals_restore(signals);
    execvp(argv[0], argv);
    int error = errno;
    send(gate, &error, sizeof error, MSG_NOSIGNAL);
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE);
}

bool child_prepare(struct child *child, char *const *argv, const int outputs[2],
                   const struct signals *signals, struct helper *witness)
{
    *child = (struct child){.argv = argv, .witness = witness};
    int gate[2];
    if (!socket_pair(gate))
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        close(gate[0]);
        wait_and_execute(argv, gate[1], outputs, signals);
    }
    close(gate[1]);
    if (pid < 0) {
        close(gate[0]);
        return false;
    }
    child->pid = pid;
    child->gate = gate[0];
    return true;
}

void child_explain_failure(const struct child *child, struct text *out)
{
    const char *command = child->argv[0];
    int error = child->exec_error;
    if (error == 0)
        return;
    struct text masked = {0};
    secrets_add_line(&masked, command);
    const char *shown = text_string(&masked);
    if (error == ENOENT && strchr(command, ' ') && !child->argv[1] && access(command, F_OK) != 0)
        message_add(
            out,
            "%s: command not found; if that is a command and its arguments, leave out the quotes",
            shown);
    else if (error == ENOENT && !strchr(command, '/'))
        message_add(out, "%s: command not found", shown);
    else if (error == ENOENT && access(command, F_OK) == 0)
        message_add(out, "%s: its interpreter was not found; check its #! line and line endings",
                    shown);
    else
        message_add(out, "%s: %s", shown, strerror(error));
    text_free(&masked);
}

void child_start(struct child *child)
{
    send(child->gate, "", 1, MSG_NOSIGNAL);
    child->started = true;
}

void child_cancel(struct child *child)
{
    kill(child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    close(child->gate);
}

static double timeval_s(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

void child_update(struct child *child)
{
    int status;
    struct rusage usage;
    while (!child->exited &&
           wait4(child->pid, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage) == child->pid) {
        child->stopped = WIFSTOPPED(status);
        child->exited = WIFEXITED(status) || WIFSIGNALED(status);
        if (!child->exited)
            continue;
        child->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        child->status =
            child->fatal_signal ? STATUS_SIGNALLED + child->fatal_signal : WEXITSTATUS(status);
        child->cpu_time_s = timeval_s(usage.ru_utime) + timeval_s(usage.ru_stime);
        recv(child->gate, &child->exec_error, sizeof child->exec_error, MSG_DONTWAIT);
        close(child->gate);
    }
}

static void pass_on(struct child *child, const struct signal_info *info)
{
    int number = info->number;
    if (child->started && info->sender == getpid())
        return;
    /* A terminal that hangs up tells only the session's leader. */
    bool to_whole_job =
        (info->origin == FROM_TERMINAL && number != SIGHUP) || witness_saw(child->witness, info);
    /* A stop and a continue each erase the other where it is pending, in the witness too. */
    if (signal_is_overtaken(number))
        return;
    /* At the gate it blocks signals, so two copies make one; and it may be younger than this one.
     */
    if (!to_whole_job || !child->started)
        kill(child->pid, number);
    else if (getpgid(child->pid) == child->pid)
        kill(-child->pid, number); /* It left for a group of its own, as timeout(1) does. */
}

void child_handle_signal(struct child *child, const struct signal_info *info)
{
    if (info->number == SIGINT && info->origin != FROM_PROCESS)
        child->had_ctrl_c = true;
    if (!child->exited && info->number != SIGCHLD)
        pass_on(child, info);
    child_update(child);
}

static bool parent_is_shell(void)
{
    static const char *const shells[] = {"bash", "dash", "zsh",  "ksh",  "ksh93",   "mksh",
                                         "sh",   "csh",  "tcsh", "fish", "busybox", NULL};
    char path[PATH_MAX] = {0};
    const char *slash = parent_executable(path) ? strrchr(path, '/') : NULL;
    for (const char *const *shell = shells; slash && *shell; shell++)
        if (strcmp(slash + 1, *shell) == 0)
            return true;
    return false;
}

void child_exit_alike(const struct child *child)
{
    /*
     * A shell abandons a loop only if Ctrl-C killed its command, and shows 130 either way. Other
     * parents tell the two endings apart, and get the plain status.
     */
    if (child->had_ctrl_c && child->fatal_signal == SIGINT && parent_is_shell()) {
        raise(SIGINT);
        signals_deliver(SIGINT);
    }
    _exit(child->status);
}
