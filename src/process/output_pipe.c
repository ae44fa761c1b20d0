#include "process/output_pipe.h"

#include "process/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Lets a child that writes in floods run on while we scan or wait to be scheduled. */
enum { PIPE_BYTES = 256 << 10 };

static bool open_pty(struct tap *tap, int ends[2])
{
    tap->size = (struct winsize){.ws_row = 24, .ws_col = 80};
    ioctl(tap->destination, TIOCGWINSZ, &tap->size);
    if (!pty_open(ends, &tap->size))
        return false;
    tcgetattr(tap->mirrors_terminal ? tap->destination : ends[1], &tap->modes);
    /* The real terminal turns "\n" into "\r\n", and a file must get neither changed. */
    tap->modes.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(ends[1], TCSANOW, &tap->modes);
    tcgetattr(ends[1], &tap->modes);
    return true;
}

bool tap_open(struct tap *tap, int destination, bool force_pty)
{
    bool terminal = isatty(destination);
    *tap = (struct tap){destination, -1, -1, terminal || force_pty, terminal};
    int ends[2];
    if (tap->is_pty ? !open_pty(tap, ends) : pipe(ends) != 0)
        return false;
    if (!tap->is_pty)
        pipe_widen(ends[0], PIPE_BYTES);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    tap->read_fd = ends[0];
    tap->child_fd = ends[1];
    return true;
}

static void mirror_size(struct tap *tap)
{
    struct winsize size;
    if (ioctl(tap->destination, TIOCGWINSZ, &size) != 0 ||
        memcmp(&size, &tap->size, sizeof size) == 0)
        return;
    tap->size = size;
    ioctl(tap->read_fd, TIOCSWINSZ, &size);
    /* The terminal's own signal may have found the job still looking at the old size. */
    kill(0, SIGWINCH);
}

static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

/* curses turns echo and line editing off through stdout, and then reads stdin. */
static void mirror_modes(struct tap *tap)
{
    struct termios wanted = tap->modes, real;
    if (tcgetattr(tap->read_fd, &wanted) != 0 || same_modes(&wanted, &tap->modes) ||
        tcgetattr(tap->destination, &real) != 0)
        return;
    tap->modes = wanted;
    wanted.c_oflag |= real.c_oflag & OPOST;
    tcsetattr(tap->destination, TCSANOW, &wanted);
}

void tap_mirror(struct tap *tap)
{
    if (!tap->mirrors_terminal || tap->read_fd < 0)
        return;
    mirror_size(tap);
    mirror_modes(tap);
}

size_t tap_read(struct tap *tap, char *bytes, size_t capacity)
{
    if (tap->read_fd < 0)
        return 0;
    ssize_t count = read(tap->read_fd, bytes, capacity);
    if (count > 0)
        return (size_t)count;
    if (count == 0 || errno != EAGAIN) /* A pseudo-terminal ends with EIO. */
        tap_close(tap);
    return 0;
}

void tap_close(struct tap *tap)
{
    if (tap->read_fd >= 0)
        close(tap->read_fd);
    tap->read_fd = -1;
}
