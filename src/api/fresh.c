/* For callers that take a window's figure the moment it ends, and cannot wait for the sensors. */
#include "base/duration.h"
#include "meter/meter.h"

void joules_meter_keep_fresh(joules_meter *meter)
{
    if (meter_forked(meter))
        return;
    meter->run.hurry_until_ns = NEVER;
    wakeup_signal(&meter->demand);
}

int64_t joules_meter_reached_ns(joules_meter *meter, size_t device)
{
    return device < meter->device_count ? meter->tracks[device]->reached_ns : INT64_MIN;
}
