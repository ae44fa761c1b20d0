#include "monitor/view.h"

#include "base/duration.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void gauge_init(struct gauge *gauge, const joules_device *device)
{
    const joules_result unknown = {NAN, NAN, 0, NAN, NAN, NAN, NAN, .complete = true};
    *gauge = (struct gauge){device, "total", unknown, unknown, .limit_w = NAN};
    if (device)
        snprintf(gauge->label, sizeof gauge->label, "%s%d", joules_kind_name(device->kind),
                 device->index);
}

bool view_init(struct view *view, joules_meter *meter, int64_t window_ns)
{
    joules_summary run;
    joules_meter_summary(meter, &run, NULL);
    *view = (struct view){meter, run.scope, run.total.start_ns, window_ns};
    size_t count = joules_meter_device_count(meter);
    view->gauges = calloc(count + 1, sizeof *view->gauges);
    view->results = calloc(count + 1, sizeof *view->results);
    if (!view->gauges || !view->results)
        return false;
    view->gauge_count = count;
    gauge_init(&view->total, NULL);
    for (size_t i = 0; i < count; i++)
        gauge_init(&view->gauges[i], joules_meter_device(meter, i));
    view_read_telemetry(view);
    return true;
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->gauge_count; i++)
        free(view->gauges[i].telemetry);
    free(view->gauges);
    free(view->results);
}

int64_t view_next_end_ns(const struct view *view)
{
    return after_periods_ns(view->start_ns, view->window_count + 1, view->window_ns);
}

void view_read_telemetry(struct view *view)
{
    view->total.limit_w = view->scope[0] ? 0 : NAN;
    for (size_t i = 0; i < view->gauge_count; i++) {
        struct gauge *gauge = &view->gauges[i];
        free(gauge->telemetry);
        joules_meter_telemetry(view->meter, i, &gauge->telemetry);
        bool current = gauge->telemetry && !isnan(gauge->telemetry->power_limit_w);
        gauge->limit_w = current ? gauge->telemetry->power_limit_w : gauge->device->power_limit_w;
        if (gauge->device->in_total)
            view->total.limit_w += gauge->limit_w;
    }
}

static void take_window(const struct view *view, struct gauge *gauge, joules_result window)
{
    gauge->window = window;
    gauge->history_w[view->window_count % VIEW_HISTORY] = (float)window.avg_power_w;
}

void view_advance(struct view *view)
{
    int64_t end_ns = view_next_end_ns(view);
    joules_result total;
    joules_meter_energy(view->meter, end_ns - view->window_ns, end_ns, &total, view->results);
    total.avg_power_w = NAN;
    for (size_t i = 0; i < view->gauge_count; i++) {
        joules_result window = view->results[i];
        /* Spread over the whole window, the energy of a part would pass for a fall in power. */
        if (!window.complete)
            window.avg_power_w = NAN;
        else if (view->gauges[i].device->in_total)
            total.avg_power_w = fmax(0, total.avg_power_w) + window.avg_power_w;
        take_window(view, &view->gauges[i], window);
    }
    take_window(view, &view->total, total);

    joules_meter_energy(view->meter, view->start_ns, end_ns, &view->total.so_far, view->results);
    for (size_t i = 0; i < view->gauge_count; i++)
        view->gauges[i].so_far = view->results[i];
    view->window_count++;
    view_read_telemetry(view);
}

double view_history_w(const struct view *view, const struct gauge *gauge, size_t age)
{
    if (age >= view->window_count || age >= VIEW_HISTORY)
        return NAN;
    return gauge->history_w[(view->window_count - 1 - age) % VIEW_HISTORY];
}

const char *gauge_state(const struct view *view, const struct gauge *gauge)
{
    const joules_telemetry *telemetry = gauge->telemetry;
    unsigned reasons = telemetry ? telemetry->throttle_reasons & JOULES_THROTTLE_LIMITING : 0;
    if (telemetry && telemetry->lost)
        return "lost";
    if (view->window_count > 0 && isnan(gauge->window.energy_j))
        return "no-data";
    if (reasons & (JOULES_THROTTLE_SOFTWARE_THERMAL | JOULES_THROTTLE_HARDWARE_THERMAL))
        return "thermal";
    if (reasons)
        return reasons == JOULES_THROTTLE_POWER_CAP ? "capped" : "slowed";
    if (!gauge->so_far.complete)
        return "partial";
    return gauge->device && (gauge->device->estimate || gauge->device->modelled) ? "estimate" : "";
}

bool gauge_is_shared(const struct gauge *gauge)
{
    size_t computing = 0;
    for (size_t i = 0; gauge->telemetry && i < gauge->telemetry->process_count; i++)
        computing += !gauge->telemetry->processes[i].graphics;
    return computing > 1 || (gauge->device && gauge->device->shared);
}
