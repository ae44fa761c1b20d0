#include "record/matcha_backend.h"

#include <string.h>
#include <strings.h>

/* compat/matcha/_backends.py has the same pairs. */
static const struct pair {
    const char *backend;
    const char *sensor;
} pairs[] = {{"nvml", "nvml"}, {"rocm", "amdgpu"}, {"intel", "intel"}, {"apple", "apple"}, {0}};

const char *matcha_backend_of(const joules_meter *meter)
{
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(meter, i)) && !device->in_total; i++)
        continue;
    for (const struct pair *pair = pairs; device && pair->backend; pair++)
        if (strcmp(pair->sensor, device->sensor) == 0)
            return pair->backend;
    return device ? device->sensor : "";
}

const char *matcha_sensor_of(const char *backend)
{
    for (const struct pair *pair = pairs; pair->backend; pair++)
        if (strcasecmp(pair->backend, backend) == 0)
            return pair->sensor;
    return NULL;
}
