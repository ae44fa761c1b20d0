/* The public calls that only look at a meter. */
#include "base/duration.h"
#include "meter/measure.h"
#include "meter/meter.h"
#include "meter/results.h"

#include <math.h>
#include <stdlib.h>

static int check_device(const joules_meter *meter, size_t device)
{
    return meter_forked(meter) ? JOULES_EFORKED : device < meter->device_count ? 0 : JOULES_ENODEV;
}

size_t joules_meter_device_count(const joules_meter *meter)
{
    return meter->device_count;
}

const joules_device *joules_meter_device(const joules_meter *meter, size_t device)
{
    return device < meter->device_count ? &meter->devices[device] : NULL;
}

const char *joules_meter_source(joules_meter *meter, size_t device)
{
    return device < meter->device_count ? meter_source_name(meter, device) : NULL;
}

const joules_notice *joules_meter_notice(joules_meter *meter, size_t index)
{
    return notices_at(&meter->run.notices, index);
}

int joules_meter_telemetry(joules_meter *meter, size_t device, joules_telemetry **telemetry)
{
    *telemetry = NULL;
    int error = check_device(meter, device);
    return error ? error : watch_read(&meter->watches[device], meter_now_ns(meter), telemetry);
}

int joules_meter_interference(joules_meter *meter, size_t device, joules_interference *seen)
{
    int error = check_device(meter, device);
    return error ? error : watch_interference(&meter->watches[device], seen);
}

int joules_meter_wait(joules_meter *meter, int64_t time_ns, int64_t timeout_ns)
{
    return meter_forked(meter) ? JOULES_EFORKED : meter_await(meter, time_ns, timeout_ns);
}

int64_t joules_meter_settled_ns(joules_meter *meter)
{
    return meter_horizon_ns(meter);
}

int64_t joules_meter_reached_ns(joules_meter *meter, size_t device)
{
    return device < meter->device_count ? meter->tracks[device]->reached_ns : INT64_MIN;
}

void joules_meter_keep_fresh(joules_meter *meter)
{
    if (meter_forked(meter))
        return;
    meter->run.hurry_until_ns = NEVER;
    wakeup_signal(&meter->demand);
}

int joules_meter_phases(joules_meter *meter, joules_phase *phases, size_t capacity, size_t *count)
{
    return meter_forked(meter) ? JOULES_EFORKED : meter_phases(meter, phases, capacity, count);
}

int joules_meter_mean(joules_meter *meter, const char *name, joules_mean *mean)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    meter_mean(meter, name, mean);
    return 0;
}

int joules_meter_energy(joules_meter *meter, int64_t start_ns, int64_t end_ns, joules_result *total,
                        joules_result *devices)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    struct span span = {max_ns(start_ns, meter->run.start_ns), min_ns(end_ns, meter_now_ns(meter))};
    span.is_clipped = start_ns < meter->run.start_ns || end_ns > meter->run.stop_ns;
    if (span.end_ns < span.start_ns)
        return JOULES_EINVAL;
    if (meter_horizon_ns(meter) < span.end_ns)
        meter_hurry(meter);
    measure(meter, &span, total, devices);
    return 0;
}

static double mean_power_w(const struct curve *curve, int64_t start_ns, int64_t end_ns)
{
    struct mark start = curve_at(curve, start_ns), end = curve_at(curve, end_ns);
    int64_t measured_ns = end_ns - start_ns - (end.missing_ns - start.missing_ns);
    return measured_ns > 0 ? (end.energy_j - start.energy_j) / seconds(measured_ns) : NAN;
}

int joules_meter_timeline(joules_meter *meter, size_t device, joules_domain domain,
                          int64_t start_ns, int64_t end_ns, joules_power_point **points,
                          size_t *count)
{
    *points = NULL;
    *count = 0;
    int error = check_device(meter, device);
    if (error)
        return error;
    if ((unsigned)domain > JOULES_DOMAIN_MEMORY)
        return JOULES_EINVAL;
    struct track *track = meter->tracks[device];
    const struct curve *curve =
        domain == JOULES_DOMAIN_MEMORY ? &track->memory : analysis_curve(track->analysis);
    int64_t now_ns = meter_now_ns(meter);
    start_ns = clamp_ns(start_ns, meter->run.start_ns, now_ns);
    end_ns = clamp_ns(end_ns, start_ns, now_ns);
    if (domain != JOULES_DOMAIN_MEMORY)
        end_ns = clamp_ns(track->horizon_ns, start_ns, end_ns);

    pthread_mutex_lock(&track->lock);
    error = curve->points ? 0 : JOULES_ENODATA;
    size_t first = curve_find(curve, start_ns + 1), after = curve_find(curve, end_ns + 1);
    if (!error && !(*points = malloc((after - first + 1) * sizeof **points)))
        error = JOULES_ENOMEM;
    for (size_t i = first ? first : 1; !error && i < after; i++) {
        int64_t time_ns = curve->points[i].time_ns, from_ns = curve->points[i - 1].time_ns;
        if (domain == JOULES_DOMAIN_AVERAGE)
            from_ns = clamp_ns(time_ns - NS_PER_S, curve->points[0].time_ns, from_ns);
        (*points)[(*count)++] =
            (joules_power_point){time_ns, mean_power_w(curve, from_ns, time_ns)};
    }
    pthread_mutex_unlock(&track->lock);
    return error;
}
