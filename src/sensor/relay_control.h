/* A GPU's settings through the relay that the environment names. */
#ifndef JOULES_SENSOR_RELAY_CONTROL_H
#define JOULES_SENSOR_RELAY_CONTROL_H

#include "sensor/sensor.h"

/*
 * As a back end's write(), for when that has failed with JOULES_EPERM. With no relay named, or none
 * that can be reached, the answer is JOULES_EPERM again.
 */
int relay_write_control(const struct channel *gpu, joules_control control,
                        const joules_range *value, struct text *why);

#endif
