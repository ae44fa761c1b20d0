#include "base/duration.h"
#include "meter/meter.h"
#include "meter/window.h"

#include <math.h>
#include <stdlib.h>

#define TICK_NS (100 * NS_PER_MS)
/* A window open for this long has its start noted, since the history behind it will be thinned. */
#define OLD_NS NS_PER_S
/* The sweep stays this far behind, so that windows settling out of order reach it in order. */
#define SWEEP_LAG_NS (2 * NS_PER_S)

static void push(struct window_list *list, joules_window *window)
{
    window->next = NULL;
    *(list->last ? &list->last->next : &list->first) = window;
    list->last = window;
}

static void drop_all(joules_window *window)
{
    while (window) {
        joules_window *next = window->next;
        window_unref(window);
        window = next;
    }
}

void ledger_init(struct ledger *ledger)
{
    pthread_mutex_init(&ledger->lock, NULL);
    pthread_mutex_init(&ledger->peaks_lock, NULL);
}

bool ledger_start(joules_meter *meter)
{
    struct ledger *ledger = &meter->ledger;
    ledger->credited_ns = meter->run.start_ns;
    ledger->sample_ns = meter->first_sample_ns;
    meter->credit = WINDOW_BURST;
    sweep_init(&ledger->sweep, meter->run.start_ns);
    return curve_init(&ledger->peaks, meter->run.start_ns, meter->run.history_ns);
}

void ledger_free(joules_meter *meter)
{
    struct ledger *ledger = &meter->ledger;
    drop_all(meter->inbox);
    drop_all(ledger->waiting.first);
    drop_all(ledger->settled.first);
    sweep_free(&ledger->sweep);
    curve_free(&ledger->peaks);
    pthread_mutex_destroy(&ledger->lock);
    pthread_mutex_destroy(&ledger->peaks_lock);
}

static void collect_inbox(joules_meter *meter)
{
    joules_window *oldest = NULL, *next = NULL;
    for (joules_window *window = atomic_exchange(&meter->inbox, NULL); window; window = next) {
        next = window->next;
        window->next = oldest;
        oldest = window;
    }
    for (joules_window *window = oldest; window; window = next) {
        next = window->next;
        push(&meter->ledger.waiting, window);
    }
}

/* Turns a name's tally into one window that spans its members. */
static void collect_tally(joules_meter *meter, struct name *name)
{
    struct tally *tally = &name->tally;
    joules_window *window = tally->count > 0 ? calloc(1, sizeof *window) : NULL;
    if (!window)
        return;
    window->summed = atomic_exchange(&tally->count, 0);
    window->summed_ns = atomic_exchange(&tally->duration_ns, 0);
    int64_t first_ns = atomic_exchange(&tally->first_ns, 0), last_ns = tally->last_ns;
    double units = atomic_exchange(&tally->units, 0);
    window->meter = meter;
    window->name = name;
    window->start_ns =
        max_ns(first_ns ? first_ns : last_ns - window->summed_ns, meter->run.start_ns);
    window->end_ns = max_ns(last_ns, window->start_ns + 1);
    window->units = units > 0 ? units : NAN;
    window->references = 1;
    window->followed = true;
    if (name == &meter->names.step) {
        window->number = tally->last_step;
        window->gap = window->summed + atomic_exchange(&tally->skipped_steps, 0);
    }
    push(&meter->ledger.waiting, window);
}

/* Summed windows get the mean power of the time that they span. */
static void scale_summed(const joules_window *window, joules_result *result)
{
    double part = seconds(window->summed_ns) / result->duration_s;
    result->duration_s *= part;
    result->energy_j *= part;
    result->energy_per_unit_j *= part;
    result->error_j = result->error_j * part + result->energy_j * fmax(0, 1 - part);
}

static bool settle(joules_meter *meter, joules_window *window, int64_t end_ns)
{
    struct ledger *ledger = &meter->ledger;
    joules_result *results = malloc((1 + meter->device_count) * sizeof *results);
    if (!results)
        return false;
    double start_j = window_measure(window, end_ns, results, results + 1);
    if (window->summed) {
        for (size_t i = 0; i <= meter->device_count; i++)
            scale_summed(window, &results[i]);
        ledger->summed_windows += window->summed;
    }
    ledger->steps += window->gap;
    bool whole = !isnan(results->energy_j);
    for (size_t i = 0; i < meter->device_count; i++)
        whole &= results[1 + i].complete || !meter->devices[i].in_total;
    if (window->gap && whole) {
        ledger->complete_steps += window->gap;
        ledger->complete_steps_j += results->energy_j;
    }
    sweep_settled(meter, window, start_j, results);
    window->results = results;
    return true;
}

static void note_start(joules_meter *meter, joules_window *window)
{
    struct mark *marks = malloc((1 + meter->device_count) * sizeof *marks);
    if (!marks)
        return;
    measure_marks(meter, window->start_ns, marks);
    window->start_marks = marks;
    sweep_opened(meter, window, measure_total_j(meter, window->start_ns));
}

static void advance(joules_meter *meter, bool to_the_end)
{
    struct ledger *ledger = &meter->ledger;
    int64_t horizon_ns = meter_horizon_ns(meter), stop_ns = meter->run.stop_ns;
    peak_advance(meter, horizon_ns);
    if (!meter->run.has_windows)
        return;
    collect_inbox(meter);
    for (struct name *name = meter->names.newest; name; name = name->next)
        collect_tally(meter, name);

    joules_window *next = ledger->waiting.first;
    ledger->waiting = (struct window_list){0};
    for (joules_window *window = next; window; window = next) {
        next = window->next;
        int64_t end_ns = WINDOW_OPEN;
        if (stop_ns != NEVER)
            atomic_compare_exchange_strong(&window->end_ns, &end_ns,
                                           max_ns(stop_ns, window->start_ns));
        end_ns = window->end_ns;
        if (end_ns == WINDOW_CANCELLED) {
            sweep_cancelled(meter, window);
            window_unref(window);
        } else if (min_ns(end_ns, stop_ns) <= horizon_ns && settle(meter, window, end_ns)) {
            push(&ledger->settled, window);
        } else {
            if (!window->start_marks && !window->summed &&
                window->start_ns <= horizon_ns - (to_the_end ? 0 : OLD_NS))
                note_start(meter, window);
            push(&ledger->waiting, window);
        }
    }
    sweep_advance(meter, horizon_ns - (to_the_end ? 0 : SWEEP_LAG_NS));
}

void ledger_catch_up(joules_meter *meter)
{
    advance(meter, true);
}

static void renew_credit(joules_meter *meter, int64_t now_ns)
{
    struct ledger *ledger = &meter->ledger;
    int64_t earned = (int64_t)(seconds(now_ns - ledger->credited_ns) * WINDOWS_PER_S);
    ledger->credited_ns = now_ns;
    meter->credit += (int)clamp_ns(earned, 0, WINDOW_BURST - meter->credit);
}

static bool awaits_telemetry(const joules_meter *meter, int64_t now_ns)
{
    for (size_t i = 0; i < meter->device_count && !meter->finished; i++)
        if (watch_is_behind(&meter->watches[i], meter->ledger.sample_ns, now_ns))
            return true;
    return false;
}

int64_t ledger_tick(joules_meter *meter)
{
    struct ledger *ledger = &meter->ledger;
    const struct listener *listener = &meter->listener;
    int64_t now_ns = meter->run.clock->now_ns();
    for (size_t i = 0; i < meter->device_count && !meter->finished; i++)
        if (track_stalled(meter->tracks[i], now_ns))
            track_warn_stalled(meter->tracks[i]);

    pthread_mutex_lock(&ledger->lock);
    advance(meter, meter->finished);
    renew_credit(meter, now_ns);
    joules_window *settled = ledger->settled.first;
    ledger->settled = (struct window_list){0};
    pthread_mutex_unlock(&ledger->lock);

    for (const joules_window *window = settled; window && listener->window; window = window->next)
        listener->window(listener->context, window);
    drop_all(settled);

    if (listener->tick)
        listener->tick(listener->context, now_ns);

    int64_t due_ns = now_ns + (meter->run.has_windows ? TICK_NS : 10 * TICK_NS);
    if (!listener->sample)
        return due_ns;
    int64_t horizon_ns = min_ns(meter_horizon_ns(meter), meter->last_sample_ns);
    for (; ledger->sample_ns <= horizon_ns && !awaits_telemetry(meter, now_ns);
         ledger->sample_ns += meter->interval_ns)
        listener->sample(listener->context, ledger->sample_ns);
    if (ledger->sample_ns > meter->last_sample_ns)
        return due_ns;
    /* With windows the curve may be waiting for a count, and the usual ticks come soon enough. */
    if (meter->run.has_windows && ledger->sample_ns < now_ns)
        return due_ns;
    return min_ns(due_ns, max_ns(ledger->sample_ns, now_ns) + TICK_NS / 3);
}
