/* The workload's side of a window. Beginning and ending take no lock and make no system call. */
#include "meter/window.h"

#include "base/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RELAXED memory_order_relaxed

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

int window_begin(joules_meter *meter, const char *text, int64_t number, uint64_t gap,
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
    if (text)
        window->own_name = name == &meter->names.other ? strdup(text) : NULL;
    else
        window->start_delay_s = window->end_delay_s = 0;
    atomic_init(&window->end_ns, WINDOW_OPEN);
    window->previous_ns = atomic_load_explicit(&name->ended_ns, RELAXED);
    window->number = number;
    window->gap = gap;
    atomic_init(&window->units, text ? NAN : meter->step_units * (double)gap);
    atomic_init(&window->unit, meter->unit);
    atomic_init(&window->device, ALL_DEVICES);
    atomic_init(&window->metrics, NULL);
    window->is_late = start_ns != NEVER && !meter->is_replay;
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

/* The count comes last, so that the ledger never takes it without the times. */
static void add_to_sum(const joules_window *window, int64_t end_ns)
{
    struct window_sum *summed = &window->name->summed;
    int64_t first_ns = atomic_load_explicit(&summed->first_ns, RELAXED);
    if (first_ns == 0 || window->start_ns < first_ns)
        atomic_store_explicit(&summed->first_ns, window->start_ns, RELAXED);
    if (end_ns > atomic_load_explicit(&summed->last_ns, RELAXED))
        atomic_store_explicit(&summed->last_ns, end_ns, RELAXED);
    atomic_fetch_add_explicit(&summed->duration_ns, end_ns - window->start_ns, RELAXED);

    double units = atomic_load_explicit(&window->units, RELAXED);
    if (units > 0) {
        double sum = summed->units;
        while (!atomic_compare_exchange_weak(&summed->units, &sum, sum + units))
            ;
        atomic_store_explicit(&summed->unit, atomic_load_explicit(&window->unit, RELAXED), RELAXED);
    }
    short device = (short)(atomic_load_explicit(&window->device, RELAXED) + 1);
    if (device != atomic_load_explicit(&summed->device, RELAXED)) {
        summed->device = device;
        if (summed->count > 0)
            summed->is_incomplete = true;
    }
    if (atomic_load_explicit(&window->is_clipped, RELAXED))
        summed->is_incomplete = true;
    if (window->gap > 0)
        atomic_store_explicit(&summed->last_step, window->number, RELAXED);
    if (window->gap > 1)
        summed->skipped_steps += window->gap - 1;
    atomic_fetch_add_explicit(&summed->count, 1, memory_order_release);
}

void window_end(joules_window *window, int64_t end_ns)
{
    if (!window)
        return;
    joules_meter *meter = window->meter;
    if (end_ns < window->start_ns && window->end_ns == WINDOW_OPEN)
        window->is_clipped = true;
    end_ns = clamp_ns(end_ns, window->start_ns, meter_now_ns(meter));
    int64_t open = WINDOW_OPEN;
    if (!atomic_compare_exchange_strong(&window->end_ns, &open, end_ns))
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
        add_to_sum(window, end_ns);
    }
}

/* In whole microseconds, as the record has them, so that a reanalysis gives the same bounds. */
void window_set_delays(joules_window *step, int64_t start_delay_ns, int64_t end_delay_ns)
{
    step->start_delay_s = (float)(ceil((double)start_delay_ns / 1e3) / 1e6);
    step->end_delay_s = (float)(ceil((double)end_delay_ns / 1e3) / 1e6);
}

struct window_notes *window_notes(joules_window *window)
{
    if (!window->notes)
        window->notes = calloc(1, sizeof(struct window_notes) +
                                      window->meter->device_count * sizeof(struct headway));
    return window->notes;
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
    if (!window->gap)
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
