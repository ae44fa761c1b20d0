/* Errors that no choice of powers can mend, and that do not shrink as a loop goes on. */
#include "analysis/fit_state.h"
#include "base/duration.h"

#include <stdlib.h>

/* Samples are sorted by how far from an edge they looked, in units of their own delay. */
enum { BINS = 8 };
/* A name's edges are of four sorts: opening or closing, and of its shorter or longer ranges. */
enum { SORTS = 4 };

struct sort {
    double sums_w[BINS], counts[BINS]; /* Of misfits. */
    int edges;
};

struct flaws {
    struct sort sorts[SORTS];
    size_t opened; /* The latest edge at which it did. */
    double delayed_j;
};

static void sort_edges(const struct problem *problem, struct flaws *flaws, unsigned char *sorts)
{
    const struct name_edge *edges = problem->whole->edges;
    for (size_t i = 0; i < problem->whole->count; i++) {
        const struct fit_name *name = &problem->names[edges[i].name];
        size_t *opened = &flaws[edges[i].name].opened;
        if (edges[i].sign > 0) {
            *opened = i;
            continue;
        }
        int64_t end_ns = min_ns(edges[i].time_ns, problem->range.end_ns);
        bool is_long = seconds(end_ns - edges[*opened].time_ns) * name->edges > 2 * name->time_s;
        sorts[*opened] = is_long ? 2 : 0;
        sorts[i] = sorts[*opened] + 1;
    }
}

static void sort_misfits(const struct problem *problem, struct course *course,
                         const unsigned char *sorts, struct flaws *flaws)
{
    const struct name_edge *edges = problem->whole->edges;
    size_t first = 0, count = problem->whole->count;
    for (size_t i = 0; i < problem->history->cell_count; i++) {
        const struct cell *cell = &problem->history->cells[i];
        int64_t unit_ns = max_ns(1, llround(response_delay_s(&cell->sample.response) * 1e9));
        int64_t from_ns = cell->sample.time_ns - (BINS / 2 + 1) * unit_ns;
        while (first < count && edges[first].time_ns < from_ns)
            first++;
        if (!cell_is_dated(cell) || cell->sample.time_ns > problem->range.end_ns)
            continue;
        double misfit_w = cell->sample.power_w - course_sample_w(course, &cell->sample);
        int64_t until_ns = min_ns(from_ns + BINS * unit_ns, problem->range.end_ns);
        for (size_t j = first; j < count && edges[j].time_ns < until_ns; j++) {
            struct sort *sort = &flaws[edges[j].name].sorts[sorts[j]];
            int64_t bin = (edges[j].time_ns - from_ns) / unit_ns;
            if (!edges[j].is_join && bin >= 0) {
                sort->sums_w[bin] += misfit_w;
                sort->counts[bin]++;
            }
        }
    }
}

/* How far the change of power at such an edge may differ from the model's. */
static double unlike_w(const struct sort *sort, const struct model *model)
{
    double lowest_w = 0, highest_w = 0;
    for (int i = 0; i < BINS; i++) {
        /* One more sample with no misfit keeps a lone one from counting in full. */
        lowest_w = fmin(lowest_w, sort->sums_w[i] / (sort->counts[i] + 1));
        highest_w = fmax(highest_w, sort->sums_w[i] / (sort->counts[i] + 1));
    }
    /* Windows that differ in some other way hide a part of it from every mean. */
    return hypot(highest_w - lowest_w, model->misfit_w);
}

bool fit_find_flaws(const struct problem *problem, const struct model *model)
{
    struct flaws *flaws = calloc(problem->name_count, sizeof *flaws);
    unsigned char *sorts = calloc(problem->whole->count, 1);
    struct course course = {0};
    bool ok = flaws && sorts && course_plot(&course, model, problem->whole);
    if (ok) {
        sort_edges(problem, flaws, sorts);
        sort_misfits(problem, &course, sorts, flaws);
    }
    /* Work that is queued runs late, and the samples cannot tell that from a late sensor. */
    int64_t delay_ns = llround(fmax(0, model->traits[TRAIT_DELAY_S]) * 1e9);
    for (size_t i = 0; ok && i < problem->whole->count; i++) {
        const struct name_edge *edge = &problem->whole->edges[i];
        if (edge->time_ns < problem->range.start_ns || edge->time_ns > problem->range.end_ns)
            continue;
        flaws[edge->name].sorts[sorts[i]].edges += !edge->is_join;
        flaws[edge->name].delayed_j +=
            edge->sign * (course_energy_j(&course, edge->time_ns) -
                          course_energy_j(&course, edge->time_ns - delay_ns));
    }
    /*
     * A misfit that recurs at an edge is spread over a whole cell, and may all belong to one side.
     */
    for (int i = 0; ok && i < problem->name_count; i++) {
        const struct fit_name *name = &problem->names[i];
        double spread_s = fmin((model->blur_s + model->filter_s) / 2,
                               2 * name->time_s / fmax(2, name->edges)),
               sum_w = 0;
        for (const struct sort *sort = flaws[i].sorts; sort < flaws[i].sorts + SORTS; sort++)
            sum_w += sort->edges * unlike_w(sort, model);
        problem->findings[i].flaw_j = hypot(sum_w * spread_s, flaws[i].delayed_j);
    }
    course_free(&course);
    free(flaws);
    free(sorts);
    return ok;
}
