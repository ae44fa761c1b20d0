/* The public calls on a window. */
#include "meter/window.h"

#include "meter/ledger.h"

#include <stdlib.h>
#include <string.h>

enum { METRIC_LIMIT = 256 };

int joules_window_begin(joules_meter *meter, const char *name, joules_window **window)
{
    return window_begin(meter, name, 0, 0, NEVER, window);
}

int joules_step_begin(joules_meter *meter, int64_t number, joules_window **window)
{
    return window_begin(meter, NULL, number, 1, NEVER, window);
}

int joules_window_begin_at(joules_meter *meter, const char *name, int64_t start_ns,
                           joules_window **window)
{
    return window_begin(meter, name, 0, 0, start_ns, window);
}

int joules_step_begin_at(joules_meter *meter, int64_t number, uint64_t gap, int64_t start_ns,
                         joules_window **window)
{
    return window_begin(meter, NULL, number, gap, start_ns, window);
}

int joules_window_set_units(joules_window *window, double units)
{
    if (!window || window->end_ns != WINDOW_OPEN || !isfinite(units) || units < 0)
        return JOULES_EINVAL;
    atomic_store_explicit(&window->units, units, memory_order_relaxed);
    return 0;
}

int joules_window_set_unit(joules_window *window, const char *name)
{
    if (!window || window->end_ns != WINDOW_OPEN || !name)
        return JOULES_EINVAL;
    unsigned char unit = names_intern_unit(&window->meter->names, name);
    if (unit)
        atomic_store_explicit(&window->unit, unit, memory_order_relaxed);
    return unit ? 0 : JOULES_EINVAL;
}

int joules_window_set_device(joules_window *window, size_t device)
{
    if (!window || window->end_ns != WINDOW_OPEN)
        return JOULES_EINVAL;
    if (device >= window->meter->device_count || !window->meter->devices[device].in_total)
        return JOULES_ENODEV;
    window->device = (short)device;
    return 0;
}

int joules_window_set_metric(joules_window *window, const char *name, double value)
{
    if (!window || window->end_ns != WINDOW_OPEN || !name || strlen(name) > NAME_LENGTH_LIMIT)
        return JOULES_EINVAL;
    struct metric *_Atomic *link = &window->metrics;
    for (int count = 1; *link; link = &(*link)->next, count++) {
        if (strcmp((*link)->name, name) == 0) {
            (*link)->value = value;
            return 0;
        }
        if (count == METRIC_LIMIT)
            return JOULES_EINVAL;
    }
    struct metric *metric = calloc(1, sizeof *metric + strlen(name) + 1);
    if (!metric)
        return JOULES_ENOMEM;
    memcpy(metric->name, name, strlen(name) + 1);
    metric->value = value;
    *link = metric;
    return 0;
}

void joules_window_end(joules_window *window)
{
    window_end(window, NEVER);
}

void joules_window_end_at(joules_window *window, int64_t end_ns)
{
    window_end(window, end_ns);
}

void joules_window_cancel(joules_window *window)
{
    int64_t open = WINDOW_OPEN;
    if (window && atomic_load_explicit(&window->end_ns, memory_order_relaxed) == open)
        atomic_compare_exchange_strong(&window->end_ns, &open, WINDOW_CANCELLED);
}

void joules_window_release(joules_window *window)
{
    joules_window_cancel(window);
    if (window)
        window_unref(window);
}

static int check(const joules_window *window)
{
    if (!window)
        return JOULES_EINVAL;
    if (meter_forked(window->meter))
        return JOULES_EFORKED;
    return window->end_ns == WINDOW_CANCELLED ? JOULES_ECANCELED : 0;
}

int joules_window_peek(joules_window *window, joules_result *total, joules_result *devices)
{
    int error = check(window);
    if (error)
        return error;
    joules_meter *meter = window->meter;
    int64_t end_ns = window->end_ns;
    bool awaits_ledger = !window->results && (end_ns == WINDOW_OPEN || window->followed);
    if (awaits_ledger && end_ns <= meter_horizon_ns(meter))
        ledger_try(meter);
    const joules_result *results = window->results;
    if (results) {
        if (total)
            *total = results[0];
        if (devices)
            memcpy(devices, results + 1, meter->device_count * sizeof *devices);
        return 0;
    }

    meter_hurry(meter);
    window_measure(window, clamp_ns(end_ns, window->start_ns, meter_now_ns(meter)), NULL, total,
                   devices);
    for (size_t i = 0; awaits_ledger && !meter->finished && i <= meter->device_count; i++) {
        joules_result *result = i == 0 ? total : devices ? &devices[i - 1] : NULL;
        if (result)
            result->settled = false;
    }
    return 0;
}

int joules_window_plain(joules_window *window, joules_result *total, joules_result *devices)
{
    int error = check(window);
    if (error || window->end_ns == WINDOW_OPEN)
        return error ? error : JOULES_EOPEN;
    window_measure(window, window->end_ns, NULL, total, devices);
    return 0;
}

int joules_window_wait(joules_window *window, int64_t timeout_ns, joules_result *total,
                       joules_result *devices)
{
    int error = check(window);
    if (error)
        return error;
    if (window->end_ns == WINDOW_OPEN && window->meter->run.stop_ns == NEVER)
        return JOULES_EOPEN;
    error = window->results ? 0 : joules_meter_wait(window->meter, window->end_ns, timeout_ns);
    return error ? error : joules_window_peek(window, total, devices);
}
