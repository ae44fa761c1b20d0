/*
 * A meter has a track for each device, and lays windows over their curves.
 *
 *   workload's threads     the sampler's threads      the ledger's thread
 *   window.c               track_poll()               ledger_tick()
 *   two clock reads   -->  curves                -->  results, phases, the listener
 *
 * Only sampler.c starts threads or reads the system clock.
 */
#ifndef JOULES_METER_METER_H
#define JOULES_METER_METER_H

#include "meter/state.h"

/* The life cycle, in order. On failure `why` gives the cause and the fix. */

/* `meter` must be zeroed. Call meter_destroy() whatever fails afterwards. */
void meter_init(joules_meter *meter, const struct meter_settings *settings);
/* Finds the channels, and gives each a track. */
int meter_discover(joules_meter *meter, const struct meter_settings *settings, struct text *why);
/* Once each track has been polled: chooses the devices and the scope, and starts the run. */
int meter_start(joules_meter *meter, const struct meter_settings *settings, struct text *why);
/* Ends the run, unless it has ended already. */
void meter_stop(joules_meter *meter);
/* Once the tracks are done or given up: makes every figure final. */
void meter_finish(joules_meter *meter);
void meter_destroy(joules_meter *meter);

/* What a replay does in place of the second and third. `chosen` is NULL for every port. */
int meter_add_tracks(joules_meter *meter, const struct port *ports, size_t count,
                     const bool *chosen, int64_t origin_ns);
int meter_begin_run(joules_meter *meter, const struct meter_settings *settings);

/* As wakeup_wait(), on the meter's clock. */
void meter_sleep(joules_meter *meter, struct wakeup *wakeup, unsigned seen, int64_t deadline_ns);
/* Blocks until every window that ended by `time_ns` has settled. */
int meter_await(joules_meter *meter, int64_t time_ns, int64_t timeout_ns);

#endif
