/*
 * What signals mean to a benchmark. Any that would end joules only asks it to end, so that power
 * limits can be put back first. Those that it was started to ignore stay ignored.
 */
#ifndef JOULES_BENCH_INTERRUPTS_H
#define JOULES_BENCH_INTERRUPTS_H

#include "process/child.h"

/* Signals must be open. `last_act` runs in a signal handler if joules itself crashes. */
void interrupts_catch(void (*last_act)(void *context), void *context);

/* From here on, signals have their usual effect. */
void interrupts_release(void);

/* Waits for a signal, for `fd` to be readable (-1 for none), or for the deadline. True on Ctrl-Z.
 */
bool interrupts_wait(int fd, int64_t deadline_ns);

/* The first signal that asked us to end, or 0. */
int interrupts_signal(void);

#endif
