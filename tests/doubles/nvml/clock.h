/* The process's clocks: real, or those given to nvsim_use_clock(). */
#ifndef NVSIM_CLOCK_H
#define NVSIM_CLOCK_H

#include <stdint.h>

void clock_replace(int64_t (*now_ns)(void), int64_t (*wall_ns)(void), void (*spend_ns)(int64_t));
int64_t clock_now_ns(void);

/* Wall time minus monotonic time, good to within *error_ns. */
int64_t clock_wall_offset_ns(int64_t *error_ns);

/* Burns CPU, as the real driver does while it waits for firmware. */
void clock_spend(int64_t duration_ns);

/* Takes time but no CPU, as when the driver waits for a lock. */
void clock_sleep(int64_t duration_ns);

/* A short real sleep: a hanging call must not move a virtual clock. */
void clock_nap(void);

#endif
