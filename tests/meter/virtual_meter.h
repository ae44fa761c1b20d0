/* Runs a meter against the simulated driver on a virtual clock, in one thread. */
#ifndef VIRTUAL_METER_H
#define VIRTUAL_METER_H

#include "api/config.h"
#include "meter/measure.h"
#include "meter/meter.h"
#include "meter/results.h"

/* What goes on beside the meter. */
struct world {
    /* Does what is due and returns when it next wants to be called, also during a driver call. */
    int64_t (*act)(int64_t now_ns);
    void (*before_poll)(void); /* May be NULL. */
    int64_t mean_delay_ns;     /* By which the sampler wakes late. */
};

extern const struct clock virtual_clock;

/* Gives the clock to the driver, and the first turn to the world. */
void virtual_begin(const struct world *world);

/* Gives the world a turn as soon as time passes, because its plans have changed. */
void virtual_wake_world(void);

/* Lets the world run with no meter, or with one that is starved of CPU. */
void virtual_pass(int64_t end_ns);

/* Makes the sampler sleep until then, whatever it is asked for. */
void virtual_starve(int64_t end_ns);
/* Takes the processor from the sampler just before or after that share of its reads of the clock.
 */
void virtual_preempt(double share, int64_t longest_ns);
void virtual_step_wall_clock(int64_t step_ns);

/*
 * A meter that is opened with this config runs on the virtual clock, with no threads. Calls that
 * wait, such as joules_window_wait() and joules_meter_stop(), make the time pass themselves.
 */
void virtual_configure(joules_config *config);

/* That, and joules_meter_open(). Exits with a message on failure. */
joules_meter *virtual_open(joules_config *config);

/* Samples until `end_ns`, or until the world has stopped the meter, which is then finished. */
void virtual_run(joules_meter *meter, int64_t end_ns);

#endif
