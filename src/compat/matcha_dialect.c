#include "compat/matcha_dialect.h"

#include "api/session.h"
#include "base/json.h"

#include <string.h>
#include <strings.h>

/* compat/matcha/_backends.py has the same pairs. */
static const struct backend_pair {
    const char *backend;
    const char *sensor;
} pairs[] = {{"nvml", "nvml"}, {"rocm", "amdgpu"}, {"intel", "intel"}, {"apple", "apple"}, {0}};

const char *matcha_backend_of(const joules_meter *meter)
{
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(meter, i)) && !device->in_total; i++)
        continue;
    for (const struct backend_pair *pair = pairs; device && pair->backend; pair++)
        if (strcmp(pair->sensor, device->sensor) == 0)
            return pair->backend;
    return device ? device->sensor : "";
}

const char *matcha_sensor_of(const char *backend)
{
    for (const struct backend_pair *pair = pairs; pair->backend; pair++)
        if (strcasecmp(pair->backend, backend) == 0)
            return pair->sensor;
    return NULL;
}

static void add_backend(struct text *row, const joules_meter *meter)
{
    json_text(row, "backend", matcha_backend_of(meter));
}

void matcha_shape_record(joules_config *config)
{
    joules_config_set(config, "readings", "off");
    config_set_row_style(config, (struct row_style){.omits_samples = true,
                                                    .session_last = true,
                                                    .add_to_start = add_backend});
}
