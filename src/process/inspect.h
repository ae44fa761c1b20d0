/* What can be learnt of a process that we did not start, from inspect_linux.c or inspect_darwin.c.
 */
#ifndef JOULES_PROCESS_INSPECT_H
#define JOULES_PROCESS_INSPECT_H

#include "base/text.h"

#include <stdint.h>
#include <sys/types.h>

struct process_facts {
    uid_t uid;    /* The real one. */
    pid_t leader; /* Differs from the pid if that is a thread's. */
};

/*
 * Stores a number that no later process with this pid will have. Returns 0, ESRCH if it has ended
 * or is hidden, or another errno.
 */
int inspect_start(pid_t pid, uint64_t *start_mark);

bool inspect_facts(pid_t pid, struct process_facts *facts);

/* Adds its arguments, with a NUL after each but perhaps the last; nothing if they are unknown. */
void inspect_arguments(pid_t pid, struct text *out);

/*
 * The same, fit to show or store: secrets are masked, and of another user's command there is only
 * the program's name. Every argument ends with a NUL.
 */
void inspect_public_arguments(pid_t pid, uid_t owner, struct text *out);

#endif
