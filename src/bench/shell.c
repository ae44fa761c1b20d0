#include "bench/shell.h"

#include "base/duration.h"
#include "base/status.h"
#include "bench/interrupts.h"
#include "joules.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_NS (3 * NS_PER_S)

/* NOLINTNEXTLINE(readability-redundant-declaration): macOS declares it nowhere. */
extern char **environ;

static void close_output(struct shell *shell)
{
    if (shell->output >= 0)
        close(shell->output);
    shell->output = -1;
}

bool shell_start(struct shell *shell, const char *command, bool show_output)
{
    int ends[2] = {-1, -1};
    if (!show_output && !pipe_open(ends))
        return false;
    *shell = (struct shell){.output = ends[0]};

    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int fd = STDOUT_FILENO; !show_output && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&streams, ends[1], fd);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    char *argv[] = {"sh", "-c", "--", (char *)command, NULL};
    int error = posix_spawn(&shell->pid, "/bin/sh", &streams, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&streams);
    if (!show_output)
        close(ends[1]);
    if (error) {
        shell->pid = 0;
        close_output(shell);
    }
    errno = error;
    return !error;
}

/* A pipe's worth and more, but not for ever: the command may write as fast as we read. */
static void read_output(struct shell *shell)
{
    for (int turn = 0; shell->output >= 0 && turn < 128; turn++) {
        if (shell->tail_length == sizeof shell->tail) {
            memcpy(shell->tail, shell->tail + OUTPUT_TAIL_BYTES, OUTPUT_TAIL_BYTES);
            shell->tail_length = OUTPUT_TAIL_BYTES;
            shell->cut = true;
        }
        ssize_t length = read(shell->output, shell->tail + shell->tail_length,
                              sizeof shell->tail - shell->tail_length);
        if (length == 0)
            close_output(shell);
        if (length <= 0)
            return;
        shell->tail_length += (size_t)length;
    }
}

void shell_update(struct shell *shell)
{
    int status;
    if (shell->pid != 0 && waitpid(shell->pid, &status, WNOHANG | WUNTRACED) == shell->pid) {
        if (!WIFSTOPPED(status)) {
            shell->status =
                WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
            shell->pid = 0;
        } else if (WSTOPSIG(status) == SIGTTIN || WSTOPSIG(status) == SIGTTOU) {
            shell->wanted_terminal = true; /* It would wait for ever. */
            shell_signal(shell, SIGKILL);
        }
    }
    read_output(shell);
    if (shell->pid == 0)
        close_output(shell);
}

void shell_signal(const struct shell *shell, int number)
{
    if (shell->pid != 0)
        kill(-shell->pid, number);
}

void shell_end(struct shell *shell, int number)
{
    pid_t group = shell->pid;
    if (group == 0)
        return;
    shell_signal(shell, number);
    shell_signal(shell, SIGCONT);
    int64_t deadline_ns = joules_now_ns() + GRACE_NS;
    while (kill(-group, 0) == 0) {
        if (joules_now_ns() >= deadline_ns) {
            kill(-group, SIGKILL);
            return;
        }
        interrupts_wait(shell->output, 20 * NS_PER_MS);
        shell_update(shell);
    }
}
