/* Solves the phase fit, and says how far the answer can be trusted. */
#include "analysis/fit.h"

#include <math.h>
#include <stdlib.h>

enum { STATES = TIMELINE_STATE_LIMIT, NAMES = TIMELINE_NAME_LIMIT };

/* Scores are twice the negative log likelihood. */
#define UNEXPECTED_SHAPE_SCORE 6.0
#define PLAUSIBLE_SCORE 8.0
/* The model is never exact, so more readings than this do not sharpen the choice of window. */
#define MOST_TELLING_READINGS 50.0
/* Nor does a misfit below this part of the mean power. */
#define LEAST_MISFIT 0.015

struct solution {
    double score;
    double telling; /* How many readings the score counts. */
    double misfit_w2;
    double noise_w2;
    double ridge;
    double powers_w[STATES];
};

struct solver {
    const struct fit *fit;
    int size;
    double mean_w;
    double spread_w;         /* How far a state's power may be from its prior. */
    double priors_w[STATES]; /* The plain curve's answer. */
    double times_s[STATES];
    double time_s;
    double energy_j;
    double factor[STATES * (STATES + 1) / 2];
    struct solution solutions[FIT_GUESSES];
    double powers_w[STATES]; /* The answer. */
};

static int at(int row, int column)
{
    return row >= column ? row * (row + 1) / 2 + column : column * (column + 1) / 2 + row;
}

static double dot(const double *a, const double *b, int size)
{
    double sum = 0;
    for (int i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

/* The Cholesky factor of the matrix with `ridge` added to its diagonal. */
static void factorise(struct solver *solver, const double *matrix, double ridge)
{
    double *factor = solver->factor;
    for (int i = 0; i < solver->size; i++)
        for (int j = 0; j <= i; j++) {
            double rest = matrix[at(i, j)] - dot(&factor[at(i, 0)], &factor[at(j, 0)], j);
            factor[at(i, j)] = i == j ? sqrt(fmax(rest, 0) + ridge) : rest / factor[at(j, j)];
        }
}

static void substitute(const struct solver *solver, const double *right, double *answer)
{
    const double *factor = solver->factor;
    for (int i = 0; i < solver->size; i++)
        answer[i] = (right[i] - dot(&factor[at(i, 0)], answer, i)) / factor[at(i, i)];
    for (int i = solver->size - 1; i >= 0; i--) {
        for (int j = i + 1; j < solver->size; j++)
            answer[i] -= factor[at(j, i)] * answer[j];
        answer[i] /= factor[at(i, i)];
    }
}

/* Least squares, drawn towards the priors by `ridge`. Returns the sum of squared residuals. */
static double regress(struct solver *solver, const struct normal *normal, double ridge,
                      double *powers_w)
{
    double right[STATES] = {0};
    for (int i = 0; i < solver->size; i++)
        right[i] = normal->moments[i] + ridge * solver->priors_w[i];
    factorise(solver, normal->matrix, ridge);
    substitute(solver, right, powers_w);

    double squares_w2 = solver->fit->squares_w2 - 2 * dot(powers_w, normal->moments, solver->size);
    for (int i = 0; i < solver->size; i++)
        for (int j = 0; j < solver->size; j++)
            squares_w2 += powers_w[i] * normal->matrix[at(i, j)] * powers_w[j];
    return fmax(0, squares_w2);
}

/* Makes the states add up to the curve, with none below zero. */
static void constrain(const struct solver *solver, double *powers_w)
{
    for (int i = 0; i < solver->size; i++)
        powers_w[i] = fmax(0, powers_w[i]);
    double scale = solver->energy_j / dot(powers_w, solver->times_s, solver->size);
    for (int i = 0; i < solver->size; i++)
        powers_w[i] *= scale;
}

static void solve_guess(struct solver *solver, int guess)
{
    const struct fit *fit = solver->fit;
    const struct normal *normal = &fit->guesses[guess];
    struct solution *solution = &solver->solutions[guess];
    double spread_w2 = pow(solver->spread_w, 2);
    double least_w2 = pow(0.003 * solver->mean_w, 2);
    double unknowns = 0;
    for (int i = 0; i < solver->size; i++)
        unknowns += fmin(1, 4 * normal->matrix[at(i, i)]);

    /* With few readings to spare, the residuals say little, and a wide noise is assumed. */
    double squares_w2 = regress(solver, normal, 1e-3, solution->powers_w);
    double spare = fmax(0, fit->count - unknowns), doubt = 1 / (1 + spare * spare);
    solution->noise_w2 = least_w2 + squares_w2 / fmax(1, spare) + doubt * spread_w2 / 4;
    /* Variety that is only timing error must not pass for information. */
    double ridge = solution->ridge =
        solution->noise_w2 / spread_w2 + normal->timing_noise / fit->count;
    squares_w2 = regress(solver, normal, ridge, solution->powers_w);
    solution->telling = fmin(spare, MOST_TELLING_READINGS);
    solution->misfit_w2 = pow(LEAST_MISFIT * solver->mean_w, 2) + squares_w2 / fit->count;
    solution->score = solution->telling * log(solution->misfit_w2) +
                      (guess < FIT_LAGS ? 0 : UNEXPECTED_SHAPE_SCORE) +
                      pow(fit_lags_ms[guess % FIT_LAGS] * 1e-3 / LAG_DEVIATION_S, 2);
    constrain(solver, solution->powers_w);
}

/*
 * The true lag lies between two guesses, and a wrong shape can mimic that. So a shape's best
 * solution is moved to the lowest point of the parabola through its misfit and its neighbours'.
 */
static void refine_lag(struct solver *solver, struct solution *solutions)
{
    int best = 0;
    for (int i = 1; i < FIT_LAGS; i++)
        best = solutions[i].score < solutions[best].score ? i : best;
    if (best == 0 || best == FIT_LAGS - 1)
        return;
    struct solution *solution = &solutions[best];
    double before_ms = fit_lags_ms[best - 1] - fit_lags_ms[best],
           after_ms = fit_lags_ms[best + 1] - fit_lags_ms[best];
    double fall = (solution[-1].misfit_w2 - solution->misfit_w2) / before_ms;
    double rise = (solution[1].misfit_w2 - solution->misfit_w2) / after_ms;
    if (!(fall < 0 && rise > 0))
        return;
    double bend = (rise - fall) / (after_ms - before_ms),
           shift_ms = (bend * after_ms - rise) / (2 * bend);
    double part = shift_ms / (shift_ms < 0 ? before_ms : after_ms);
    for (int i = 0; i < solver->size; i++)
        solution->powers_w[i] +=
            part * (solution[shift_ms < 0 ? -1 : 1].powers_w[i] - solution->powers_w[i]);
    solution->score +=
        solution->telling * log(fmax(0.25, 1 - bend * shift_ms * shift_ms / solution->misfit_w2));
}

/* The time in each state in which a name is open. Returns their sum. */
static double times_of(const struct solver *solver, const struct timeline *timeline, int name,
                       double *times_s)
{
    double time_s = 0;
    for (int i = 0; i < solver->size; i++)
        time_s += times_s[i] = timeline->names[i] >> name & 1 ? solver->times_s[i] : 0;
    return time_s;
}

/* The bound on a name's energy if the guess whose factor the solver holds is right. */
static double guess_error_j(const struct solver *solver, int guess, bool plausible,
                            const double *times_s, double time_s)
{
    const struct fit *fit = solver->fit;
    const struct solution *solution = &solver->solutions[guess];
    /* The sum is fixed, so only the name's contrast with the rest is uncertain. */
    double contrast_s[STATES] = {0}, answer[STATES] = {0}, part = time_s / solver->time_s;
    for (int i = 0; i < solver->size; i++)
        contrast_s[i] = times_s[i] - part * solver->times_s[i];
    substitute(solver, contrast_s, answer);
    double leverage_s2 = dot(contrast_s, answer, solver->size);
    double timing_noise = fit->guesses[guess].timing_noise;
    double noise_w2 = solution->noise_w2 + pow(solver->spread_w, 2) * timing_noise / fit->count;

    /* Timing errors flatten contrasts, by their share of the variety that the fit rests on. */
    double contrast_time_s = time_s * (1 - part);
    double flattening = contrast_time_s > 0 ? timing_noise * leverage_s2 / pow(time_s, 2) : 0;
    /* Real changes of power are not sharp, so variety that is little more than that tells nothing.
     */
    if (contrast_time_s > 0 && fit->guesses[guess].edge_noise * leverage_s2 > pow(time_s, 2) / 2)
        return INFINITY;
    if (!plausible)
        return 0;
    double apart_j = dot(times_s, solution->powers_w, solver->size) -
                     dot(times_s, solver->powers_w, solver->size);
    return hypot(Z95 * sqrt(noise_w2 * leverage_s2), apart_j) +
           fmin(1, flattening) * 2 * solver->spread_w * contrast_time_s;
}

/* Averages the guesses' solutions by their likelihoods. Returns the best score. */
static double blend(struct solver *solver)
{
    double best = INFINITY, weights = 0;
    for (int i = 0; i < solver->fit->guess_count; i++)
        best = fmin(best, solver->solutions[i].score);
    for (int i = 0; i < solver->fit->guess_count; i++) {
        const struct solution *solution = &solver->solutions[i];
        double weight = exp((best - solution->score) / 2);
        weights += weight;
        for (int j = 0; weight > 0 && j < solver->size; j++)
            solver->powers_w[j] += weight / weights * (solution->powers_w[j] - solver->powers_w[j]);
    }
    return best;
}

static void correct_names(struct solver *solver, const struct timeline *timeline,
                          struct correction *corrections)
{
    const struct fit *fit = solver->fit;
    double best = blend(solver), errors_j[NAMES] = {0}, times_s[STATES];
    /* If the expected response hides a name, flat readings fit any other, and prove nothing by it.
     */
    for (int i = 0; i < fit->guess_count; i++) {
        bool plausible = solver->solutions[i].score <= best + PLAUSIBLE_SCORE;
        if (!plausible && !(i < FIT_LAGS && fit_lags_ms[i] == 0))
            continue;
        factorise(solver, fit->guesses[i].matrix, solver->solutions[i].ridge);
        for (int name = 0; name < NAMES; name++) {
            double time_s = times_of(solver, timeline, name, times_s);
            if (time_s > 0)
                errors_j[name] =
                    fmax(errors_j[name], guess_error_j(solver, i, plausible, times_s, time_s));
        }
    }
    for (int name = 0; name < NAMES; name++) {
        double time_s = times_of(solver, timeline, name, times_s), plain_j = 0;
        if (time_s <= 0)
            continue;
        for (int i = 0; i < solver->size; i++)
            plain_j += times_s[i] > 0 ? fit->states[i].plain_j : 0;
        double energy_j = dot(times_s, solver->powers_w, solver->size), power_w = energy_j / time_s;
        double most_w = fmin(BURST_OVER_CEILING * fit->ceiling_w, solver->energy_j / time_s);
        corrections[name].energy_j += energy_j - plain_j;
        corrections[name].error_j += errors_j[name];
        corrections[name].blurred_j += fmax(most_w - power_w, power_w - fit->floor_w) * time_s;
    }
}

bool fit_solve(const struct fit *fit, const struct timeline *timeline,
               struct correction corrections[TIMELINE_NAME_LIMIT])
{
    for (int i = 0; i < fit->state_count; i++)
        for (int name = 0; name < NAMES; name++)
            if (timeline->names[i] >> name & 1)
                corrections[name].variance_j2 += fit->states[i].variance_j2;
    struct solver *solver = calloc(1, sizeof *solver);
    if (!solver)
        return false;
    solver->fit = fit;
    solver->size = fit->state_count;
    for (int i = 0; i < solver->size; i++) {
        solver->times_s[i] = fit->states[i].fitted_s;
        solver->time_s += fit->states[i].fitted_s;
        solver->energy_j += fit->states[i].plain_j;
    }

    if (fit->count > 0 && solver->energy_j > 0) {
        solver->mean_w = solver->energy_j / solver->time_s;
        solver->spread_w = fmax(fit->ceiling_w - fit->floor_w, solver->mean_w) / 3;
        for (int i = 0; i < solver->size; i++)
            solver->priors_w[i] = solver->times_s[i] > 0
                                      ? fit->states[i].plain_j / solver->times_s[i]
                                      : solver->mean_w;
        for (int i = 0; i < fit->guess_count; i++)
            solve_guess(solver, i);
        for (int i = 0; i < fit->guess_count; i += FIT_LAGS)
            refine_lag(solver, &solver->solutions[i]);
        correct_names(solver, timeline, corrections);
    }
    free(solver);
    return true;
}
