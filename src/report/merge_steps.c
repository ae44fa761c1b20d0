/* The statistics of a job's steps, in one pass and bounded memory. */
#include "report/batches.h"
#include "report/merge.h"
#include "report/quantiles.h"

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
    double rows, count, energy_j; /* Of this lead. */
    double error_j, units, unit_energy_j;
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
    const struct energy *total = &step->total;
    double count = step->row->count;
    tally->rows++;
    tally->count += count;
    tally->energy_j = plus(tally->energy_j, total->energy_j);
    batches_add_row(&tally->batches, total, count);
    series_add(&tally->duration, total->duration_s, count);
    if (isnan(total->energy_j) || !total->complete)
        return;
    series_add(&tally->energy, total->energy_j, count);
    tally->error_j += total->error_j;
    if (step->row->units > 0) {
        tally->units += step->row->units;
        tally->unit_energy_j += total->energy_j;
    }
    rank_cost(tally->steps,
              (struct report_costly){step->row->step, count, step->start_s, total->energy_j / count,
                                     total->error_j / count, total->duration_s / count});
}

/* A record's own sums also hold the rows that were lost, and count overlapping steps once. */
static void add_lead(struct report *report, struct tally *tally, const struct share *lead)
{
    const struct record *record = lead->record;
    tally->rows = tally->count = 0;
    tally->energy_j = NAN;
    lead_each_step(report, lead, add_step, tally);
    bool own = record->ended && lead->same_scope && record->steps >= tally->count &&
               !lead_has_partners(report, lead);
    report->steps.rows += tally->rows;
    report->steps.count += own ? record->steps : tally->count;
    report->steps.energy_j =
        plus(report->steps.energy_j, own ? record->step_energy_j : tally->energy_j);
}

/* Without reading the steps, their energy is known only if every device's record logged them. */
static void add_up_records(struct report *report)
{
    struct report_steps *steps = &report->steps;
    bool *wanted = pool_array(&report->pool, report->record_count, sizeof *wanted);
    double duration_s = 0;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        wanted[i] = record->step_rows > 0 && report->shares[i].same_scope;
        if (report->shares[i].leads) {
            steps->rows += (double)record->step_rows;
            steps->count += record->steps;
            duration_s += record->steps * record->mean_step_duration_s;
        }
    }
    bool covered = choose_disjoint(report, wanted);
    for (size_t i = 0; covered && i < report->record_count; i++)
        if (wanted[i])
            steps->energy_j = plus(steps->energy_j, report->records[i]->step_energy_j);
    steps->step_energy_j.mean = steps->energy_j / steps->count;
    steps->step_duration_s.mean = duration_s / steps->count;
}

void merge_steps(struct report *report)
{
    struct report_steps *steps = &report->steps;
    struct tally tally = {steps};
    steps->energy_j = NAN;
    for (size_t i = 0; report->detailed && i < report->record_count; i++)
        if (report->shares[i].leads)
            add_lead(report, &tally, &report->shares[i]);
    steps->step_energy_j = series_finish(&tally.energy, &tally.batches.energy);
    steps->step_duration_s = series_finish(&tally.duration, &tally.batches.duration);
    steps->scatter = batches_scatter(&tally.batches);
    steps->error_j = tally.error_j / tally.energy.steps;
    steps->units = tally.units > 0 ? tally.units : NAN;
    steps->energy_per_unit_j = tally.unit_energy_j / steps->units;
    if (!report->detailed)
        add_up_records(report);

    if (steps->count == 0)
        steps->energy_j = 0 * report->total.energy_j;
    if (steps->energy_j > report->total.energy_j)
        steps->energy_j = report->total.energy_j;
    steps->outside_energy_j = report->total.energy_j - steps->energy_j;
}
