/* The statistics of a job's steps, in one pass and bounded memory. */
#include "base/quantiles.h"
#include "merge/batches.h"
#include "merge/step_sums.h"

/* Stricter than 5%, or one steady run in ten would show a trend in its energy or its time. */
#define TREND_CHANCE 0.01

struct series {
    struct quantiles quantiles;
    struct moments moments;
    double covariance; /* With the row's position, summed. */
    double sum, steps;
};

static void series_add(struct series *series, double total, double steps)
{
    double value = total / steps;
    quantiles_add(&series->quantiles, value);
    moments_add(&series->moments, value);
    series->covariance += (double)series->moments.count / 2 * (value - series->moments.mean);
    series->sum += total;
    series->steps += steps;
}

static struct spread series_finish(struct series *series, const struct batches *batches)
{
    double rows = (double)series->moments.count;
    double slope = series->covariance / (rows * (rows * rows - 1) / 12);
    struct spread spread = {
        .mean = series->sum / series->steps,
        .median = quantiles_at(&series->quantiles, 0.5),
        .p05 = quantiles_at(&series->quantiles, 0.05),
        .p95 = quantiles_at(&series->quantiles, 0.95),
        .least = rows ? series->moments.min : NAN,
        .most = rows ? series->moments.max : NAN,
        .deviation = moments_deviation(&series->moments),
        .trend = rows > 2 ? slope * (rows - 1) / series->moments.mean : NAN,
    };
    spread.trend_is_real = fabs(spread.trend) >= 0.001 &&
                           trend_of(batches->means, batches->count).p_value < TREND_CHANCE;
    quantiles_free(&series->quantiles);
    return spread;
}

struct tally {
    struct report_steps *steps;
    struct series energy, duration;
    struct row_batches batches;
    double error_j;
    struct lead_sums sums;
};

static void rank_cost(struct report_steps *steps, struct report_costly cost)
{
    size_t place = steps->costliest_count;
    steps->costliest_count += place < REPORT_COSTLIEST;
    for (; place > 0 && steps->costliest[place - 1].energy_j < cost.energy_j; place--)
        if (place < REPORT_COSTLIEST)
            steps->costliest[place] = steps->costliest[place - 1];
    if (place < REPORT_COSTLIEST)
        steps->costliest[place] = cost;
}

static void add_step(void *context, const struct report_step *step)
{
    struct tally *tally = context;
    const joules_result *total = &step->total;
    double count = step->row->count;
    tally->steps->rows++;
    lead_sums_add(&tally->sums, step);
    batches_add_row(&tally->batches, total, count);
    series_add(&tally->duration, total->duration_s, count);
    if (isnan(total->energy_j) || !total->complete)
        return;
    series_add(&tally->energy, total->energy_j, count);
    tally->error_j += total->error_j;
    rank_cost(tally->steps,
              (struct report_costly){step->row->step, count, step->start_s, total->energy_j / count,
                                     total->error_j / count, total->duration_s / count});
}

/* Adds steps that were taken at another time. Means are kept as sums, over `measured` steps. */
static void add_later(struct sums *all, const struct sums *part, double *measured)
{
    all->count += part->count;
    result_add(&all->total, part->total.energy_j, part->total.error_j);
    units_add(&all->units, &part->units);
    all->cause = *all->cause ? all->cause : part->cause;
    if (isnan(part->mean_j))
        return;
    all->mean_j += part->count * part->mean_j;
    all->mean_error_j += part->count * part->mean_error_j;
    *measured += part->count;
}

void merge_steps(struct report *report)
{
    struct report_steps *steps = &report->steps;
    struct sums *all = &steps->sums;
    struct tally tally = {steps};
    double measured = 0, duration_s = 0;
    *all = sums_unknown();
    all->mean_j = all->mean_error_j = 0;
    for (const struct share *lead = report->shares; lead < report->shares + report->record_count;
         lead++) {
        if (lead->lead != lead)
            continue;
        lead_sums_start(&tally.sums, report, lead);
        if (report->detailed)
            lead_each_step(report, lead, tally.sums.held, add_step, &tally);
        else
            steps->rows += (double)lead->record->step_rows;
        struct sums sums = lead_sums_finish(&tally.sums, report);
        add_later(all, &sums, &measured);
        duration_s += sums.count * lead->record->mean_step_duration_s;
    }
    all->mean_j /= measured;
    all->mean_error_j /= measured;

    steps->step_energy_j = series_finish(&tally.energy, &tally.batches.energy);
    steps->step_duration_s = series_finish(&tally.duration, &tally.batches.duration);
    steps->step_energy_j.mean = all->mean_j;
    if (!report->detailed)
        steps->step_duration_s.mean = duration_s / all->count;
    steps->scatter = batches_scatter(&tally.batches);
    steps->row_error_j = tally.error_j / tally.energy.steps;

    if (all->count == 0)
        all->total.energy_j = 0 * report->total.energy_j;
    if (all->total.energy_j > report->total.energy_j)
        all->total.energy_j = report->total.energy_j;
    steps->outside_energy_j = report->total.energy_j - all->total.energy_j;
}
