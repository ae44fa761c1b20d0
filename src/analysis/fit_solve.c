/*
 * Least squares for a model. A sample is linear in the names' powers but not in the traits, so each
 * round solves for a change to all of them (the Gauss-Newton method).
 */
#include "analysis/fit_state.h"
#include "base/duration.h"

#include <stdlib.h>
#include <string.h>

/*
 * The model is never exact and errs alike in each turn of a loop, so samples past this number add
 * no certainty.
 */
#define TELLING_ROWS 50.0
#define TELLING_ROWS_PER_NAME 3.0
/*
 * A misfit below this part of the mean power says nothing. Between two guesses, the limit is three
 * times as high.
 */
#define LEAST_MISFIT 0.005
#define UNEXPECTED_GUESS_SCORE 6.0
/* A short rise looks like a delay, and the recorded boards have only the delay. */
#define RISE_SCORE 6.0

/* No sensor sees ahead, but a sample's time is only known this well. */
#define LEAST_DELAY_S (-0.0007)

/* A round that gains less than this, on the scale of the score, is the last. */
#define LEAST_GAIN 0.3

enum { HALVINGS = 3 };

struct prior {
    double value, deviation;
    double nudge;        /* For the slope. */
    double longest_step; /* Beyond it, the slope misleads. */
};

static struct prior prior_of(const struct problem *problem, enum trait trait)
{
    /* Recorded boards' readings lag by 0 to 8 ms, and their power takes up to 20 ms to follow. */
    static const struct prior priors[] = {[TRAIT_DELAY_S] = {0.003, LAG_DEVIATION_S, 2e-4, 0.004},
                                          [TRAIT_WIDTH] = {0, 0.2, 0.01, 0.25},
                                          [TRAIT_RISE_S] = {0, 0.012, 2e-4, 0.008},
                                          [TRAIT_FALL_S] = {0, 0.012, 2e-4, 0.008}};
    const struct response *response = fit_response(problem);
    struct prior prior = priors[trait];
    /* A counter that is current at every read holds a value up to a millisecond old. */
    if (trait == TRAIT_DELAY_S && response->shape == RESPONSE_COUNTER && response->timing_s == 0)
        prior.value = prior.deviation = 0.0005;
    if (trait == TRAIT_DELAY_S)
        prior.value -= response->assumed_delay_s / 2;
    return prior;
}

double fit_least(const struct problem *problem, enum trait trait)
{
    return trait == TRAIT_DELAY_S ? LEAST_DELAY_S - fit_response(problem)->assumed_delay_s
           : trait == TRAIT_WIDTH ? -INFINITY
                                  : 0;
}

bool model_begin(const struct problem *problem, enum guess guess, struct model *model)
{
    const struct response *response = fit_response(problem);
    *model = (struct model){guess,
                            .filter_s = response_delay_s(response),
                            .base_w = problem->mean_w,
                            .names = calloc(problem->name_count, sizeof *model->names),
                            .name_count = problem->name_count,
                            .mean_w = problem->mean_w,
                            .blur_s = response_blur_s(response)};
    for (int i = 0; model->names && i < problem->name_count; i++)
        model->names[i].is_fitted = problem->names[i].unknown >= 0;
    return model->names;
}

bool model_copy(struct model *copy, const struct model *model)
{
    size_t size = model->name_count * sizeof *model->names;
    *copy = *model;
    copy->names = malloc(size);
    return copy->names && memcpy(copy->names, model->names, size);
}

void model_move(const struct problem *problem, struct model *model, const double *changes)
{
    for (int i = 0; i < problem->name_count; i++)
        if (model->names[i].is_fitted)
            model->names[i].added_w += changes[problem->names[i].unknown];
    model->base_w += changes[problem->fitted_count];
    for (int i = 0; i < TRAIT_COUNT; i++)
        model->traits[i] =
            fmax(fit_least(problem, i), model->traits[i] + changes[problem->fitted_count + 1 + i]);
}

/* The names that a sample saw. Those that were open before it began to look come first. */
struct equation {
    struct term *terms;
    int *places; /* Of each unknown among the terms, from 1. */
    int count;
    const struct name_edge *edge; /* The first that has not been passed. */
};

static void add_term(struct equation *row, int unknown, double factor)
{
    if (row->places[unknown] == 0) {
        row->terms[row->count] = (struct term){unknown, 0};
        row->places[unknown] = ++row->count;
    }
    row->terms[row->places[unknown] - 1].factor += factor;
}

static void drop_closed(struct equation *row)
{
    int kept = 0;
    for (int i = 0; i < row->count; i++) {
        struct term term = row->terms[i];
        row->terms[kept] = term;
        row->places[term.unknown] = term.factor != 0 ? ++kept : 0;
    }
    row->count = kept;
}

static void find_terms(const struct problem *problem, struct course *course,
                       const struct sample *sample, struct equation *before, struct equation *row)
{
    const struct model *model = course->model;
    const struct name_edge *end = problem->timeline.edges + problem->timeline.count;
    struct sight sight = model_sight(model, sample);
    int64_t start_ns = sight_start_ns(model, &sight);
    for (; before->edge < end && before->edge->time_ns <= start_ns; before->edge++)
        if (!before->edge->is_join && model->names[before->edge->name].is_fitted)
            add_term(before, problem->names[before->edge->name].unknown, before->edge->sign);
    drop_closed(before);

    while (row->count > 0)
        row->places[row->terms[--row->count].unknown] = 0;
    for (int i = 0; i < before->count; i++)
        add_term(row, before->terms[i].unknown, before->terms[i].factor);
    bool lags = model->traits[TRAIT_RISE_S] + model->traits[TRAIT_FALL_S] > 0;
    const struct name_edge *edge = before->edge;
    while (edge < end && edge->time_ns < sight.end_ns)
        edge++;
    /*
     * Going back in time, `late` is the part of a change then that the power was too slow to show.
     */
    struct time_range range = {sight.end_ns};
    for (double late = 0, part = 0; edge-- > before->edge;) {
        if (edge->is_join || !model->names[edge->name].is_fitted)
            continue;
        if (edge->time_ns < range.start_ns) {
            range = (struct time_range){edge->time_ns, range.start_ns};
            double lag_s = lags ? course_lag_s(course, edge->time_ns) : 0;
            if (lags)
                late = sight_fading_part(&sight, range, lag_s) +
                       late * exp(fmax(-30, seconds(range.start_ns - range.end_ns) / lag_s));
            part = sight_part(&sight, edge->time_ns) - late;
        }
        add_term(row, problem->names[edge->name].unknown, edge->sign * part);
    }
    add_term(row, problem->fitted_count, 1);
}

static void add_priors(const struct problem *problem, const struct model *model,
                       struct normal *normal)
{
    for (int i = 0; i < problem->name_count; i++)
        if (problem->names[i].unknown >= 0)
            normal_expect(normal, problem->names[i].unknown, -model->names[i].added_w,
                          problem->spread_w);
    normal_expect(normal, problem->fitted_count, problem->mean_w - model->base_w,
                  2 * problem->spread_w);
    for (int i = 0; i < TRAIT_COUNT; i++) {
        struct prior prior = prior_of(problem, i);
        normal_expect(normal, problem->fitted_count + 1 + i, prior.value - model->traits[i],
                      prior.deviation);
    }
}

/* The traits before `free_traits` get their slopes, and so are solved for. */
static bool gather(const struct problem *problem, const struct model *model, double noise_w2,
                   int free_traits, struct normal *normal)
{
    int size = problem->fitted_count + 1 + TRAIT_COUNT;
    struct term *terms = calloc(2 * (size_t)size, sizeof *terms);
    int *places = calloc(2 * (size_t)size, sizeof *places);
    struct model nudged[TRAIT_COUNT];
    struct course course = {0}, courses[TRAIT_COUNT] = {{0}};
    bool ok = terms && places && normal_reset(normal, size) &&
              course_plot(&course, model, &problem->timeline);
    for (int i = 0; ok && i < free_traits; i++) {
        nudged[i] = *model;
        nudged[i].traits[i] += prior_of(problem, i).nudge;
        ok = course_plot(&courses[i], &nudged[i], &problem->timeline);
    }
    struct equation before = {terms, places, 0, problem->timeline.edges};
    struct equation row = {ok ? terms + size : NULL, ok ? places + size : NULL};
    for (size_t i = 0; ok && i < problem->rows.cell_count; i++) {
        const struct sample *sample = &problem->rows.cells[i].sample;
        double power_w = course_sample_w(&course, sample);
        find_terms(problem, &course, sample, &before, &row);
        for (int j = 0; j < free_traits; j++)
            add_term(&row, problem->fitted_count + 1 + j,
                     (course_sample_w(&courses[j], sample) - power_w) / prior_of(problem, j).nudge);
        normal_add(normal, row.terms, row.count, sample->power_w - power_w, 1 / noise_w2);
    }
    if (ok)
        add_priors(problem, model, normal);
    course_free(&course);
    for (int i = 0; i < TRAIT_COUNT; i++)
        course_free(&courses[i]);
    free(terms);
    free(places);
    return ok;
}

bool fit_equations(const struct problem *problem, const struct model *model, double noise_w2,
                   struct normal *normal)
{
    return gather(problem, model, noise_w2, 0, normal);
}

static double traits_score(const struct problem *problem, const struct model *model)
{
    double score = 0;
    for (int i = 0; i < TRAIT_COUNT; i++) {
        struct prior prior = prior_of(problem, i);
        score += pow((model->traits[i] - prior.value) / prior.deviation, 2);
    }
    return score;
}

/* Sets how well the model fits. */
static bool compare(const struct problem *problem, struct solution *solution)
{
    struct course course;
    if (!course_plot(&course, &solution->model, &problem->timeline))
        return false;
    double last_w = 0;
    solution->squares_w2 = solution->products_w2 = 0;
    for (size_t i = 0; i < problem->rows.cell_count; i++) {
        const struct sample *sample = &problem->rows.cells[i].sample;
        double misfit_w = sample->power_w - course_sample_w(&course, sample);
        solution->squares_w2 += misfit_w * misfit_w;
        solution->products_w2 += misfit_w * last_w;
        last_w = misfit_w;
    }
    course_free(&course);
    return true;
}

/* The cost that each round lowers. */
static double cost(const struct problem *problem, const struct solution *solution)
{
    const struct model *model = &solution->model;
    double sum = solution->squares_w2 / solution->noise_w2 + traits_score(problem, model) +
                 pow((model->base_w - problem->mean_w) / (2 * problem->spread_w), 2);
    for (int i = 0; i < model->name_count; i++)
        sum += pow(model->names[i].added_w / problem->spread_w, 2);
    return sum;
}

static void judge(const struct problem *problem, struct solution *solution)
{
    struct model *model = &solution->model;
    /* With few samples to spare the misfit says little, and a wide noise is assumed. */
    double count = (double)problem->rows.cell_count, powers = problem->fitted_count + 1;
    double spare = fmax(0, count - powers - 1), least_w2 = pow(LEAST_MISFIT * problem->mean_w, 2);
    double misfit_w2 =
        solution->squares_w2 / fmax(1, spare) + pow(problem->spread_w, 2) / (1 + pow(spare, 3));
    model->misfit_w = sqrt(misfit_w2);
    /* Samples whose misfits follow each other are worth fewer. */
    double alike = fmin(0.9, fmax(0, solution->products_w2 / (solution->squares_w2 + least_w2)));
    solution->noise_w2 =
        (misfit_w2 + least_w2) *
        fmax((1 + alike) / (1 - alike), count / (TELLING_ROWS + TELLING_ROWS_PER_NAME * powers));
    solution->score =
        fmin(spare, TELLING_ROWS) * log(misfit_w2 + 9 * least_w2) + traits_score(problem, model) +
        (model->guess == GUESS_EXPECTED ? 0 : UNEXPECTED_GUESS_SCORE) +
        (model->traits[TRAIT_RISE_S] + model->traits[TRAIT_FALL_S] > 0 ? RISE_SCORE : 0);
}

/* Returns how far the traits would move, where 1 is the longest step. */
static double find_step(const struct problem *problem, const struct solution *solution,
                        int free_traits, double *changes)
{
    const struct normal *normal = &solution->normal;
    int first = problem->fitted_count + 1;
    double least[TRAIT_COUNT], most[TRAIT_COUNT];
    for (int i = 0; i < TRAIT_COUNT; i++) {
        least[i] = i < free_traits ? fit_least(problem, i) - solution->model.traits[i] : 0;
        most[i] = i < free_traits ? INFINITY : 0;
    }
    memcpy(changes, normal->moments, normal->size * sizeof *changes);
    normal_solve_within(normal, changes, first, least, most);
    double length = 0;
    for (int i = 0; i < TRAIT_COUNT; i++)
        length = fmax(length, fabs(changes[first + i]) / prior_of(problem, i).longest_step);
    return length;
}

/* Takes as much of the step as helps. */
static bool take_step(const struct problem *problem, struct solution *solution, double *changes,
                      double part)
{
    double before = cost(problem, solution);
    for (int halving = 0; halving < HALVINGS; halving++, part = 0.5) {
        struct solution candidate = *solution;
        for (int i = 0; i < solution->normal.size; i++)
            changes[i] *= part;
        if (!model_copy(&candidate.model, &solution->model))
            return false;
        model_move(problem, &candidate.model, changes);
        bool ok = compare(problem, &candidate), helps = ok && cost(problem, &candidate) < before;
        free(helps ? solution->model.names : candidate.model.names);
        if (helps) {
            candidate.is_best |= before - cost(problem, &candidate) < LEAST_GAIN;
            *solution = candidate;
        }
        if (helps || !ok)
            return ok;
    }
    solution->is_best = true;
    return true;
}

bool fit_linearise(const struct problem *problem, struct solution *solution, int free_traits)
{
    if (!gather(problem, &solution->model, solution->noise_w2, free_traits, &solution->normal))
        return false;
    normal_factorise(&solution->normal);
    return true;
}

bool fit_solve(const struct problem *problem, struct solution *solution, int free_traits)
{
    double *changes = calloc((size_t)problem->fitted_count + 1 + TRAIT_COUNT, sizeof *changes);
    if (solution->noise_w2 == 0)
        solution->noise_w2 = pow(problem->spread_w / 10, 2);
    /* The misfit is not known yet, or is that of other names. */
    if (free_traits == 0)
        solution->squares_w2 = INFINITY;
    bool ok = changes && fit_linearise(problem, solution, free_traits);
    if (ok) {
        double length = find_step(problem, solution, free_traits, changes);
        solution->is_best = free_traits > 0 && length < 0.03;
        ok = take_step(problem, solution, changes, 1 / fmax(1, length));
        judge(problem, solution);
    }
    normal_free(&solution->normal);
    free(changes);
    return ok;
}
