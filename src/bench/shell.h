/* One run of a command line by /bin/sh, in a process group of its own so that all of it can be
 * ended. */
#ifndef JOULES_BENCH_SHELL_H
#define JOULES_BENCH_SHELL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { OUTPUT_TAIL_BYTES = 16384 };

struct shell {
    pid_t pid;  /* 0 unless it is running. */
    int status; /* As a shell reports it. */
    bool wanted_terminal;
    int output; /* The pipe from its stdout and stderr, or -1. */
    char tail[2 * OUTPUT_TAIL_BYTES];
    size_t tail_length;
    bool cut; /* There was more output before the tail. */
};

/* Its input is empty. Returns false with errno set. */
bool shell_start(struct shell *shell, const char *command, bool show_output);

/* Takes in its output, and notices if it has exited. Never waits. */
void shell_update(struct shell *shell);

void shell_signal(const struct shell *shell, int number);

/* Sends the signal, and kills whatever is left a few seconds later. */
void shell_end(struct shell *shell, int number);

#endif
