#include "process/output_pipe.h"

#include "process/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Lets a child that writes in floods run on while we scan or wait to be scheduled. */
enum { PIPE_BYTES = 256 << 10 };

static bool open_pty(struct output_pipe *output, int ends[2])
{
    output->size = (struct winsize){.ws_row = 24, .ws_col = 80};
    ioctl(output->destination, TIOCGWINSZ, &output->size);
    if (!pty_open(ends, &output->size))
        return false;
    tcgetattr(output->mirrors_terminal ? output->destination : ends[1], &output->modes);
    /* The real terminal turns "\n" into "\r\n", and a file must get neither changed. */
    output->modes.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(ends[1], TCSANOW, &output->modes);
    tcgetattr(ends[1], &output->modes);
    return true;
}

bool output_pipe_open(struct output_pipe *output, int destination, bool force_pty)
{
    bool terminal = isatty(destination);
    *output = (struct output_pipe){destination, -1, -1, terminal || force_pty, terminal};
    int ends[2];
    if (output->is_pty ? !open_pty(output, ends) : pipe(ends) != 0)
        return false;
    if (!output->is_pty)
        pipe_widen(ends[0], PIPE_BYTES);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    output->read_fd = ends[0];
    output->child_fd = ends[1];
    return true;
}

static void mirror_size(struct output_pipe *output)
{
    struct winsize size;
    if (ioctl(output->destination, TIOCGWINSZ, &size) != 0 ||
        memcmp(&size, &output->size, sizeof size) == 0)
        return;
    output->size = size;
    ioctl(output->read_fd, TIOCSWINSZ, &size);
    /* The terminal's own signal may have found the job still looking at the old size. */
    kill(0, SIGWINCH);
}

static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

/* curses turns echo and line editing off through stdout, and then reads stdin. */
static void mirror_modes(struct output_pipe *output)
{
    struct termios wanted = output->modes, real;
    if (tcgetattr(output->read_fd, &wanted) != 0 || same_modes(&wanted, &output->modes) ||
        tcgetattr(output->destination, &real) != 0)
        return;
    output->modes = wanted;
    wanted.c_oflag |= real.c_oflag & OPOST;
    tcsetattr(output->destination, TCSANOW, &wanted);
}

void output_pipe_mirror(struct output_pipe *output)
{
    if (!output->mirrors_terminal || output->read_fd < 0)
        return;
    mirror_size(output);
    mirror_modes(output);
}

size_t output_pipe_read(struct output_pipe *output, char *bytes, size_t capacity)
{
    if (output->read_fd < 0)
        return 0;
    ssize_t count = read(output->read_fd, bytes, capacity);
    if (count > 0)
        return (size_t)count;
    if (count == 0 || errno != EAGAIN) /* A pseudo-terminal ends with EIO. */
        output_pipe_close(output);
    return 0;
}

void output_pipe_close(struct output_pipe *output)
{
    if (output->read_fd >= 0)
        close(output->read_fd);
    output->read_fd = -1;
}
