/* The highest power of the devices in the total, taken together. */
#ifndef JOULES_METER_PEAK_H
#define JOULES_METER_PEAK_H

#include "meter/state.h"

double peak_total_w(joules_meter *meter, int64_t start_ns, int64_t end_ns);
/* Notes the peak since the last call, before the curves are thinned. */
void peak_advance(joules_meter *meter, int64_t horizon_ns);

#endif
