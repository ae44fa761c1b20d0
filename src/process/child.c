#include "process/child.h"

#include "base/duration.h"
#include "base/secrets.h"
#include "process/signal_sentinel.h"
#include "process/system.h"
#include "render/message.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a killed child gets to go. One that is stuck in a driver never does. */
#define REAP_WAIT_NS (200 * NS_PER_MS)

enum { END_POLL_MS = 5 };

static int status_of_exec_error(int error)
{
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

/* The parent may have threads, so this takes no lock and allocates nothing. */
static _Noreturn void wait_and_execute(char *const *argv, int gate, const int streams[3])
{
    char go;
    if (read(gate, &go, 1) != 1)
        _exit(STATUS_FAILED);
    for (int fd = STDIN_FILENO; streams && fd <= STDERR_FILENO; fd++)
        if (streams[fd] >= 0)
            dup2(streams[fd], fd);
    signals_restore();
    execvp(argv[0], argv);
    int error = errno;
    send(gate, &error, sizeof error, MSG_NOSIGNAL);
    _exit(status_of_exec_error(error));
}

bool child_prepare(struct child *child, char *const *argv, const int streams[3],
                   enum child_group group)
{
    *child = (struct child){.argv = argv, .group = group};
    int gate[2];
    if (!socket_pair(gate))
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        close(gate[0]);
        wait_and_execute(argv, gate[1], streams);
    }
    close(gate[1]);
    if (pid < 0) {
        close(gate[0]);
        return false;
    }
    if (group == OWN_GROUP)
        setpgid(pid, pid);
    child->pid = pid;
    child->gate = gate[0];
    return true;
}

static void explain_exec_error(char *const *argv, int error, struct text *out)
{
    const char *command = argv[0];
    struct text masked = {0};
    secrets_add_line(&masked, command);
    const char *shown = text_string(&masked);
    if (error == ENOENT && strchr(command, ' ') && !argv[1] && access(command, F_OK) != 0)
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

void child_explain_failure(const struct child *child, struct text *out)
{
    if (child->exec_error != 0)
        explain_exec_error(child->argv, child->exec_error, out);
}

int child_replace_us(char *const *argv)
{
    signals_restore();
    execvp(argv[0], argv);
    int error = errno;
    struct text why = {0};
    explain_exec_error(argv, error, &why);
    message_print(&why);
    text_free(&why);
    return status_of_exec_error(error);
}

void child_start(struct child *child)
{
    send(child->gate, "", 1, MSG_NOSIGNAL);
    child->started = true;
}

static double timeval_s(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

void child_update(struct child *child)
{
    int status;
    struct rusage usage;
    while (child->pid != 0 && !child->exited &&
           wait4(child->pid, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage) == child->pid) {
        child->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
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

void child_signal(const struct child *child, int number)
{
    if (child->pid != 0 && !child->exited)
        kill(child->group == OWN_GROUP ? -child->pid : child->pid, number);
}

void child_forward_signal(const struct child *child, const struct signal_info *info)
{
    int number = info->number;
    if (child->pid == 0 || child->exited || number == SIGCHLD ||
        (child->started && info->sender == getpid()))
        return;
    /* A terminal that hangs up tells only the session's leader. */
    bool to_whole_job = (info->origin == FROM_TERMINAL && number != SIGHUP) || sentinel_saw(info);
    /* A stop and a continue each erase the other where it is pending, in the sentinel too. */
    if (signal_is_overtaken(number))
        return;
    /*
     * A child at the gate may have been forked after the signal was sent, so it always gets a copy.
     * It blocks signals there, so two copies count as one.
     */
    if (!to_whole_job || !child->started)
        child_signal(child, number);
    else if (getpgid(child->pid) == child->pid)
        kill(-child->pid, number); /* It left for a group of its own, as timeout(1) does. */
}

void child_end(struct child *child, int number, int64_t grace_ns, int output)
{
    if (child->pid == 0 || child->exited)
        return;
    child_signal(child, child->started ? number : SIGKILL);
    child_signal(child, SIGCONT);
    /* A group's other processes may outlive the child. */
    pid_t target = child->group == OWN_GROUP ? -child->pid : child->pid;
    int64_t kill_ns = joules_now_ns() + grace_ns;
    while (kill(target, 0) == 0 && joules_now_ns() < kill_ns + REAP_WAIT_NS) {
        char discarded[16 << 10];
        if (joules_now_ns() >= kill_ns)
            kill(target, SIGKILL);
        if (output < 0 || read(output, discarded, sizeof discarded) <= 0)
            poll(NULL, 0, END_POLL_MS);
        child_update(child);
    }
}
