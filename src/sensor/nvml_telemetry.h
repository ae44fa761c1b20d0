/* NVIDIA GPUs' state other than power: the back end's read_telemetry() and read_processes(). */
#ifndef JOULES_SENSOR_NVML_TELEMETRY_H
#define JOULES_SENSOR_NVML_TELEMETRY_H

#include "sensor/sensor.h"

void nv_read_telemetry(void *state, size_t handle, unsigned groups, joules_telemetry *telemetry);
bool nv_read_processes(void *state, size_t handle, bool graphics, struct process_list *list);

#endif
