#include "net/metrics_hardware.h"

#include "record/identity.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

void hardware_describe(struct text *resource, joules_meter *meter,
                       const struct metrics_settings *settings)
{
    struct identity identity = identity_find();
    struct text instance = {0};
    text_add(&instance, identity.host);
    /* A job's ranks share their run id, and may share a host. */
    if (settings->of_job)
        text_printf(&instance, ":%d", (int)getpid());
    otlp_describe(resource, "service.name", "joules");
    otlp_describe(resource, "service.version", joules_version());
    otlp_describe(resource, "service.instance.id", text_string(&instance));
    otlp_describe(resource, "host.name", identity.host);
    text_free(&instance);
    describe_run(resource, "joules", meter, settings);
}

/* Other platforms, such as RAPL's psys or a Grace module, leave out a part of the machine. */
static bool is_host(const joules_device *device)
{
    return device->kind == JOULES_KIND_PLATFORM && strcmp(device->sensor, "cray") == 0;
}

/* These names have no way to mark an estimate, or a figure that overlaps another. */
static bool belongs(const struct device_figures *figures, bool of_host)
{
    const joules_device *device = figures->device;
    return is_host(device) == of_host && (of_host || !figures->overlaps) && !device->estimate &&
           !device->modelled;
}

void hardware_write(struct otlp_message *message, const struct page_figures *figures)
{
    static const struct hardware_metric {
        const char *name, *description;
        bool is_energy, of_host;
    } metrics[] = {
        {"hw.energy", "Energy measured. No two devices overlap.", true, false},
        {"hw.power", "Mean power over the latest second.", false, false},
        {"hw.host.energy", "Energy of the whole machine.", true, true},
        {"hw.host.power", "Its mean power over the latest second.", false, true},
        {0},
    };
    for (const struct hardware_metric *metric = metrics; metric->name; metric++)
        for (size_t i = 0, written = 0; i < figures->device_count; i++) {
            const struct device_figures *each = &figures->devices[i];
            joules_kind kind = each->device->kind;
            double value = metric->is_energy ? each->energy_j : each->power_w;
            if (!belongs(each, metric->of_host) || !isfinite(value))
                continue;
            if (written++ == 0)
                otlp_metric(message, metric->is_energy ? OTLP_COUNTER : OTLP_GAUGE, metric->name,
                            metric->is_energy ? "J" : "W", metric->description);
            otlp_point(message, value);
            otlp_attribute(message, "hw.id", each->device->id);
            otlp_attribute(message, "hw.name", each->device->name);
            if (!metric->of_host)
                otlp_attribute(message, "hw.type",
                               kind == JOULES_KIND_DRAM ? "memory" : joules_kind_name(kind));
        }
}
