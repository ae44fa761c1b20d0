/*
 * A fit finds the power that each name adds, together with the traits of the device and its sensor
 * (see model.h). The misfit has several minima, so the search starts from several guesses and keeps
 * the best solution.
 *
 * Each name's bound covers what that solution leaves open, and the figures of every other plausible
 * one. A name whose bound is too wide is not separable, and keeps the plain curve's energy. The
 * rest get the model's.
 */
#include "analysis/fit.h"

#include "analysis/fit_state.h"
#include "base/duration.h"

#include <stdlib.h>

/* A guess is plausible if its score is this near to the best. */
#define PLAUSIBLE_SCORE 8.0
/* Names that cannot be separated are held if they take less than this part of the time. */
#define MINOR_PART 0.25

/* A start is given up once its score is this far behind the best, over the rounds it has had. */
#define HOPELESS_SCORE 90.0

/* The misfit has several minima, so the search begins from each of these. */
static const struct start {
    enum guess guess;
    double width, rise_s;
} starts[] = {{GUESS_EXPECTED, 1},
              {GUESS_EXPECTED, 1.6},
              {GUESS_EXPECTED, 1, 0.005},
              {GUESS_EXPECTED, 1, 0.015},
              {GUESS_OTHER_SHAPE, 1},
              {GUESS_OTHER_SHAPE, 1.6},
              {GUESS_OTHER_SHAPE, 0.9, 0.008},
              {GUESS_WHOLE_PERIOD, 1},
              {GUESS_WHOLE_PERIOD, 1, 0.008}};

enum { START_COUNT = sizeof starts / sizeof *starts, ROUNDS = 10 };
/* With more, each round is slow, and starts are given up sooner. */
enum { MANY_NAMES = 64 };

static bool is_worth_trying(const struct problem *problem, const struct start *start)
{
    const struct response *response = fit_response(problem);
    if (response->shape == RESPONSE_COUNTER)
        return start->guess == GUESS_EXPECTED && start->width == 1;
    bool is_whole =
        response->shape == RESPONSE_WINDOW && response->width_s > 0.8 * response->period_s;
    return !is_whole || (start->guess != GUESS_WHOLE_PERIOD && start->width == 1);
}

/* Returns the best of the solutions, or NULL if out of memory. */
static struct solution *search(const struct problem *problem, struct solution *solutions)
{
    struct solution *best = solutions;
    for (int round = 0; round <= ROUNDS; round++) {
        double behind = fmax(HOPELESS_SCORE / fmax(1, round), 2 * PLAUSIBLE_SCORE);
        if (problem->fitted_count > MANY_NAMES)
            behind = HOPELESS_SCORE / pow(3, round);
        double hopeless = round == 0 ? INFINITY : best->score + behind;
        for (int i = 0; i < START_COUNT; i++) {
            struct solution *solution = &solutions[i];
            if (round == 0) {
                solution->score = INFINITY;
                solution->is_best = !is_worth_trying(problem, &starts[i]);
                if (!model_begin(problem, starts[i].guess, &solution->model))
                    return NULL;
                solution->model.traits[TRAIT_WIDTH] = log(starts[i].width);
                solution->model.traits[TRAIT_RISE_S] = solution->model.traits[TRAIT_FALL_S] =
                    starts[i].rise_s;
            }
            int free_traits = round == 0 ? 0 : starts[i].rise_s > 0 ? TRAIT_COUNT : TRAIT_RISE_S;
            if (!solution->is_best && solution->score <= hopeless &&
                !fit_solve(problem, solution, free_traits))
                return NULL;
        }
        for (int i = 0; i < START_COUNT; i++)
            best = solutions[i].score < best->score ? &solutions[i] : best;
    }
    return best;
}

/* Widens each bound to reach the figure of every plausible solution. */
static bool allow_for_others(const struct problem *problem, const struct solution *solutions,
                             const struct solution *best, const struct finding *figures)
{
    size_t count = problem->name_count;
    struct finding *others = calloc(count, sizeof *others);
    double *apart_j = calloc(count, sizeof *apart_j);
    bool ok = others && apart_j;
    for (const struct solution *each = solutions; ok && each < solutions + START_COUNT; each++) {
        if (each == best || each->score > best->score + PLAUSIBLE_SCORE)
            continue;
        ok = fit_attribute(problem, &each->model, true, others, NULL);
        for (size_t i = 0; i < count; i++)
            apart_j[i] = fmax(apart_j[i], fabs(others[i].shift_j - figures[i].shift_j));
    }
    for (size_t i = 0; ok && i < count; i++)
        problem->findings[i].error_j = hypot(problem->findings[i].error_j, apart_j[i]);
    free(others);
    free(apart_j);
    return ok;
}

/*
 * If a plausible response would hide a name, flat samples fit any power for it, and prove nothing.
 */
static bool find_hidden(const struct problem *problem, const struct solution *solutions,
                        const struct solution *best)
{
    double squares_w2 = 0;
    for (size_t i = 0; i < problem->rows.cell_count; i++)
        squares_w2 += pow(problem->rows.cells[i].sample.power_w - problem->mean_w, 2);
    bool ok = true, is_flat = squares_w2 < 2 * best->squares_w2;
    for (enum guess guess = 0; ok && guess < GUESS_COUNT; guess++) {
        bool plausible = guess == GUESS_EXPECTED ||
                         (is_flat && is_worth_trying(problem, &(struct start){guess, 1}));
        for (int i = 0; i < START_COUNT; i++)
            plausible |=
                starts[i].guess == guess && solutions[i].score <= best->score + PLAUSIBLE_SCORE;
        struct model model = {0};
        ok = !plausible ||
             (model_begin(problem, guess, &model) && fit_find_hidden(problem, &model, best));
        free(model.names);
    }
    return ok;
}

static bool bound_names(const struct problem *problem, const struct solution *solutions,
                        struct solution *best, struct finding *figures)
{
    bool ok = fit_attribute(problem, &best->model, true, figures, NULL) &&
              fit_linearise(problem, best, TRAIT_COUNT) && fit_doubt(problem, best, figures);
    normal_free(&best->normal);
    return ok && allow_for_others(problem, solutions, best, figures) &&
           find_hidden(problem, solutions, best);
}

/* The factor from the chosen samples to all of them. */
static double scale(const struct fit_name *name)
{
    return name->chosen_edges ? fmax(1, (double)name->edges / name->chosen_edges) : INFINITY;
}

static void find_allowances(struct problem *problem)
{
    struct time_range range = problem->range;
    const struct curve *curve = &problem->history->curve;
    for (size_t i = 0; i < problem->whole->count; i++) {
        const struct name_edge *edge = &problem->whole->edges[i];
        int64_t time_ns = clamp_ns(edge->time_ns, range.start_ns, range.end_ns);
        problem->names[edge->name].allowed_j -= edge->sign * curve_at(curve, time_ns).energy_j;
    }
    for (struct fit_name *name = problem->names; name < problem->names + problem->name_count;
         name++)
        name->allowed_j = SEPARABLE_PART * fmax(name->allowed_j, problem->mean_w * name->time_s);
}

/*
 * Takes the names that repeat but cannot be separated out of the model, since their powers would
 * only be the prior's. If they are few, they are held at the plain curve. If they are many, they
 * are left out and the rest are fitted again, because holding them would also hold the names around
 * them. Returns how many names are left, or -1 if out of memory.
 */
static int drop_inseparable(const struct problem *problem, struct solution *best)
{
    int left = 0;
    double held_s = 0;
    for (int i = 0; i < problem->name_count; i++) {
        const struct fit_name *name = &problem->names[i];
        double *error_j = &problem->findings[i].error_j;
        *error_j = name->chosen_edges ? *error_j * scale(name) : INFINITY;
        if (name->repeats < FIT_LEAST_REPEATS)
            continue;
        bool separable = name->unknown >= 0 && *error_j <= name->allowed_j;
        *error_j = separable ? *error_j : INFINITY;
        best->model.names[i].is_held = !separable;
        held_s += separable ? 0 : name->time_s;
        left += separable;
    }
    if (left == 0 || held_s < MINOR_PART * problem->near_s)
        return left;
    for (int i = 0; i < problem->name_count; i++)
        if (best->model.names[i].is_held)
            best->model.names[i] = (struct model_name){0};
    return fit_solve(problem, best, 0) ? left : -1;
}

/* `before` has the figures from before any name was dropped, and room for as many again. */
static bool attribute(const struct problem *problem, struct model *model, struct finding *before)
{
    struct finding *after = before + problem->name_count, *findings = problem->findings;
    struct headway end;
    if (!fit_attribute(problem, model, true, after, &end))
        return false;
    if (end.held_j != 0 && end.sharpened_j > 0) {
        model->held_part = end.held_j / (end.sharpened_j + end.repaid_j);
        if (!fit_attribute(problem, model, true, after, NULL))
            return false;
    }
    if (!fit_find_flaws(problem, model))
        return false;
    for (int i = 0; i < problem->name_count; i++) {
        const struct fit_name *name = &problem->names[i];
        if (isfinite(findings[i].error_j))
            findings[i].error_j += fabs(after[i].shift_j - before[i].shift_j) * scale(name);
        model->names[i].error_j =
            hypot(findings[i].error_j, findings[i].flaw_j) / fmax(1, name->edges / 2.0);
        if (model->names[i].is_fitted && isfinite(findings[i].error_j))
            model->error_j = fmax(model->error_j, model->names[i].error_j);
    }
    for (int i = 0; i < problem->name_count; i++)
        if (problem->names[i].repeats < FIT_LEAST_REPEATS) {
            model->names[i].error_j = fmin(model->names[i].error_j, model->error_j);
            findings[i].error_j = INFINITY;
        }
    return fit_attribute(problem, model, false, findings, NULL);
}

static bool solve(struct problem *problem, struct model *model)
{
    struct solution solutions[START_COUNT] = {0}, *best = search(problem, solutions);
    struct finding *figures = calloc(2 * (size_t)problem->name_count, sizeof *figures);
    find_allowances(problem);
    int left = best && figures && bound_names(problem, solutions, best, figures)
                   ? drop_inseparable(problem, best)
                   : -1;
    bool ok = left == 0 || (left > 0 && attribute(problem, &best->model, figures));
    if (ok && left > 0) {
        *model = best->model;
        best->model.names = NULL;
    }
    for (int i = 0; i < START_COUNT; i++)
        free(solutions[i].model.names);
    free(figures);
    return ok;
}

bool fit(const struct timeline *timeline, const struct history_copy *history,
         struct time_range range, struct model *model, struct finding *findings)
{
    struct problem problem = {timeline,
                              history,
                              range,
                              findings,
                              calloc((size_t)timeline->name_count + 1, sizeof *problem.names),
                              timeline->name_count};
    *model = (struct model){0};
    bool ok = problem.names && fit_choose(&problem);
    if (ok && problem.rows.cell_count > FIT_LEAST_REPEATS && problem.mean_w > 0)
        ok = solve(&problem, model);
    for (int i = 0; i < problem.name_count; i++) {
        if (!model->names)
            findings[i] = (struct finding){findings[i].is_mixture, .error_j = INFINITY};
        findings[i].cause = ok ? fit_cause(&problem, i) : CAUSE_CROWDED;
    }
    timeline_free(&problem.timeline);
    free(problem.rows.cells);
    free(problem.names);
    return ok;
}
