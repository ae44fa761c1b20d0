/*
 * The starts and ends of the waiting windows are visited in order of time. The attribution moves
 * along with them, and a window's figure is the plain curve's plus what the attribution changed
 * between its two edges. A new fit is made at a window's end whenever one is due, so the figures
 * depend only on the windows' times, and not on when anyone asks.
 */
#include "meter/settle.h"

#include "base/array.h"
#include "base/duration.h"
#include "meter/account.h"
#include "meter/attribution.h"
#include "meter/refit.h"
#include "meter/window.h"

#include <stdlib.h>

struct window_edge {
    int64_t time_ns;
    bool is_end;
    size_t order; /* Of arrival. */
    joules_window *window;
};

struct edges {
    struct window_edge *items;
    size_t count, capacity;
};

static int by_time(const void *left, const void *right)
{
    const struct window_edge *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    if (a->is_end != b->is_end)
        return a->is_end - b->is_end;
    /* Of windows that end together, the inner one is first. */
    if (a->window->start_ns != b->window->start_ns)
        return a->window->start_ns > b->window->start_ns ? -1 : 1;
    return a->order > b->order ? -1 : 1;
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

/* Returns the shift of the window's total. */
static double find_shifts(joules_meter *meter, const joules_window *window,
                          const struct headway *ends, struct sharpened *sharpened)
{
    double shift_j = 0;
    for (size_t i = 0; i < meter->device_count; i++) {
        const struct headway *start =
            window->notes ? &window->notes->starts[i] : &(struct headway){0};
        sharpened[i] =
            (struct sharpened){ends[i].shift_j - start->shift_j,
                               sharpened_error_j(&meter->ledger.attribution.models[i],
                                                 window->name->account->number, start, &ends[i]),
                               ends[i].explained_j2 - start->explained_j2};
        if (window->device == ALL_DEVICES || (size_t)window->device == i)
            shift_j += sharpened[i].shift_j;
    }
    return shift_j;
}

/* A late start loses energy and a late end gains it, so each bound takes the larger of the two. */
static struct late_edges widen_for_delays(joules_meter *meter, const joules_window *step,
                                          joules_result *results)
{
    for (size_t i = 0; i < meter->device_count; i++)
        results[1 + i].error_j +=
            fmax(measure_late_j(meter, i, step->start_ns, step->start_delay_s),
                 measure_late_j(meter, i, step->end_ns, step->end_delay_s));
    struct late_edges total = {measure_total_late_j(meter, step->start_ns, step->start_delay_s),
                               measure_total_late_j(meter, step->end_ns, step->end_delay_s)};
    results->error_j += late_error_j(total);
    return total;
}

static void settle(joules_meter *meter, joules_window *window, const struct headway *ends)
{
    struct attribution *attribution = &meter->ledger.attribution;
    size_t count = meter->device_count;
    bool sharpens = attribution->has_sharpened && !window->summed;
    joules_result *results = malloc((1 + count) * sizeof *results);
    struct sharpened *sharpened = sharpens ? calloc(count, sizeof *sharpened) : NULL;
    if (results) {
        double shift_j = sharpened ? find_shifts(meter, window, ends, sharpened) : 0;
        window_measure(window, window->end_ns, sharpened, results, results + 1);
        for (size_t i = 0; i <= count; i++) {
            results[i].settled = true;
            results[i].complete &= !window->is_incomplete;
            if (window->summed)
                scale_summed(window, &results[i]);
        }
        struct late_edges late =
            window->gap ? widen_for_delays(meter, window, results) : (struct late_edges){0};
        window->stage = STAGE_SETTLED;
        attribution->count++;
        pthread_mutex_lock(&meter->ledger.figures_lock);
        window->results = results;
        account_add(meter, window, shift_j, late);
        pthread_mutex_unlock(&meter->ledger.figures_lock);
    }
    free(sharpened);
}

static void note_start(joules_meter *meter, joules_window *window, const struct headway *headway)
{
    struct window_notes *notes =
        meter->ledger.attribution.has_sharpened ? window_notes(window) : NULL;
    for (size_t i = 0; notes && i < meter->device_count; i++)
        notes->starts[i] = headway[i];
    if (window->stage == STAGE_NEW)
        window->stage = STAGE_STARTED;
}

/* False if it stopped short of a fit. */
static bool visit(joules_meter *meter, struct edges *edges, struct headway *headway, bool may_fit)
{
    struct attribution *attribution = &meter->ledger.attribution;
    if (edges->count == 0)
        return true;
    qsort(edges->items, edges->count, sizeof *edges->items, by_time);
    const struct window_edge *edge = edges->items, *end = edge + edges->count;
    int64_t from_ns = headway == attribution->headway ? attribution->passed_ns : edge->time_ns;
    for (size_t i = 0; i < meter->device_count; i++)
        headway[i].time_ns = from_ns;
    struct pass *pass = pass_new(meter, (struct time_range){from_ns, end[-1].time_ns});
    for (; edge < end; edge++) {
        bool fits = edge->is_end && refit_is_due(attribution, edge->window);
        if (fits && !may_fit)
            break;
        pass_until(meter, pass, headway, edge->window, edge->time_ns);
        attribution->passed_ns = max_ns(attribution->passed_ns, edge->time_ns);
        if (edge->is_end)
            settle(meter, edge->window, headway);
        else
            note_start(meter, edge->window, headway);
        if (fits) {
            pass_free(meter, pass);
            refit(meter, attribution->passed_ns);
            pass = pass_new(meter, (struct time_range){edge->time_ns, end[-1].time_ns});
        }
    }
    pass_free(meter, pass);
    return edge == end;
}

static void add_edges(struct edges *edges, joules_window *window, int64_t horizon_ns)
{
    int64_t end_ns = window->end_ns;
    if (end_ns == WINDOW_CANCELLED ||
        !ARRAY_RESERVE(edges->items, edges->capacity, edges->count + 2))
        return;
    bool ended = end_ns != WINDOW_OPEN && min_ns(end_ns, window->meter->run.stop_ns) <= horizon_ns;
    if (window->stage == STAGE_NEW ? window->start_ns <= horizon_ns
                                   : window->stage == STAGE_MISSED && ended) {
        edges->items[edges->count] =
            (struct window_edge){window->start_ns, false, edges->count, window};
        edges->count++;
    }
    if (ended) {
        edges->items[edges->count] = (struct window_edge){end_ns, true, edges->count, window};
        edges->count++;
    }
}

bool settle_until(joules_meter *meter, int64_t horizon_ns, bool may_fit)
{
    struct attribution *attribution = &meter->ledger.attribution;
    struct edges prompt = {0}, missed = {0};
    for (joules_window *window = meter->ledger.waiting.first; window; window = window->next) {
        if (window->end_ns == WINDOW_CANCELLED || !account_of(meter, window->name))
            continue;
        attribution->is_per_device |= window->device != ALL_DEVICES;
        if (window->stage == STAGE_NEW && window->start_ns < attribution->passed_ns)
            window->stage = STAGE_MISSED;
        add_edges(window->stage == STAGE_MISSED ? &missed : &prompt, window, horizon_ns);
    }
    /* Windows whose start was missed get a walk of their own, which changes no other's figure. */
    struct headway *aside = missed.count ? calloc(meter->device_count + 1, sizeof *aside) : NULL;
    bool done = visit(meter, &prompt, attribution->headway, may_fit) &&
                (!aside || visit(meter, &missed, aside, may_fit));
    free(aside);
    free(prompt.items);
    free(missed.items);
    return done;
}
