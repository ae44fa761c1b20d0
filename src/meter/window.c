/* The workload's side of a window. Beginning and ending take no lock and make no system call. */
#include "meter/window.h"

#include "base/duration.h"
#include "meter/meter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RELAXED memory_order_relaxed
#define NOW INT64_MAX

enum { METRIC_LIMIT = 256 };

static void raise_flag(atomic_bool *flag)
{
    if (!atomic_load_explicit(flag, RELAXED))
        *flag = true;
}

/* Threads that race here share one credit, which is cheaper than a locked instruction each. */
static bool take_credit(atomic_int *credits, int least)
{
    int credit = atomic_load_explicit(credits, RELAXED);
    if (credit > least)
        atomic_store_explicit(credits, credit - 1, RELAXED);
    return credit > least;
}

static void hand_over(joules_meter *meter, joules_window *window)
{
    window->next = atomic_load_explicit(&meter->inbox, RELAXED);
    while (!atomic_compare_exchange_weak(&meter->inbox, &window->next, window))
        ;
}

/* A step has a gap and no text. */
static int begin(joules_meter *meter, const char *text, int64_t number, uint64_t gap,
                 int64_t start_ns, joules_window **out)
{
    *out = NULL;
    if (!meter || (!text && gap == 0))
        return JOULES_EINVAL;
    struct run *run = &meter->run;
    if (atomic_load_explicit(&run->stop_ns, RELAXED) != NEVER)
        return JOULES_ESTOPPED;
    struct name *name = text ? names_intern(&meter->names, text) : &meter->names.step;
    if (!name)
        return JOULES_EINVAL;
    joules_window *window = malloc(sizeof *window);
    if (!window)
        return JOULES_ENOMEM;

    /* One by one, because GCC clears a struct of this size with a slow string instruction. */
    window->meter = meter;
    window->name = name;
    window->own_name = name == &meter->names.other ? strdup(text) : NULL;
    atomic_init(&window->end_ns, WINDOW_OPEN);
    window->previous_ns = atomic_load_explicit(&name->ended_ns, RELAXED);
    window->number = number;
    window->gap = gap;
    atomic_init(&window->units, text ? NAN : meter->step_units * (double)gap);
    atomic_init(&window->unit, meter->unit);
    atomic_init(&window->device, ALL_DEVICES);
    atomic_init(&window->metrics, NULL);
    window->is_late = start_ns != NOW && !meter->is_replay;
    window->stage = STAGE_NEW;
    window->is_incomplete = false;
    window->summed = 0;
    atomic_init(&window->notes, NULL);
    atomic_init(&window->results, NULL);
    raise_flag(&run->has_windows);
    if (text)
        raise_flag(&run->has_phases);
    int64_t now_ns = run->clock->now_ns();
    window->start_ns = clamp_ns(start_ns, run->start_ns, now_ns);
    atomic_init(&window->is_clipped, start_ns < run->start_ns);
    bool is_backlog = window->is_late && now_ns - window->start_ns > WINDOW_BACKLOG_NS;
    window->followed =
        !meter_forked(meter) && take_credit(is_backlog ? &meter->late_credit : &meter->credit, 0);
    atomic_init(&window->references, 1 + window->followed);
    if (window->followed)
        hand_over(meter, window);
    *out = window;
    return 0;
}

int joules_window_begin(joules_meter *meter, const char *name, joules_window **window)
{
    return begin(meter, name, 0, 0, NOW, window);
}

int joules_step_begin(joules_meter *meter, int64_t number, joules_window **window)
{
    return begin(meter, NULL, number, 1, NOW, window);
}

int joules_window_begin_at(joules_meter *meter, const char *name, int64_t start_ns,
                           joules_window **window)
{
    return begin(meter, name, 0, 0, start_ns, window);
}

int joules_step_begin_at(joules_meter *meter, int64_t number, uint64_t gap, int64_t start_ns,
                         joules_window **window)
{
    return begin(meter, NULL, number, gap, start_ns, window);
}

int joules_window_set_units(joules_window *window, double units)
{
    if (!window || window->end_ns != WINDOW_OPEN || !isfinite(units) || units < 0)
        return JOULES_EINVAL;
    atomic_store_explicit(&window->units, units, RELAXED);
    return 0;
}

int joules_window_set_unit(joules_window *window, const char *name)
{
    if (!window || window->end_ns != WINDOW_OPEN || !name)
        return JOULES_EINVAL;
    unsigned char unit = names_intern_unit(&window->meter->names, name);
    if (unit)
        atomic_store_explicit(&window->unit, unit, RELAXED);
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

/* The count comes last, so that the ledger never takes it without the times. */
static void add_to_tally(const joules_window *window, int64_t end_ns)
{
    struct tally *tally = &window->name->tally;
    int64_t first_ns = atomic_load_explicit(&tally->first_ns, RELAXED);
    if (first_ns == 0 || window->start_ns < first_ns)
        atomic_store_explicit(&tally->first_ns, window->start_ns, RELAXED);
    if (end_ns > atomic_load_explicit(&tally->last_ns, RELAXED))
        atomic_store_explicit(&tally->last_ns, end_ns, RELAXED);
    atomic_fetch_add_explicit(&tally->duration_ns, end_ns - window->start_ns, RELAXED);

    double units = atomic_load_explicit(&window->units, RELAXED);
    if (units > 0) {
        double sum = tally->units;
        while (!atomic_compare_exchange_weak(&tally->units, &sum, sum + units))
            ;
        atomic_store_explicit(&tally->unit, atomic_load_explicit(&window->unit, RELAXED), RELAXED);
    }
    short device = (short)(atomic_load_explicit(&window->device, RELAXED) + 1);
    if (device != atomic_load_explicit(&tally->device, RELAXED)) {
        tally->device = device;
        if (tally->count > 0)
            tally->is_incomplete = true;
    }
    if (atomic_load_explicit(&window->is_clipped, RELAXED))
        tally->is_incomplete = true;
    if (window->gap > 0)
        atomic_store_explicit(&tally->last_step, window->number, RELAXED);
    if (window->gap > 1)
        tally->skipped_steps += window->gap - 1;
    atomic_fetch_add_explicit(&tally->count, 1, memory_order_release);
}

static bool close_at(joules_window *window, int64_t end_ns)
{
    int64_t open = WINDOW_OPEN;
    return atomic_compare_exchange_strong(&window->end_ns, &open, end_ns);
}

void joules_window_end_at(joules_window *window, int64_t end_ns)
{
    if (!window)
        return;
    joules_meter *meter = window->meter;
    if (end_ns < window->start_ns && window->end_ns == WINDOW_OPEN)
        window->is_clipped = true;
    end_ns = clamp_ns(end_ns, window->start_ns, meter_now_ns(meter));
    if (!close_at(window, end_ns))
        return;
    atomic_store_explicit(&window->name->ended_ns, end_ns, RELAXED);
    if (window->followed || meter_forked(meter))
        return;
    if (end_ns - window->start_ns >= WINDOW_WORTH_FOLLOWING_NS &&
        take_credit(&meter->credit, -WINDOW_OVERDRAFT)) {
        window->followed = true;
        window->references++;
        hand_over(meter, window);
    } else {
        add_to_tally(window, end_ns);
    }
}

void joules_window_end(joules_window *window)
{
    joules_window_end_at(window, NOW);
}

void joules_window_cancel(joules_window *window)
{
    if (window && atomic_load_explicit(&window->end_ns, RELAXED) == WINDOW_OPEN)
        close_at(window, WINDOW_CANCELLED);
}

void joules_window_release(joules_window *window)
{
    joules_window_cancel(window);
    if (window)
        window_unref(window);
}

void window_unref(joules_window *window)
{
    if (window->references > 1 && atomic_fetch_sub(&window->references, 1) > 1)
        return;
    for (struct metric *metric = window->metrics, *next = NULL; metric; metric = next) {
        next = metric->next;
        free(metric);
    }
    if (window->followed) {
        if (window->notes)
            free(window->notes->marks);
        free(window->notes);
        free(window->results);
    }
    free(window->own_name);
    free(window);
}

void window_measure(joules_window *window, int64_t end_ns, const struct sharpened *sharpened,
                    joules_result *total, joules_result *devices)
{
    const struct window_notes *notes = window->notes;
    struct span span = {window->start_ns,
                        end_ns,
                        notes ? notes->marks : NULL,
                        window->summed ? 0 : window->previous_ns,
                        .only = window->device + 1,
                        .sharpened = sharpened,
                        .is_clipped = window->is_clipped};
    measure(window->meter, &span, total, devices);
    double units = window->units;
    for (size_t i = 0; i <= window->meter->device_count; i++) {
        joules_result *result = i == 0 ? total : devices ? &devices[i - 1] : NULL;
        if (result) {
            result->units = units;
            result->energy_per_unit_j = units > 0 ? result->energy_j / units : NAN;
        }
    }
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
