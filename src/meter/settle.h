/* Takes the edges of waiting windows in order of time, and gives each window its figures. */
#ifndef JOULES_METER_SETTLE_H
#define JOULES_METER_SETTLE_H

#include "meter/state.h"

/* False if it stopped where a fit is due, because `may_fit` is false. */
bool settle_until(joules_meter *meter, int64_t horizon_ns, bool may_fit);

#endif
