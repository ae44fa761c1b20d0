/* One run of a command line by /bin/sh, with no input, and the end of its output. */
#ifndef JOULES_BENCH_SHELL_H
#define JOULES_BENCH_SHELL_H

#include "process/child.h"

enum { OUTPUT_TAIL_BYTES = 16384 };

struct shell {
    char *argv[6];
    struct child child;
    bool wanted_terminal;
    int output; /* The pipe from its stdout and stderr, or -1. */
    char tail[2 * OUTPUT_TAIL_BYTES];
    size_t tail_length;
    bool cut; /* There was more output before the tail. */
};

/* Leaves it waiting for child_start(), in a process group of its own. False, with errno. */
bool shell_prepare(struct shell *shell, const char *command, bool show_output);

/* Takes in its output, and notices if it has exited. Never waits. */
void shell_update(struct shell *shell);

#endif
