/* Our names. A sum over any one family counts each joule once. */
#include "net/metrics_joules.h"

#include "net/metrics_hardware.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum standing { COUNTED, OVERLAPPING, ESTIMATED, STANDING_COUNT };

static enum standing standing_of(const struct device_figures *figures)
{
    if (figures->device->estimate)
        return ESTIMATED;
    return figures->overlaps ? OVERLAPPING : figures->device->modelled ? ESTIMATED : COUNTED;
}

/* `more` has up to four labels. */
static void expose_device(struct exposition *page, const struct device_figures *figures,
                          double value, const struct label *more)
{
    const joules_device *device = figures->device;
    char index[16];
    snprintf(index, sizeof index, "%d", device->index);
    struct label labels[8] = {
        {"kind", joules_kind_name(device->kind)}, {"index", index}, {"id", device->id}};
    for (size_t i = 0; more && more[i].name; i++)
        labels[3 + i] = more[i];
    expose(page, value, labels);
}

static const struct device_figures *end_of(const struct page_figures *figures)
{
    return figures->devices + figures->device_count;
}

static void write_energy(struct exposition *page, const struct page_figures *figures)
{
    static const struct {
        const char *energy, *energy_help, *power, *power_help;
    } names[] = {
        [COUNTED] = {"energy_joules_total", "Energy measured. No two devices overlap.",
                     "power_watts", "Mean power over the latest second."},
        [OVERLAPPING] = {"overlapping_energy_joules_total",
                         "Energy of a part or a whole of other devices. Never add it to theirs.",
                         "overlapping_power_watts", "Mean power of such a device."},
        [ESTIMATED] = {"estimated_energy_joules_total",
                       "A driver's guess at the energy of a device that has no sensor.",
                       "estimated_power_watts", "A driver's guess at its power."},
    };
    for (enum standing standing = COUNTED; standing < STANDING_COUNT; standing++) {
        expose_family(page, names[standing].energy, names[standing].energy_help);
        for (const struct device_figures *each = figures->devices; each < end_of(figures); each++)
            if (standing_of(each) == standing)
                expose_device(page, each, each->energy_j, NULL);
        expose_family(page, names[standing].power, names[standing].power_help);
        for (const struct device_figures *each = figures->devices; each < end_of(figures); each++)
            if (standing_of(each) == standing)
                expose_device(page, each, each->power_w, NULL);
    }
}

static void write_states(struct exposition *page, const struct page_figures *figures)
{
#define AT(member) offsetof(joules_telemetry, member)
    static const struct {
        const char *name, *help;
        size_t offset;
        double scale;
    } gauges[] = {
        {"power_limit_watts", "The power limit in force.", AT(power_limit_w), 1},
        {"utilization_ratio", "Share of time with work running.", AT(utilization_pct), 0.01},
        {"memory_utilization_ratio", "Share of time with memory being read or written.",
         AT(memory_utilization_pct), 0.01},
        {"memory_used_bytes", "Memory in use.", AT(memory_used_bytes), 1},
        {"memory_size_bytes", "Memory in all.", AT(memory_total_bytes), 1},
        {"temperature_celsius", "Temperature of the chip.", AT(temperature_c), 1},
        {"graphics_clock_hertz", "The processors' clock.", AT(graphics_clock_mhz), 1e6},
        {"memory_clock_hertz", "The memory's clock.", AT(memory_clock_mhz), 1e6},
    };
#undef AT
    for (size_t i = 0; i < sizeof gauges / sizeof *gauges; i++) {
        expose_family(page, gauges[i].name, gauges[i].help);
        for (const struct device_figures *each = figures->devices; each < end_of(figures); each++) {
            double value = 0;
            memcpy(&value, (const char *)&each->state + gauges[i].offset, sizeof value);
            expose_device(page, each, value * gauges[i].scale, NULL);
        }
    }
    expose_family(page, "throttled",
                  "1 while power or heat holds the device back for this reason.");
    for (const struct device_figures *each = figures->devices; each < end_of(figures); each++)
        for (unsigned reason = 1; joules_throttle_name(reason); reason <<= 1)
            if (each->state.has_throttle_reasons && reason & JOULES_THROTTLE_LIMITING)
                expose_device(page, each, (each->state.throttle_reasons & reason) != 0,
                              (struct label[]){{"reason", joules_throttle_name(reason)}, {0}});
}

static void write_steps(struct exposition *page, const struct page_figures *figures)
{
    const struct step_progress *progress = &figures->progress;
    expose_single(page, "steps_total", "Steps measured.", (double)figures->run.steps);
    expose_single(page, "steps_energy_joules_total", "Energy of those steps.",
                  figures->run.step_energy_j);
    expose_single(page, "steps_energy_error_joules", "A 95% bound on that counter's error.",
                  figures->steps.sum_error_j);
    expose_family(page, "steps_inseparable",
                  "1 while the readings cannot tell the steps from the time around them.");
    if (figures->steps.cause)
        expose(page, 1, (struct label[]){{"reason", figures->steps.cause}, {0}});
    if (progress->gap > 0) {
        const joules_result *step = &progress->step;
        double gap = (double)progress->gap, whole = step->complete ? 1 : NAN;
        expose_single(page, "step_number", "The latest step measured.", (double)progress->number);
        expose_single(page, "step_duration_seconds", "Its duration.", step->duration_s / gap);
        expose_single(page, "step_energy_joules", "Its energy.", whole * step->energy_j / gap);
        expose_single(page, "step_energy_error_joules", "A 95% bound on that energy's error.",
                      whole * step->error_j / gap);
        expose_single(page, "step_power_watts", "Its mean power.", whole * step->avg_power_w);
        expose_single(page, "step_peak_power_watts", "Its peak power.", whole * step->peak_power_w);
        expose_family(page, "step_device_energy_joules", "Each device's part of its energy.");
        for (const struct device_figures *each = figures->devices; each < end_of(figures); each++)
            if (each->device->in_total && each->step.complete)
                expose_device(page, each, each->step.energy_j / gap, NULL);
    }
    expose_family(page, "training_metric", "The latest value of a figure on the steps' lines.");
    for (size_t i = 0; i < progress->training_count; i++)
        expose(page, progress->training[i].value,
               (struct label[]){{"metric", progress->training[i].name}, {0}});
}

static void write_page(struct exposition *page, const struct page_figures *figures)
{
    expose_family(page, "build_info", "Always 1.");
    expose(page, 1, (struct label[]){{"version", joules_version()}, {0}});
    expose_single(page, "running", "0 in the text file that a finished run leaves.",
                  figures->running);
    expose_single(page, "duration_seconds", "Time since measuring began.",
                  figures->run.total.duration_s);
    expose_family(page, "device_info", "Always 1.");
    for (const struct device_figures *each = figures->devices; each < end_of(figures); each++)
        expose_device(page, each, 1,
                      (struct label[]){{"device_name", each->device->name},
                                       {"sensor", each->device->sensor},
                                       {"source", each->source},
                                       {"driver_version", each->device->driver_version},
                                       {0}});
    expose_family(page, "sensor_up", "1 if the device was measured throughout the latest second.");
    for (const struct device_figures *each = figures->devices; each < end_of(figures); each++)
        expose_device(page, each, figures->running ? (double)each->up : NAN, NULL);
    write_energy(page, figures);
    write_states(page, figures);
    if (figures->has_steps)
        write_steps(page, figures);
    request_counts_write(page, &figures->requests);
}

const struct dialect own_dialect = {
    .prefix = "joules_",
    .own_labels = (const char *const[]){"kind", "index", "id", "device_name", "sensor", "source",
                                        "driver_version", "version", "reason", "metric", "le",
                                        "quantile", NULL},
    .write = write_page,
    .scope = "joules",
    .describe = hardware_describe,
    .write_more = hardware_write,
};
