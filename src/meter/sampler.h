/*
 * The threads that drive a meter on the system clock: one for each channel behind a driver that
 * may hang, so that it stalls no other; one for all the remaining channels; one for the ledger.
 */
#ifndef JOULES_METER_SAMPLER_H
#define JOULES_METER_SAMPLER_H

#include "meter/state.h"

/* Starts polling, and waits for each track's first poll. Call sampler_close() even on failure. */
int sampler_open(joules_meter *meter);

/* Starts the ledger's thread, once the run has started. */
int sampler_start_ledger(joules_meter *meter);

/* After meter_stop(): waits, for a bounded time, until the tracks are done. */
void sampler_stop(joules_meter *meter);

/* False if a thread is stuck in a driver. It may yet return, so the meter must then be kept. */
bool sampler_close(joules_meter *meter);

#endif
