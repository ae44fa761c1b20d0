/* An NVIDIA GPU's power limit, clock locks and persistence mode. */
#ifndef JOULES_SENSOR_NVML_CONTROLS_H
#define JOULES_SENSOR_NVML_CONTROLS_H

#include "sensor/sensor.h"

extern const struct controls nv_controls;

#endif
