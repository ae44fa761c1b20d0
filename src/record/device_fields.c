#include "record/device_fields.h"

#include "base/duration.h"
#include "base/enum_names.h"
#include "base/json.h"
#include "meter/measure.h"
#include "record/fields.h"

#include <math.h>

void add_powers(struct text *row, const joules_result *result)
{
    json_number(row, "avg_power_w", result->avg_power_w, 1);
    json_number(row, "peak_power_w", result->peak_power_w, 1);
}

void add_gpus(struct text *row, const joules_meter *meter, const joules_result *results)
{
    json_begin_array(row, "gpus");
    for (size_t i = 0; i < meter->device_count; i++) {
        if (!is_measured_gpu(&meter->devices[i]))
            continue;
        json_begin_object(row, NULL);
        json_int(row, "idx", meter->devices[i].index);
        add_joules(row, "energy_j", results[i].energy_j);
        add_powers(row, &results[i]);
        json_end_object(row);
    }
    json_end_array(row);
}

void add_device_energy(struct text *row, const joules_device *device, const joules_result *result)
{
    add_joules(row, "energy_j", device->estimate ? NAN : result->energy_j);
    if (device->estimate)
        add_joules(row, "estimated_energy_j", result->energy_j);
}

const char *energy_source(joules_meter *meter)
{
    for (size_t i = 0; i < meter->device_count; i++)
        if (meter->devices[i].in_total && meter->tracks[i]->source != SOURCE_COUNTER)
            return "polled";
    return meter->scope.names[0] ? "counter" : "polled";
}

void add_identity(struct text *row, joules_meter *meter, size_t index)
{
    add_device(row, &meter->devices[index], meter_source_name(meter, index));
}

void add_hardware(struct text *row, joules_meter *meter)
{
    const char *driver_version = "";
    for (size_t i = 0; i < meter->device_count && !*driver_version; i++)
        driver_version = meter->devices[i].driver_version;
    json_text(row, "driver_version", driver_version);
    json_int(row, "interval_ms", meter->interval_ns / NS_PER_MS);
    json_text(row, "energy_source", energy_source(meter));
    json_begin_array(row, "gpus");
    for (const joules_device *gpu = meter->devices; gpu < meter->devices + meter->device_count;
         gpu++)
        if (is_measured_gpu(gpu)) {
            json_begin_object(row, NULL);
            json_int(row, "idx", gpu->index);
            json_text(row, "uuid", gpu->id);
            json_text(row, "name", gpu->name);
            json_end_object(row);
        }
    json_end_array(row);
}

static void add_histogram(struct text *row, const struct histogram *histogram)
{
    if (!(histogram->time_s > 0))
        return;
    json_begin_object(row, "power_histogram");
    json_number(row, "blur_s", histogram->blur_s, 3);
    json_begin_array(row, "bins");
    for (size_t i = 0; i < HISTOGRAM_BINS; i++) {
        const struct power_bin *bin = &histogram->bins[i];
        if (bin->time_s < 0.0005)
            continue;
        json_begin_array(row, NULL);
        json_number(row, NULL, bin->power_w, 1);
        json_number(row, NULL, bin->time_s, 3);
        json_number(row, NULL, bin->steady_s, 3);
        json_end_array(row);
    }
    json_end_array(row);
    json_end_object(row);
}

void add_final_device(struct text *row, joules_meter *meter, size_t index,
                      const joules_result *result)
{
    struct track *track = meter->tracks[index];
    pthread_mutex_lock(&track->lock);
    struct counter_comparison comparison = analysis_status(track->analysis)->comparison;
    struct histogram histogram = *analysis_histogram(track->analysis);
    pthread_mutex_unlock(&track->lock);

    json_begin_object(row, NULL);
    add_identity(row, meter, index);
    add_device_energy(row, &meter->devices[index], result);
    add_joules(row, "error_j", result->error_j);
    add_powers(row, result);
    json_bool(row, "complete", result->complete);
    joules_interference seen;
    if (watch_interference(&meter->watches[index], &seen) == 0) {
        add_throttle_reasons(row, seen.throttle_reasons);
        json_number(row, "other_pid", seen.other_pid ? (double)seen.other_pid : NAN, 0);
    }
    if (comparison.made) {
        add_joules(row, "counter_energy_j", comparison.counter_j);
        add_joules(row, "counter_checked_j", comparison.readings_j);
        json_bool(row, "counter_agrees", !comparison.disagrees);
    }
    add_histogram(row, &histogram);
    json_end_object(row);
}
