/*
 * The ledger follows each window from its hand-over until it has settled. A window comes through a
 * lock-free inbox, and waits until every curve has passed its end (the horizon). settle.c then
 * gives it its figures, and the next tick hands it to the listener.
 *
 * Following a window costs memory and time, so the workload's threads spend a credit on each, which
 * the ticks renew. Without credit, they add short windows to a sum for their name instead, and the
 * ledger turns each sum into one window.
 */
#include "meter/ledger.h"

#include "base/duration.h"
#include "meter/attribution.h"
#include "meter/peak.h"
#include "meter/refit.h"
#include "meter/requests.h"
#include "meter/settle.h"
#include "meter/window.h"

#include <math.h>
#include <stdlib.h>

#define TICK_NS (100 * NS_PER_MS)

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
    pthread_mutex_init(&ledger->figures_lock, NULL);
    pthread_mutex_init(&ledger->peaks_lock, NULL);
}

bool ledger_start(joules_meter *meter)
{
    struct ledger *ledger = &meter->ledger;
    ledger->credited_ns = meter->run.start_ns;
    ledger->sample_ns = meter->first_sample_ns;
    meter->credit = WINDOW_BURST;
    meter->late_credit = LATE_WINDOW_BURST;
    return attribution_start(meter) &&
           curve_init(&ledger->peaks, meter->run.start_ns, meter->run.history_ns);
}

void ledger_free(joules_meter *meter)
{
    struct ledger *ledger = &meter->ledger;
    drop_all(meter->inbox);
    drop_all(ledger->waiting.first);
    drop_all(ledger->settled.first);
    attribution_free(meter);
    curve_free(&ledger->peaks);
    pthread_mutex_destroy(&ledger->lock);
    pthread_mutex_destroy(&ledger->figures_lock);
    pthread_mutex_destroy(&ledger->peaks_lock);
}

static void collect_inbox(joules_meter *meter, int64_t horizon_ns)
{
    joules_window *oldest = NULL, *next = NULL;
    for (joules_window *window = atomic_exchange(&meter->inbox, NULL); window; window = next) {
        next = window->next;
        window->next = oldest;
        oldest = window;
    }
    int64_t known_ns =
        max_ns(horizon_ns - meter->run.history_ns, meter->ledger.attribution.sealed_ns);
    for (joules_window *window = oldest; window; window = next) {
        next = window->next;
        window->is_incomplete = window->start_ns < known_ns;
        push(&meter->ledger.waiting, window);
    }
}

/* Turns a name's summed windows into one window that spans its members. */
static void collect_summed(joules_meter *meter, struct name *name)
{
    struct window_sum *summed = &name->summed;
    joules_window *window = summed->count > 0 ? calloc(1, sizeof *window) : NULL;
    if (!window)
        return;
    window->summed = (uint32_t)atomic_exchange(&summed->count, 0);
    window->summed_ns = atomic_exchange(&summed->duration_ns, 0);
    int64_t first_ns = atomic_exchange(&summed->first_ns, 0), last_ns = summed->last_ns;
    double units = atomic_exchange(&summed->units, 0);
    window->meter = meter;
    window->name = name;
    window->start_ns =
        max_ns(first_ns ? first_ns : last_ns - window->summed_ns, meter->run.start_ns);
    window->end_ns = max_ns(last_ns, window->start_ns + 1);
    window->units = units > 0 ? units : NAN;
    window->unit = summed->unit;
    window->device = (short)(summed->device - 1);
    window->is_incomplete = atomic_exchange(&summed->is_incomplete, false);
    window->references = 1;
    window->followed = true;
    cover_add(&meter->ledger.attribution.blind,
              (struct time_range){window->start_ns, window->end_ns});
    if (name == &meter->names.step) {
        window->number = summed->last_step;
        window->gap = window->summed + atomic_exchange(&summed->skipped_steps, 0);
    }
    push(&meter->ledger.waiting, window);
}

static void end_with_the_run(joules_meter *meter, int64_t stop_ns)
{
    for (joules_window *window = meter->ledger.waiting.first; window; window = window->next) {
        int64_t open = WINDOW_OPEN;
        atomic_compare_exchange_strong(&window->end_ns, &open, max_ns(stop_ns, window->start_ns));
    }
}

static void sort_out(struct ledger *ledger)
{
    joules_window *next = ledger->waiting.first;
    ledger->waiting = (struct window_list){0};
    for (joules_window *window = next; window; window = next) {
        next = window->next;
        if (window->end_ns != WINDOW_CANCELLED) {
            push(window->stage == STAGE_SETTLED ? &ledger->settled : &ledger->waiting, window);
            continue;
        }
        /*
         * Sealed time that the cancelled window covered may also have been another's of its name,
         * which then lacks that time.
         */
        for (joules_window *other = next; window->notes && other; other = other->next)
            if (window->notes->sealed_ns > 0 && other->name == window->name && other->notes)
                other->is_incomplete |= other->notes->marks != NULL;
        window_unref(window);
    }
}

static bool advance(joules_meter *meter, bool may_fit)
{
    struct ledger *ledger = &meter->ledger;
    bool finished = meter->finished;
    int64_t horizon_ns = meter_horizon_ns(meter), stop_ns = meter->run.stop_ns;
    peak_advance(meter, horizon_ns);
    collect_inbox(meter, horizon_ns);
    for (struct name *name = meter->names.newest; name; name = name->next)
        collect_summed(meter, name);
    if (stop_ns != NEVER)
        end_with_the_run(meter, stop_ns);
    bool done = settle_until(meter, horizon_ns, may_fit);
    sort_out(ledger);
    if (may_fit)
        seal(meter, horizon_ns);
    if (may_fit && finished && !ledger->is_final)
        refit(meter, stop_ns);
    ledger->is_final |= may_fit && finished;
    return done;
}

bool ledger_try(joules_meter *meter)
{
    if (pthread_mutex_trylock(&meter->ledger.lock) != 0)
        return false;
    bool done = advance(meter, meter->finished || !meter->sampler);
    pthread_mutex_unlock(&meter->ledger.lock);
    return done;
}

static void renew_credit(joules_meter *meter, int64_t now_ns)
{
    struct ledger *ledger = &meter->ledger;
    int64_t earned = (int64_t)(seconds(now_ns - ledger->credited_ns) * WINDOWS_PER_S);
    ledger->credited_ns = now_ns;
    meter->late_credit = LATE_WINDOW_BURST;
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
    pthread_mutex_lock(&ledger->lock);
    advance(meter, true);
    renew_credit(meter, now_ns);
    joules_window *settled = ledger->settled.first;
    ledger->settled = (struct window_list){0};
    pthread_mutex_unlock(&ledger->lock);

    for (const joules_window *window = settled; window && listener->window; window = window->next)
        listener->window(listener->context, window);
    drop_all(settled);
    requests_tick(meter);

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
    /* With windows, the curve may be waiting for a count, and the usual ticks come soon enough. */
    if (meter->run.has_windows && ledger->sample_ns < now_ns)
        return due_ns;
    return min_ns(due_ns, max_ns(ledger->sample_ns, now_ns) + TICK_NS / 3);
}
