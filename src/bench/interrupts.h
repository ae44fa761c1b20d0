/*
 * Catches every signal that would end joules, so that power limits can be put back first. Those
 * that it was started to ignore stay ignored.
 */
#ifndef JOULES_BENCH_INTERRUPTS_H
#define JOULES_BENCH_INTERRUPTS_H

#include <stdbool.h>
#include <stdint.h>

/* `last_act` runs in a signal handler if joules itself crashes. False, with errno. */
bool interrupts_catch(void (*last_act)(void *context), void *context);
void interrupts_release(void);

/* Waits for a signal, a child's news, `fd` to be readable (-1 for none), or the time to pass. */
void interrupts_wait(int fd, int64_t timeout_ns);

/* The first signal that asked us to end, or 0. */
int interrupts_signal(void);

/* Whether Ctrl-Z has been pressed since the last suspension. */
bool interrupts_want_suspension(void);

/* Returns once joules is continued. */
void interrupts_suspend(void);

/* A pipe that no command inherits, and whose read end never blocks. */
bool pipe_open(int ends[2]);

#endif
