/* A small process forked to serve joules, and joined to it by a socket. */
#ifndef JOULES_PROCESS_HELPER_PROCESS_H
#define JOULES_PROCESS_HELPER_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

struct helper_process {
    pid_t pid; /* 0 if it is not running. */
    int socket;
};

/*
 * Runs `serve` in a new process that ps shows as `name`. Its socket reaches end of file when joules
 * ends, however that happens. Call it before any thread starts. Returns false with errno set.
 */
bool helper_process_start(struct helper_process *helper, const char *name,
                          void (*serve)(int socket, void *context), void *context);

/* Ends and reaps it: a container's first process may never reap an orphan. */
void helper_process_stop(struct helper_process *helper);

#endif
