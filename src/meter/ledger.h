/* The ledger follows windows until the curves have passed them, and keeps the run's accounts. */
#ifndef JOULES_METER_LEDGER_H
#define JOULES_METER_LEDGER_H

#include "meter/state.h"

void ledger_init(struct ledger *ledger);
bool ledger_start(joules_meter *meter);
void ledger_free(joules_meter *meter);

/* Does the periodic work and calls the listener. Returns when it next wants to be called. */
int64_t ledger_tick(joules_meter *meter);

/*
 * Settles the windows that the curves have passed, as the next tick would have. A caller must not
 * be held up, so this is false if a fit is due or under way, which is left to the ledger's own
 * thread.
 */
bool ledger_try(joules_meter *meter);

#endif
