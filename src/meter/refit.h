/* Fits ranges of the run on every device, and enters the findings in the accounts. */
#ifndef JOULES_METER_REFIT_H
#define JOULES_METER_REFIT_H

#include "meter/state.h"

/* Whether enough has changed for a new fit, were this window to settle. */
bool refit_is_due(const struct attribution *attribution, const joules_window *window);

/* Fits all the time that is not sealed, up to then. */
void refit(joules_meter *meter, int64_t end_ns);

/* Makes final the time that the history is letting go of, and forgets its windows. */
void seal(joules_meter *meter, int64_t horizon_ns);

#endif
