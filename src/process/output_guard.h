/*
 * Keeps the child's output open when joules is gone.
 *
 * Whoever writes to a pipe that nobody reads is killed by SIGPIPE: the job if joules is killed, and
 * whatever the job left running otherwise. The guard is a process that sleeps as long as joules
 * lives. It then delivers what the queues hold, and copies the pipes to their destinations until
 * their writers have closed them.
 */
#ifndef JOULES_PROCESS_OUTPUT_GUARD_H
#define JOULES_PROCESS_OUTPUT_GUARD_H

#include "process/helper_process.h"
#include "process/output_pipe.h"
#include "process/output_queue.h"

enum { GUARDED_STREAMS = 2 };

/* `pipes` stand for stdout and stderr; either may be closed. Returns false with errno set. */
bool output_guard_start(struct helper_process *guard, struct output_pipe pipes[GUARDED_STREAMS],
                        const struct output_queue queues[GUARDED_STREAMS]);

/* Makes it close a pipe and its destination, so that whoever is at either end learns of it. */
void output_guard_close_pipe(const struct helper_process *guard, int index);

#endif
