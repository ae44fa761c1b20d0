/*
 * What the child writes to in place of one of our streams: a pipe, or a pseudo-terminal.
 *
 * The pseudo-terminal carries output only, and is nobody's controlling terminal. The child keeps
 * the real one for stdin, /dev/tty and job control, so keys and their signals never pass through
 * us.
 */
#ifndef JOULES_PROCESS_OUTPUT_PIPE_H
#define JOULES_PROCESS_OUTPUT_PIPE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <termios.h>

struct output_pipe {
    int destination;
    int read_fd; /* Non-blocking; -1 once closed. */
    int child_fd;
    bool is_pty;
    bool mirrors_terminal;
    struct termios modes;
    struct winsize size;
};

/* A terminal as `destination` also gives a pseudo-terminal. Returns false with errno set. */
bool output_pipe_open(struct output_pipe *output, int destination, bool force_pty);

/* Copies the terminal's size to the child's side, and modes that the child has set to ours. */
void output_pipe_mirror(struct output_pipe *output);

/* Returns the count of bytes read; 0 if there are none now, or at the end, which closes the pipe.
 */
size_t output_pipe_read(struct output_pipe *output, char *bytes, size_t capacity);

void output_pipe_close(struct output_pipe *output);

#endif
