#include "bench/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void close_output(struct shell *shell)
{
    if (shell->output >= 0)
        close(shell->output);
    shell->output = -1;
}

static bool open_pipe(int ends[2])
{
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

bool shell_prepare(struct shell *shell, const char *command, bool show_output)
{
    *shell = (struct shell){.argv = {"/bin/sh", "-c", "--", (char *)command, "sh"}};
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC), ends[2] = {-1, -1};
    bool prepared = input >= 0 && (show_output || open_pipe(ends)) &&
                    child_prepare(&shell->child, shell->argv,
                                  (const int[]){input, ends[1], ends[1]}, OWN_GROUP);
    int error = errno;
    shell->output = ends[0];
    if (!prepared)
        close_output(shell);
    if (input >= 0)
        close(input);
    if (ends[1] >= 0)
        close(ends[1]);
    errno = error;
    return prepared;
}

/* It reads more than a pipe holds, but not for ever: the command may write as fast as we read. */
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
    struct child *child = &shell->child;
    child_update(child);
    if (child->stop_signal == SIGTTIN || child->stop_signal == SIGTTOU) {
        shell->wanted_terminal = true; /* It would wait for ever. */
        child_signal(child, SIGKILL);
    }
    read_output(shell);
    if (child->exited)
        close_output(shell);
}
