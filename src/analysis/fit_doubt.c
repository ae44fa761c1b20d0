/*
 * How far a fit can be trusted. Rather than derive how each error reaches each name, this draws
 * other models that the samples allow, from a fixed seed, and sees how the names' figures vary.
 */
#include "analysis/fit_state.h"
#include "base/duration.h"

#include <stdlib.h>

/* How far a real change of power strays from its window's edge. */
#define EDGE_S 0.0012
/* Whatever the model lacks, such as an overshoot, looks like a change of width. */
#define LEAST_WIDTH_DEVIATION_S 0.0008
/* Past this, errors of timing are over half as large as all that the samples seem to show. */
#define MOST_FLATTENING (1.0 / 3)
/* Student's t for so many draws. */
#define T95 2.12
enum { DRAWS = 16, TRIES = 1000 };

bool fit_attribute(const struct problem *problem, const struct model *model, bool rows_only,
                   struct finding *findings, struct headway *end)
{
    const struct timeline *timeline = rows_only ? &problem->timeline : problem->whole;
    struct time_range range = problem->range;
    struct {
        struct headway start;
        double sharpened_j, windows_j;
    } *names = calloc(problem->name_count, sizeof *names);
    struct sharpener sharpener = {0};
    bool ok = names && sharpener_init(&sharpener, model, timeline,
                                      rows_only ? &problem->rows : problem->history);
    for (int i = 0; i < problem->name_count; i++)
        findings[i].shift_j = findings[i].explained_j2 = findings[i].unread_part = 0;
    struct headway now = {range.start_ns};
    for (size_t i = 0; ok && i < timeline->count; i++) {
        const struct name_edge *edge = &timeline->edges[i];
        const struct headway *start = &names[edge->name].start;
        sharpen_until(&sharpener, &now, min_ns(edge->time_ns, range.end_ns), INT64_MAX);
        if (!now.is_read && edge->time_ns == now.time_ns)
            findings[edge->name].unread_part += 1 / fmax(1, problem->names[edge->name].edges);
        if (edge->sign > 0) {
            names[edge->name].start = now;
        } else if (now.time_ns > start->time_ns) {
            findings[edge->name].shift_j += now.shift_j - start->shift_j;
            findings[edge->name].explained_j2 += now.explained_j2 - start->explained_j2;
            names[edge->name].sharpened_j += now.sharpened_j - start->sharpened_j;
            if (!rows_only && problem->names[edge->name].repeats < FIT_LEAST_REPEATS)
                names[edge->name].windows_j += sharpened_error_j(model, edge->name, start, &now);
        }
    }
    if (ok)
        sharpen_until(&sharpener, &now, range.end_ns, INT64_MAX);
    for (int i = 0; ok && i < problem->name_count; i++) {
        /*
         * The difference that is left at the end is shared out, so that the total does not change.
         */
        if (now.sharpened_j > 0)
            findings[i].shift_j -= now.shift_j * names[i].sharpened_j / now.sharpened_j;
        if (names[i].windows_j > 0)
            findings[i].error_j = names[i].windows_j;
    }
    if (end)
        *end = now;
    sharpener_free(&sharpener);
    free(names);
    return ok;
}

/* Near enough to a normal deviate. */
static double draw(unsigned short seed[3])
{
    return 2 * (erand48(seed) + erand48(seed) + erand48(seed)) - 3;
}

/* The traits come last, so they can be drawn alone until they are possible ones. */
static void draw_changes(const struct problem *problem, const struct solution *solution,
                         unsigned short seed[3], double *changes)
{
    const double *traits = solution->model.traits;
    int first = problem->fitted_count + 1;
    double widening = fmax(1, LEAST_WIDTH_DEVIATION_S / fit_response(problem)->width_s /
                                  normal_deviation(&solution->normal, first + TRAIT_WIDTH));
    double drawn[TRAIT_COUNT], *moves = changes + first;
    for (int try = 0; try < TRIES; try++) {
        for (int i = 0; i < TRAIT_COUNT; i++)
            moves[i] = drawn[i] = draw(seed) * (i == TRAIT_WIDTH ? widening : 1);
        normal_correlate(&solution->normal, changes, first);
        bool possible = true;
        for (int i = 0; i < TRAIT_COUNT; i++)
            possible &= traits[i] + moves[i] >=
                        fit_least(problem, i) - (i == TRAIT_DELAY_S ? EDGE_S / 2 : 0);
        if (possible)
            break;
    }
    for (int i = 0; i < first + TRAIT_COUNT; i++)
        changes[i] = i < first ? draw(seed) : drawn[i - first];
    normal_correlate(&solution->normal, changes, 0);
}

bool fit_doubt(const struct problem *problem, const struct solution *solution,
               const struct finding *figures)
{
    size_t count = problem->name_count;
    struct finding *drawn = calloc(count, sizeof *drawn);
    double *squares_j2 = calloc(2 * count + solution->normal.size, sizeof *squares_j2);
    unsigned short seed[3] = {1, 2, 3};
    bool ok = drawn && squares_j2;
    for (int turn = 0; ok && turn < DRAWS; turn++) {
        struct model model;
        double *most_j = squares_j2 + count, *changes = most_j + count;
        draw_changes(problem, solution, seed, changes);
        if ((ok = model_copy(&model, &solution->model))) {
            model_move(problem, &model, changes);
            ok = fit_attribute(problem, &model, true, drawn, NULL);
        }
        free(model.names);
        for (size_t i = 0; ok && i < count; i++) {
            double apart_j = fabs(drawn[i].shift_j - figures[i].shift_j);
            squares_j2[i] += apart_j * apart_j / DRAWS;
            most_j[i] = fmax(most_j[i], apart_j);
        }
    }
    /* What the traits leave open is often spread evenly between two limits, and not normal. */
    for (size_t i = 0; ok && i < count; i++)
        problem->findings[i].error_j =
            fmin(T95 * sqrt(squares_j2[i]), (1 + 2.0 / DRAWS) * squares_j2[count + i]);
    free(drawn);
    free(squares_j2);
    return ok;
}

/* Edges at one moment stray together. Gives their terms, and moves on past them. */
static int next_moment(const struct problem *problem, size_t *next, struct term *terms)
{
    const struct name_edge *edges = problem->timeline.edges;
    int64_t until_ns = edges[*next].time_ns + INSTANT_NS / 2;
    int count = 0;
    for (; *next < problem->timeline.count && edges[*next].time_ns < until_ns; ++*next) {
        int unknown = problem->names[edges[*next].name].unknown, place = 0;
        if (unknown < 0 || edges[*next].is_join)
            continue;
        while (place < count && terms[place].unknown != unknown)
            place++;
        if (place == count)
            terms[count++] = (struct term){unknown, 0};
        terms[place].factor += edges[*next].sign;
    }
    return count;
}

/* For each edge, the variance that its straying adds to its part in the samples, summed. */
static void weigh_edges(const struct problem *problem, const struct model *model, double *weights)
{
    const struct timeline *timeline = &problem->timeline;
    size_t first = 0;
    for (size_t i = 0; i < problem->rows.cell_count; i++) {
        const struct sample *sample = &problem->rows.cells[i].sample;
        struct sight sight = model_sight(model, sample);
        int64_t stray_ns = llround(EDGE_S * 1e9);
        for (int64_t start_ns = sight_start_ns(model, &sight);
             first < timeline->count && timeline->edges[first].time_ns < start_ns;)
            first++;
        for (size_t j = first; j < timeline->count && timeline->edges[j].time_ns < sight.end_ns;
             j++) {
            int64_t time_ns = timeline->edges[j].time_ns;
            double part =
                sight_part(&sight, time_ns - stray_ns) - sight_part(&sight, time_ns + stray_ns);
            weights[j] += part * part / 4;
        }
    }
}

/* Adds the square of each name's energy beyond its time at the mean power, given the powers. */
static void add_contrasts(const struct problem *problem, const double *powers_w, double *work,
                          double *squares_j2)
{
    double *energies_j = work, *times_s = work + problem->name_count;
    double power_w = 0, energy_j = 0, time_s = 0;
    int open = 0;
    for (int i = 0; i < 2 * problem->name_count; i++)
        work[i] = 0;
    for (size_t i = 0; i < problem->timeline.count; i++) {
        const struct name_edge *edge = &problem->timeline.edges[i];
        int unknown = problem->names[edge->name].unknown;
        double length_s = i > 0 ? seconds(edge->time_ns - edge[-1].time_ns) : 0;
        /* Time between the chosen samples has no name open, and is long. */
        length_s = open > 0 ? length_s : fmin(length_s, 0.1);
        energy_j += power_w * length_s;
        time_s += length_s;
        energies_j[edge->name] -= edge->sign * energy_j;
        times_s[edge->name] -= edge->sign * time_s;
        power_w += unknown < 0 ? 0 : edge->sign * powers_w[unknown];
        open += edge->sign;
    }
    for (int i = 0; i < problem->name_count; i++)
        squares_j2[i] += pow(energies_j[i] - times_s[i] * energy_j / time_s, 2);
}

static double sum_terms(const struct term *terms, int count, const double *values)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += terms[i].factor * values[terms[i].unknown];
    return sum;
}

/*
 * Where edges are large changes, their straying shows as misfit, and so cannot be more than that.
 */
static double possible_part(const struct problem *problem, const struct solution *best,
                            const double *weights, struct term *terms, double *powers_w)
{
    for (int i = 0; i < problem->name_count; i++)
        if (problem->names[i].unknown >= 0)
            powers_w[problem->names[i].unknown] = best->model.names[i].added_w;
    double squares_w2 = 0;
    for (size_t next = 0; next < problem->timeline.count;) {
        double weight = weights[next];
        squares_w2 +=
            weight * pow(sum_terms(terms, next_moment(problem, &next, terms), powers_w), 2);
    }
    return fmin(1, pow(best->model.misfit_w, 2) * (double)problem->rows.cell_count / squares_w2);
}

/*
 * Samples that differ only because edges stray make any two names look equal. So this draws powers,
 * and finds the part of each name's contrast that such straying would flatten.
 */
bool fit_find_hidden(const struct problem *problem, const struct model *model,
                     const struct solution *best)
{
    size_t count = problem->name_count, size = problem->fitted_count + 1 + TRAIT_COUNT;
    struct normal normal = {0};
    struct term *terms = calloc(size, sizeof *terms);
    double *weights = calloc(problem->timeline.count + 2 * size + 4 * count, sizeof *weights);
    bool ok = terms && weights && fit_equations(problem, model, best->noise_w2, &normal);
    if (ok) {
        double *powers_w = weights + problem->timeline.count, *lost_w = powers_w + size;
        double *whole_j2 = lost_w + size, *lost_j2 = whole_j2 + count, *work = lost_j2 + count;
        unsigned short seed[3] = {1, 2, 3};
        weigh_edges(problem, model, weights);
        double scale = possible_part(problem, best, weights, terms, powers_w) / best->noise_w2;
        for (size_t next = 0; next < problem->timeline.count;) {
            double weight = weights[next] * scale;
            normal_add(&normal, terms, next_moment(problem, &next, terms), 0, weight);
        }
        normal_factorise(&normal);
        for (int turn = 0; turn < DRAWS / 2; turn++) {
            for (size_t i = 0; i < size; i++) {
                powers_w[i] = draw(seed);
                lost_w[i] = 0;
            }
            for (size_t next = 0; next < problem->timeline.count;) {
                double weight = weights[next] * scale;
                int moved = next_moment(problem, &next, terms);
                double change_w = sum_terms(terms, moved, powers_w);
                for (int i = 0; i < moved; i++)
                    lost_w[terms[i].unknown] += terms[i].factor * weight * change_w;
            }
            normal_solve(&normal, lost_w);
            add_contrasts(problem, powers_w, work, whole_j2);
            add_contrasts(problem, lost_w, work, lost_j2);
        }
        for (size_t i = 0; i < count; i++)
            if (problem->names[i].unknown >= 0 &&
                lost_j2[i] > pow(MOST_FLATTENING, 2) * whole_j2[i])
                problem->findings[i].error_j = INFINITY;
    }
    normal_free(&normal);
    free(terms);
    free(weights);
    return ok;
}

/* Every sample sees the same part of the loop, or whole turns of it. */
static bool is_in_step(const struct fit_name *name, const struct response *response)
{
    double cycle_s = seconds(name->last_ns - name->first_ns) / (name->repeats - 1);
    double turns = response->width_s / cycle_s;
    if (response->shape != RESPONSE_FILTER && turns > 0.5 && fabs(turns - round(turns)) < 0.05)
        return true;
    /* How far the samples move through the loop over all its turns. */
    double slip_s = remainder(fmax(cycle_s, response->period_s), fmin(cycle_s, response->period_s));
    double slips = seconds(name->last_ns - name->first_ns) / fmax(cycle_s, response->period_s);
    return fabs(slip_s) * slips < fmin(cycle_s, response->period_s) / 2;
}

enum cause fit_cause(const struct problem *problem, int number)
{
    const struct fit_name *name = &problem->names[number];
    if (name->repeats < FIT_LEAST_REPEATS || problem->history->cell_count == 0)
        return CAUSE_FEW;
    const struct response *response =
        &problem->history->cells[problem->history->cell_count / 2].sample.response;
    double length_s = name->time_s / name->repeats, blur_s = response_blur_s(response);
    if (length_s > 2 * blur_s)
        return CAUSE_NOISY;
    if (name->unknown < 0)
        return length_s < 0.001 ? CAUSE_BRIEF : CAUSE_CROWDED;
    if (name->repeats >= 10 && is_in_step(name, response))
        return CAUSE_IN_STEP;
    /* Each sample that sees a name well says something of it, and about twenty are needed. */
    if (name->time_s < 20 * response->period_s && length_s > blur_s / 10)
        return CAUSE_FEW;
    return length_s < blur_s ? CAUSE_BRIEF : CAUSE_NOISY;
}
