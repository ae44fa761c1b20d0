/*
 * Keeps the child's output open when joules is gone.
 *
 * Whoever writes to a tap that nobody reads is killed by SIGPIPE: the job if joules is killed, and
 * whatever the job left running otherwise. The keeper is a process that sleeps as long as joules
 * lives. It then delivers what the outlets hold, and copies the taps to their destinations until
 * their writers have closed them.
 */
#ifndef JOULES_PROCESS_OUTPUT_GUARD_H
#define JOULES_PROCESS_OUTPUT_GUARD_H

#include "process/helper_process.h"
#include "process/output_pipe.h"
#include "process/output_queue.h"

enum { KEEPER_TAPS = 2 };

/* `taps` stand for stdout and stderr; either may be closed. Returns false with errno set. */
bool keeper_start(struct helper *keeper, struct tap taps[KEEPER_TAPS],
                  const struct outlet outlets[KEEPER_TAPS]);

/* Makes it close a tap, and its destination, so that whoever is at either end learns of it. */
void keeper_close_tap(const struct helper *keeper, int index);

#endif
