#include "analysis/fit.h"
#include "base/duration.h"
#include "meter/meter.h"
#include "meter/window.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void sweep_init(struct sweep *sweep, int64_t start_ns)
{
    sweep->time_ns = start_ns;
    timeline_init(&sweep->timeline);
}

static void free_fits(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->fit_count; i++)
        fit_free(sweep->fits[i]);
    free((void *)sweep->fits);
    sweep->fits = NULL;
    sweep->fit_count = 0;
    timeline_free(&sweep->timeline);
}

void sweep_free(struct sweep *sweep)
{
    free(sweep->edges);
    free_fits(sweep);
}

static void give_up_fit(joules_meter *meter)
{
    struct sweep *sweep = &meter->ledger.sweep;
    if (sweep->unfit)
        return;
    sweep->unfit = true;
    free_fits(sweep);
    notices_note(&meter->run.notices, "meter", "unfitted",
                 "Use fewer distinct window names; number repeats with steps instead.",
                 "the phase fit is off: it handles %d names in %d combinations",
                 TIMELINE_NAME_LIMIT - 1, TIMELINE_STATE_LIMIT);
}

static void enrol(struct sweep *sweep, struct name *name)
{
    if (name->account.place == 0 && sweep->named_count < NAMED_LIMIT) {
        sweep->named[sweep->named_count++] = name;
        name->account.place = (int)sweep->named_count;
    }
}

static struct account *account_of(joules_meter *meter, struct name *name)
{
    struct sweep *sweep = &meter->ledger.sweep;
    /* Steps come first, used or not, so that the limit on names does not depend on them. */
    enrol(sweep, &meter->names.step);
    enrol(sweep, name);
    if (sweep->named_count > TIMELINE_NAME_LIMIT)
        give_up_fit(meter);
    return &name->account;
}

static bool reserve_edges(struct sweep *sweep)
{
    if (sweep->edge_count + 2 <= sweep->edge_capacity)
        return true;
    size_t capacity = 2 * sweep->edge_capacity + 64;
    struct edge *edges = realloc(sweep->edges, capacity * sizeof *edges);
    if (edges) {
        sweep->edges = edges;
        sweep->edge_capacity = capacity;
    }
    return edges != NULL;
}

/* For time that the sweep has passed, or that windows were summed in. */
static void add_directly(struct sweep *sweep, struct account *account, int64_t duration_ns,
                         double energy_j)
{
    account->duration_ns += duration_ns;
    account->energy_j += isnan(energy_j) ? 0 : energy_j;
    account->unswept_ns += duration_ns;
    sweep->covered_ns += duration_ns;
}

void sweep_opened(joules_meter *meter, joules_window *window, double start_j)
{
    struct sweep *sweep = &meter->ledger.sweep;
    account_of(meter, window->name);
    if (window->entered || !reserve_edges(sweep))
        return;
    window->entered = true;
    sweep->edges[sweep->edge_count++] =
        (struct edge){window->start_ns, start_j, window->name, EDGE_BEGIN};
}

void sweep_settled(joules_meter *meter, joules_window *window, double start_j,
                   const joules_result *total)
{
    struct sweep *sweep = &meter->ledger.sweep;
    struct account *account = account_of(meter, window->name);
    bool measured = !isnan(total->energy_j);
    if (account->count == 0 || window->start_ns < account->start_ns)
        account->start_ns = window->start_ns;
    account->count += window->summed ? window->summed : 1;
    account->error_j += measured ? total->error_j : 0;
    account->measured |= measured;
    account->incomplete |= !total->complete;

    if (window->summed) {
        add_directly(sweep, account, window->summed_ns, total->energy_j);
    } else if ((!window->entered && window->end_ns < sweep->time_ns) || !reserve_edges(sweep)) {
        add_directly(sweep, account, window->end_ns - window->start_ns, total->energy_j);
    } else {
        sweep_opened(meter, window, start_j);
        sweep->edges[sweep->edge_count++] = (struct edge){
            window->end_ns, start_j + (measured ? total->energy_j : 0), window->name, EDGE_END};
    }
}

void sweep_cancelled(joules_meter *meter, const joules_window *window)
{
    struct sweep *sweep = &meter->ledger.sweep;
    if (window->entered && reserve_edges(sweep))
        sweep->edges[sweep->edge_count++] =
            (struct edge){window->start_ns, 0, window->name, EDGE_CANCEL};
}

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (int)a->kind - (int)b->kind;
}

/* A name is charged when one of its windows ends, for all the time since it was last charged. */
static void charge(struct account *account, const struct edge *edge)
{
    if (edge->kind == EDGE_END && edge->time_ns > account->since_ns) {
        account->duration_ns += edge->time_ns - account->since_ns;
        account->energy_j += fmax(0, edge->total_j - account->since_j);
    } else if (edge->kind != EDGE_BEGIN || account->depth > 0) {
        return;
    }
    account->since_ns = edge->time_ns;
    account->since_j = edge->total_j;
}

static void move_to(struct sweep *sweep, int64_t time_ns)
{
    if (time_ns <= sweep->time_ns)
        return;
    if (sweep->depth > 0)
        sweep->covered_ns += time_ns - sweep->time_ns;
    sweep->time_ns = time_ns;
}

static void visit(joules_meter *meter, const struct edge *edge)
{
    struct sweep *sweep = &meter->ledger.sweep;
    struct account *account = &edge->name->account;
    if (edge->kind == EDGE_BEGIN && account->depth == 0)
        account->unswept_ns += max_ns(0, sweep->time_ns - edge->time_ns);
    move_to(sweep, edge->time_ns);
    charge(account, edge);
    int change = edge->kind == EDGE_BEGIN ? 1 : -1;
    account->depth += change;
    sweep->depth += change;
    if (sweep->unfit)
        return;
    uint64_t bit = UINT64_C(1) << (account->place - 1);
    sweep->open_names = account->depth > 0 ? sweep->open_names | bit : sweep->open_names & ~bit;
}

static void feed_fits(joules_meter *meter)
{
    struct sweep *sweep = &meter->ledger.sweep;
    if (!sweep->fits && meter->run.has_phases && meter->device_count > 0) {
        sweep->fits = (struct fit **)calloc(meter->device_count, sizeof(struct fit *));
        sweep->fit_count = sweep->fits ? meter->device_count : 0;
    }
    for (size_t i = 0; sweep->fits && i < sweep->fit_count; i++) {
        if (!meter->devices[i].in_total)
            continue;
        if (!sweep->fits[i])
            sweep->fits[i] = fit_new();
        int64_t known_ns = meter->finished ? NEVER : sweep->time_ns;
        struct track *track = meter->tracks[i];
        struct extent run = {meter->run.start_ns, meter->run.stop_ns};
        pthread_mutex_lock(&track->lock);
        bool fed = sweep->fits[i] &&
                   fit_feed(sweep->fits[i], track->analysis, &sweep->timeline, &run, known_ns);
        pthread_mutex_unlock(&track->lock);
        if (!fed)
            give_up_fit(meter);
    }
    timeline_forget(&sweep->timeline, sweep->time_ns - FIT_REACH_NS);
}

void sweep_advance(joules_meter *meter, int64_t time_ns)
{
    struct sweep *sweep = &meter->ledger.sweep;
    struct edge *edges = sweep->edges;
    time_ns = max_ns(time_ns, sweep->time_ns);
    if (sweep->edge_count > 0) {
        /* Only the edges that are due are sorted; the rest may yet be joined by others. */
        size_t due = 0;
        for (size_t i = 0; i < sweep->edge_count; i++)
            if (edges[i].time_ns <= time_ns) {
                struct edge edge = edges[i];
                edges[i] = edges[due];
                edges[due++] = edge;
            }
        qsort(edges, due, sizeof *edges, compare_edges);
        for (size_t i = 0; i < due; i++) {
            visit(meter, &edges[i]);
            bool last_at_this_time = i + 1 == due || edges[i + 1].time_ns > sweep->time_ns;
            if (last_at_this_time && !sweep->unfit &&
                !timeline_add(&sweep->timeline, sweep->time_ns, sweep->open_names))
                give_up_fit(meter);
        }
        sweep->edge_count -= due;
        memmove(edges, edges + due, sweep->edge_count * sizeof *edges);
    }
    move_to(sweep, time_ns);
    if (!sweep->unfit)
        feed_fits(meter);
}
