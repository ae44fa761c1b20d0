#include "analysis/costs.h"

#include "analysis/normal.h"
#include "analysis/response.h"

#include <string.h>

enum {
    LEAST_SPANS = 2 * WORK_KINDS, /* As many again as there are costs, to judge the rest by. */
    IDLE_SPANS_KEPT = 4096,
};

/* A fit is used if it leaves no more than this unexplained, */
#define MOST_MISFIT 0.4
/* and knows the prompts' part of the energy to within this. */
#define MOST_PROMPT_DOUBT 0.25
/* A span without requests held other work if it drew this much more than some busy span. */
#define MOST_IDLE_OVER_BUSY 1.1
/* No span is taken to be measured or modelled more closely than this. */
#define LEAST_MISFIT 0.01

static double idle_or_zero_w(const struct costs *costs)
{
    return isnan(costs->idle_w) ? 0 : costs->idle_w;
}

static double charge_j(const struct costs *costs, const double work[WORK_KINDS])
{
    double sum_j = 0;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        sum_j += costs->cost_j[kind] * work[kind];
    return sum_j;
}

static double charge_variance_j2(const struct costs *costs, const double work[WORK_KINDS])
{
    double variance_j2 = 0;
    for (int i = 0; i < WORK_KINDS; i++)
        for (int j = 0; j < WORK_KINDS; j++)
            variance_j2 += work[i] * costs->covariance_j2[i][j] * work[j];
    return fmax(variance_j2, 0);
}

/*
 * The costs' own uncertainty moves energy between requests whose work differs. The misfit says how
 * far the model is from the engine, and is taken to hold for a request's whole life, since a
 * request of an unusual kind is wrong in the same direction in every span.
 */
struct priced costs_price(const struct costs *costs, const struct share_terms *terms)
{
    struct priced priced = {terms->measured_j - idle_or_zero_w(costs) * terms->time_s,
                            terms->sensor_error_j + costs->idle_error_w * terms->time_s,
                            isnan(terms->measured_j) ? NAN : costs->idle_w * terms->open_s};
    if (costs->fitted) {
        priced.energy_j += charge_j(costs, terms->excess);
        priced.error_j +=
            terms->guessed_j + Z95 * hypot(sqrt(charge_variance_j2(costs, terms->excess)),
                                           costs->misfit * terms->overlap_j);
    } else {
        priced.error_j += terms->at_stake_j;
    }
    return priced;
}

struct priced costs_of_work(const struct costs *costs, const double work[WORK_KINDS])
{
    double energy_j = costs->fitted ? charge_j(costs, work) : NAN;
    return (struct priced){
        energy_j, Z95 * hypot(sqrt(charge_variance_j2(costs, work)), costs->misfit * energy_j),
        NAN};
}

void evidence_add_work(struct cost_evidence *evidence, const double work[WORK_KINDS], double time_s,
                       double energy_j)
{
    double row[COST_COLUMNS] = {[COLUMN_TIME] = time_s, [COLUMN_ENERGY] = energy_j};
    memcpy(row, work, WORK_KINDS * sizeof *work);
    for (int i = 0; i < COST_COLUMNS; i++) {
        evidence->sums[i] += row[i];
        for (int j = 0; j < COST_COLUMNS; j++)
            evidence->products[i][j] += row[i] * row[j];
    }
    evidence->count++;
}

void evidence_add_busy(struct cost_evidence *evidence, double power_w)
{
    if (!evidence->was_busy || power_w < evidence->lowest_busy_w)
        evidence->lowest_busy_w = power_w;
    evidence->was_busy = true;
}

void evidence_add_idle(struct cost_evidence *evidence, double power_w)
{
    evidence->idle_w.most = IDLE_SPANS_KEPT;
    quantiles_add(&evidence->idle_w, power_w);
}

void evidence_free(struct cost_evidence *evidence)
{
    quantiles_free(&evidence->idle_w);
}

/*
 * Time without requests may hold other work, such as loading a model. So the idle power is its
 * median, is never above that of a busy span, and may be as low as its lowest tenth. If the median
 * is of other work, the lowest tenth is used, unless that is too.
 */
static void find_idle(struct cost_evidence *evidence, struct costs *costs)
{
    double median_w = quantiles_at(&evidence->idle_w, 0.5);
    double low_w = quantiles_at(&evidence->idle_w, 0.1);
    double busy_w = evidence->was_busy ? evidence->lowest_busy_w : INFINITY;
    if (!(low_w <= MOST_IDLE_OVER_BUSY * busy_w)) {
        costs->idle_error_w = evidence->lowest_busy_w;
        return;
    }
    costs->idle_w = fmin(median_w > MOST_IDLE_OVER_BUSY * busy_w ? low_w : median_w, busy_w);
    costs->idle_error_w =
        fmax(costs->idle_w - low_w, fmin(median_w, MOST_IDLE_OVER_BUSY * busy_w) - costs->idle_w);
}

/* The sum over the spans of the square of (factors . columns). */
static double sum_of_squares(const struct cost_evidence *evidence, const double *factors)
{
    double sum = 0;
    for (int i = 0; i < COST_COLUMNS; i++)
        for (int j = 0; j < COST_COLUMNS; j++)
            sum += factors[i] * evidence->products[i][j] * factors[j];
    return fmax(sum, 0);
}

/*
 * Factorises the equations for spans with this scatter. No kind of work can cost more than all the
 * energy, which is all that is assumed, but those in `pinned` cost nothing.
 */
static bool factorise(struct normal *normal, const struct cost_evidence *evidence,
                      const struct costs *costs, double scatter_j, unsigned pinned)
{
    if (!normal_reset(normal, WORK_KINDS))
        return false;
    double idle_w = idle_or_zero_w(costs), weight = 1 / (scatter_j * scatter_j);
    double above_j = evidence->sums[COLUMN_ENERGY] - idle_w * evidence->sums[COLUMN_TIME];
    for (int i = 0; i < WORK_KINDS; i++) {
        const double *products = evidence->products[i];
        normal_add_sums(normal, i, products,
                        products[COLUMN_ENERGY] - idle_w * products[COLUMN_TIME], weight);
        double most_j = above_j / fmax(evidence->sums[i], 1);
        bool is_free = evidence->sums[i] > 0 && !(pinned & 1U << i);
        normal_expect(normal, i, 0, is_free ? most_j : 1e-9 * most_j);
    }
    normal_factorise(normal);
    return true;
}

/* Least squares, again without the most negative cost until none is negative. */
static bool solve(struct normal *normal, const struct cost_evidence *evidence, struct costs *costs,
                  double scatter_j)
{
    for (unsigned pinned = 0; factorise(normal, evidence, costs, scatter_j, pinned);) {
        memcpy(costs->cost_j, normal->moments, sizeof costs->cost_j);
        normal_solve(normal, costs->cost_j);
        int worst = 0;
        for (int i = 0; i < WORK_KINDS; i++) {
            costs->cost_j[i] = pinned & 1U << i ? 0 : costs->cost_j[i];
            if (costs->cost_j[i] * evidence->sums[i] < costs->cost_j[worst] * evidence->sums[worst])
                worst = i;
        }
        if (!(costs->cost_j[worst] < 0))
            return true;
        pinned |= 1U << worst;
    }
    return false;
}

struct costs costs_fit(struct cost_evidence *evidence, double idle_w)
{
    struct costs costs = {.idle_w = idle_w};
    if (isnan(idle_w))
        find_idle(evidence, &costs);
    double factors[COST_COLUMNS] = {[COLUMN_TIME] = -idle_or_zero_w(&costs), [COLUMN_ENERGY] = 1};
    double above_j =
        evidence->sums[COLUMN_ENERGY] + factors[COLUMN_TIME] * evidence->sums[COLUMN_TIME];
    if (evidence->count < LEAST_SPANS || !(above_j > 0))
        return costs;

    struct normal normal = {0};
    double usual_j = sqrt(sum_of_squares(evidence, factors) / evidence->count);
    bool solved = solve(&normal, evidence, &costs, LEAST_MISFIT * usual_j);
    for (int i = 0; i < WORK_KINDS; i++)
        factors[i] = -costs.cost_j[i];
    double scatter_j = sqrt(sum_of_squares(evidence, factors) / (evidence->count - WORK_KINDS));
    costs.misfit = fmax(scatter_j / usual_j, LEAST_MISFIT);
    scatter_j = costs.misfit * usual_j;

    /* A cost that was pinned to zero is no better known for that. */
    solved = solved && solve(&normal, evidence, &costs, scatter_j) &&
             factorise(&normal, evidence, &costs, scatter_j, 0);
    for (int i = 0; solved && i < WORK_KINDS; i++) {
        costs.covariance_j2[i][i] = 1;
        normal_solve(&normal, costs.covariance_j2[i]);
    }
    normal_free(&normal);
    double prompts[WORK_KINDS] = {evidence->sums[WORK_PROMPT], evidence->sums[WORK_PROMPT_CONTEXT]};
    costs.fitted = solved && costs.misfit <= MOST_MISFIT &&
                   Z95 * sqrt(charge_variance_j2(&costs, prompts)) <= MOST_PROMPT_DOUBT * above_j;
    return costs;
}
