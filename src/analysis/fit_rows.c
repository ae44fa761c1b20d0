/* Chooses what a fit is made on, so that its cost grows no faster than the run and its names. */
#include "analysis/fit_state.h"
#include "base/duration.h"

#include <stdlib.h>

/* Real changes of power stray from their edges by about as much. */
#define SHORTEST_S 0.001
/* A name that is open for this part of the time shares samples with many others. */
#define WIDE_PART 0.02
#define ONSET_NS (300 * NS_PER_MS)
/* Covers the largest delay and rise that the fit may find. */
#define MARGIN_NS (300 * NS_PER_MS)

/* Samples are taken in runs. More than so many add little, but each name must get its edges. */
enum { RUN_ROWS = 64, ENOUGH_ROWS = 512, ROWS_PER_NAME = 8, EDGES_PER_NAME = 48 };

static void survey(struct problem *problem)
{
    struct time_range range = problem->range;
    const struct timeline *whole = problem->whole;
    for (const struct name_edge *edge = whole->edges; edge < whole->edges + whole->count; edge++) {
        struct fit_name *name = &problem->names[edge->name];
        int64_t time_ns = clamp_ns(edge->time_ns, range.start_ns, range.end_ns);
        name->time_s -= edge->sign * seconds(time_ns - range.start_ns);
        if (time_ns != edge->time_ns)
            continue;
        name->edges++;
        name->key = edge->key;
        if (edge->sign < 0 || edge->is_join || problem->findings[edge->name].is_mixture)
            continue;
        name->last_ns = time_ns;
        if (name->repeats++ == 0)
            name->first_ns = time_ns;
    }
}

struct candidate {
    bool is_wide;
    int64_t first_ns;
    uint32_t key;
    int name;
};

/*
 * Names that are next to each other in a loop get adjacent places in the equations, and names that
 * overlap many others come last.
 */
static int by_place(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->is_wide != b->is_wide)
        return a->is_wide - b->is_wide;
    if (a->first_ns != b->first_ns)
        return a->first_ns < b->first_ns ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static bool choose_names(struct problem *problem)
{
    struct candidate *candidates = calloc((size_t)problem->name_count + 1, sizeof *candidates);
    double wide_s = WIDE_PART * seconds(problem->range.end_ns - problem->range.start_ns);
    int count = FIT_MOST_NAMES + 1;
    for (int least = FIT_LEAST_REPEATS; candidates && count > FIT_MOST_NAMES; least *= 2) {
        count = 0;
        for (int i = 0; i < problem->name_count; i++) {
            struct fit_name *name = &problem->names[i];
            bool is_wide = name->time_s > wide_s;
            name->unknown = -1;
            if (name->repeats >= least && (is_wide || name->time_s >= SHORTEST_S * name->repeats))
                candidates[count++] = (struct candidate){is_wide, name->first_ns, name->key, i};
        }
    }
    if (!candidates)
        return false;
    qsort(candidates, count, sizeof *candidates, by_place);
    for (int i = 0; i < count; i++)
        problem->names[candidates[i].name].unknown = i;
    problem->fitted_count = count;
    free(candidates);
    return true;
}

static bool is_fitted(const struct problem *problem, const struct name_edge *edge)
{
    return !edge->is_join && problem->names[edge->name].unknown >= 0;
}

/* The time in which an edge would show in the sample, or divide its cell. */
static struct time_range reach(const struct cell *cell)
{
    const struct response *response = &cell->sample.response;
    double seen_s = 2 * response->width_s * (response->shape == RESPONSE_FILTER ? 2 : 1);
    return (struct time_range){
        min_ns(cell->start_ns, cell->sample.time_ns - llround(seen_s * 1e9)) -
            llround(response->period_s * 1e9),
        cell->sample.time_ns + 1};
}

static void find_rows(struct problem *problem)
{
    const struct name_edge *edge = problem->whole->edges, *end = edge + problem->whole->count;
    const struct history_copy *history = problem->history;
    int64_t first_ns = 0, last_ns = 0;
    for (size_t i = 0; i < history->cell_count; i++) {
        const struct cell *cell = &history->cells[i];
        struct time_range seen = reach(cell);
        for (; edge < end && edge->time_ns < seen.end_ns; edge++)
            if (is_fitted(problem, edge)) {
                last_ns = edge->time_ns;
                first_ns = first_ns ? first_ns : last_ns;
            }
        /* A GPU leaves idle slowly, and one such sample could outweigh a loop of flat ones. */
        if (last_ns < seen.start_ns || first_ns >= min_ns(seen.start_ns, seen.end_ns - ONSET_NS) ||
            first_ns == 0 || cell->end_ns <= problem->range.start_ns ||
            cell->end_ns > problem->range.end_ns || cell->sample.time_ns > problem->range.end_ns)
            continue;
        problem->near_s += seconds(cell->end_ns - cell->start_ns);
        if (cell_is_dated(cell))
            problem->rows.cells[problem->rows.cell_count++] = *cell;
    }
}

static bool choose_rows(struct problem *problem)
{
    struct cell *cells = problem->rows.cells;
    size_t found = problem->rows.cell_count, count = 0;
    size_t stride = 1 + found / (ENOUGH_ROWS + ROWS_PER_NAME * (size_t)problem->fitted_count);
    const struct name_edge *edge = problem->whole->edges, *end = edge + problem->whole->count;
    struct cover kept = {0};
    bool ok = true;
    for (size_t first = 0; first < found; first += RUN_ROWS) {
        size_t after = first + RUN_ROWS < found ? first + RUN_ROWS : found;
        bool wanted = first / RUN_ROWS % stride == 0;
        const struct name_edge *from = edge;
        for (; edge < end && edge->time_ns <= cells[after - 1].end_ns; edge++)
            wanted |= is_fitted(problem, edge) &&
                      problem->names[edge->name].chosen_edges < EDGES_PER_NAME;
        for (; wanted && from < edge; from++)
            problem->names[from->name].chosen_edges += from->time_ns >= problem->range.start_ns;
        for (size_t i = first; wanted && i < after; i++) {
            struct time_range seen = reach(&cells[i]);
            ok &= cover_add(&kept, (struct time_range){seen.start_ns - MARGIN_NS,
                                                       seen.end_ns + MARGIN_NS / 10});
            cells[count++] = cells[i];
        }
    }
    problem->rows.cell_count = count;
    problem->timeline = timeline_thin(problem->whole, &kept);
    cover_free(&kept);
    return ok && !problem->timeline.failed;
}

bool fit_choose(struct problem *problem)
{
    survey(problem);
    if (!choose_names(problem))
        return false;
    struct history_copy *rows = &problem->rows;
    rows->curve = problem->history->curve;
    rows->cells = calloc(problem->history->cell_count + 1, sizeof *rows->cells);
    if (!rows->cells)
        return false;
    find_rows(problem);
    if (rows->cell_count == 0)
        return true;
    if (!choose_rows(problem))
        return false;
    for (size_t i = 0; i < rows->cell_count; i++)
        problem->mean_w += rows->cells[i].sample.power_w / (double)rows->cell_count;
    struct detail detail = curve_at(&rows->curve, rows->cells[rows->cell_count - 1].end_ns).detail;
    problem->spread_w = fmax(detail.ceiling_w - detail.floor_w, problem->mean_w) / 3;
    return true;
}
