/*
 * The figures of a job's steps, in one pass and bounded memory.
 *
 * Their spread comes from the joined rows, but their sums do not. Records that logged the same
 * steps on different devices each give their own sums: those of their closing row, which come from
 * the whole fit, or else those of their rows. Such devices are said to be held. The rest of the
 * devices are measured over the reference's steps, by the join.
 */
#include "base/quantiles.h"
#include "merge/batches.h"
#include "merge/row_sum.h"

/* Stricter than 5%, or one steady run in ten would show a trend in its energy or its time. */
#define TREND_CHANCE 0.01

struct step_series {
    struct quantiles quantiles;
    struct moments moments;
    double covariance; /* With the row's position, summed. */
    double sum, steps;
};

static void series_add(struct step_series *series, double total, double steps)
{
    double value = total / steps;
    quantiles_add(&series->quantiles, value);
    moments_add(&series->moments, value);
    series->covariance += (double)series->moments.count / 2 * (value - series->moments.mean);
    series->sum += total;
    series->steps += steps;
}

static struct spread series_finish(struct step_series *series, const struct batches *batches)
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

static void rank_cost(struct report_steps *steps, struct report_costly cost)
{
    size_t rank = steps->costliest_count;
    steps->costliest_count += rank < REPORT_COSTLIEST;
    for (; rank > 0 && steps->costliest[rank - 1].energy_j < cost.energy_j; rank--)
        if (rank < REPORT_COSTLIEST)
            steps->costliest[rank] = steps->costliest[rank - 1];
    if (rank < REPORT_COSTLIEST)
        steps->costliest[rank] = cost;
}

struct step_totals {
    struct report *report;
    struct step_series energy, duration;
    struct row_batches batches;
    double error_j;
    /* For the reference whose steps are being read: */
    const struct report_input *reference;
    struct row_sum own, rest;
    bool *held;  /* For each of the report's devices. */
    bool *holds; /* For each input: its own sums are used. */
};

/* Holds the input's devices in the total, unless one of them is held already. */
static bool hold(const struct report *report, const struct report_input *input, bool *held)
{
    for (size_t i = 0; i < input->record->device_count; i++)
        if (held[input->devices[i]])
            return false;
    for (size_t i = 0; i < input->record->device_count; i++)
        held[input->devices[i]] = is_in_total(report, input, i);
    return true;
}

static bool has_closing_sums(const struct report_input *input)
{
    const struct record *record = input->record;
    return input->same_scope && record->sums_stated && record->steps.count >= record->row_steps;
}

static bool needs_rows(const struct report_input *input)
{
    return (input->reads_rows || !input->record->ended) &&
           (!has_closing_sums(input) || isnan(input->record->steps.mean_error_j));
}

/* A rank that leaves devices to another is incomplete alone, which is no fault of the job's. */
static void add_own_row(struct row_sum *sum, const struct record_row *row)
{
    joules_result total = row_in_total(sum->report, sum->input, row);
    total.complete |= sum->input->record->left_kinds != 0;
    row_sum_add(sum, row, &total);
}

static void add_rest(void *context, const struct report_step *step)
{
    struct step_totals *totals = context;
    struct record_row row = *step->row;
    row.device = -1;
    if (!isnan(step->rest.energy_j))
        row_sum_add(&totals->rest, &row, &step->rest);
}

static void add_step(void *context, const struct report_step *step)
{
    struct step_totals *totals = context;
    const joules_result *total = &step->total;
    double count = step->row->count;
    totals->report->steps.rows++;
    if (needs_rows(totals->reference))
        add_own_row(&totals->own, step->row);
    add_rest(totals, step);
    batches_add_row(&totals->batches, total, count);
    series_add(&totals->duration, total->duration_s, count);
    if (isnan(total->energy_j) || !total->complete)
        return;
    series_add(&totals->energy, total->energy_j, count);
    totals->error_j += total->error_j;
    rank_cost(&totals->report->steps,
              (struct report_costly){step->row->step, count, step->start_s, total->energy_j / count,
                                     total->error_j / count, total->duration_s / count});
}

static void read_steps(struct step_totals *totals, const struct report_input *reference,
                       struct pool *pool)
{
    struct report *report = totals->report;
    totals->reference = reference;
    totals->own = totals->rest = row_sum_start(report, reference);
    totals->held = POOL_NEW(pool, bool, report->device_count);
    totals->holds = POOL_NEW(pool, bool, report->record_count);
    totals->holds[reference - report->inputs] = hold(report, reference, totals->held);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *input = &report->inputs[i];
        const struct record *record = input->record;
        if (input != reference && input->reference == reference && !isnan(record->total.energy_j) &&
            (!report->detailed || record->steps.count == reference->record->steps.count))
            totals->holds[i] = hold(report, input, totals->held);
    }
    if (report->detailed)
        join_steps(report, reference, totals->held, add_step, totals);
    else
        report->steps.rows += (double)reference->record->step_rows;
}

static void read_rows(struct row_sum *sum)
{
    struct record_cursor *cursor = cursor_open(sum->input->record, ROW_STEP);
    for (const struct record_row *row; (row = cursor_next(cursor));)
        add_own_row(sum, row);
    cursor_close(cursor);
}

/* `sum` may have been given the rows already. An older closing row has no bounds and no units. */
static struct sums own_sums(struct row_sum *sum)
{
    const struct record *record = sum->input->record;
    struct sums sums = record->steps;
    if (!needs_rows(sum->input))
        return sums;
    if (sum->count == 0)
        read_rows(sum);
    if (row_sum_again(sum))
        read_rows(sum);
    struct sums rows = row_sum_finish(sum, record->total.error_j);
    if (has_closing_sums(sum->input)) {
        rows.count = sums.count;
        rows.total.energy_j = sums.total.energy_j;
        rows.mean_j = isnan(sums.mean_j) ? rows.mean_j : sums.mean_j;
    }
    rows.cause = sum->input->meets_scope ? sums.cause : "";
    return rows;
}

/* Whether the steps' energy on some device in the total can be found only from rows. */
static bool lacks_closing_sums(const struct step_totals *totals)
{
    const struct report *report = totals->report;
    bool lacks = false;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *input = &report->inputs[i];
        lacks |= totals->holds[i] && !input->same_scope;
        for (size_t j = 0; j < input->piece_count; j++)
            lacks |= is_in_total(report, input, input->pieces[j].listed) &&
                     !totals->held[input->pieces[j].device] &&
                     records_concurrent(input->record, totals->reference->record);
    }
    return lacks;
}

/* Adds other devices' energy in the same steps. `weight` scales their mean to the job's steps. */
static void add_beside(struct sums *job, const struct sums *part, double weight)
{
    if (isnan(part->total.energy_j))
        return;
    bool first = isnan(job->total.energy_j);
    job->mean_j = (first ? 0 : job->mean_j) + weight * part->mean_j;
    job->mean_error_j = (first ? 0 : job->mean_error_j) + weight * part->mean_error_j;
    result_add(&job->total, part->total.energy_j, part->total.error_j);
    job->cause = *job->cause ? job->cause : part->cause;
}

static struct sums sum_steps(struct step_totals *totals, struct pool *pool)
{
    struct report *report = totals->report;
    const struct report_input *reference = totals->reference;
    struct sums *parts = POOL_NEW(pool, struct sums, report->record_count), job = sums_unknown();
    bool *has_units = POOL_NEW(pool, bool, report->record_count);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *input = &report->inputs[i];
        if (input->reference != reference)
            continue;
        struct row_sum fresh = row_sum_start(report, input);
        parts[i] = own_sums(input == reference ? &totals->own : &fresh);
        has_units[i] = parts[i].units.count > 0 || parts[i].units.mixed;
    }
    drop_repeated_units(report, has_units);

    const struct sums *own = &parts[reference - report->inputs];
    joules_result unitless = result_unknown(); /* Of the devices whose records have no units. */
    bool uneven = false;                       /* A rank with units took another number of steps. */
    job.count = own->count;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct sums *part = &parts[i];
        report->inputs[i].counts_units |= has_units[i];
        if (has_units[i])
            units_add_count(&job.units, &part->units);
        uneven |= has_units[i] && part->count != job.count;
        if (!totals->holds[i])
            continue;
        add_beside(&job, part, report->records[i]->ended ? part->count / job.count : 1);
        if (part->units.count > 0)
            units_add_energy(&job.units, part->units.energy_j, part->units.error_j);
        else
            result_add(&unitless, part->total.energy_j, part->total.error_j);
    }

    if (row_sum_again(&totals->rest))
        join_steps(report, reference, totals->held, add_rest, totals);
    struct sums rest = row_sum_finish(&totals->rest, report->total.error_j);
    add_beside(&job, &rest, 1);
    /* A rank that stopped early did fewer units too. Otherwise the units are those of all steps. */
    result_add(&unitless, uneven ? rest.total.energy_j : rest.mean_j * job.count,
               uneven ? rest.total.error_j : rest.mean_error_j * job.count);
    /* If only some steps have units, the other devices add the same share of their energy. */
    double share = fmin(own->units.energy_j / own->total.energy_j, 1);
    units_add_energy(&job.units, share * unitless.energy_j, share * unitless.error_j);

    if (!report->detailed && lacks_closing_sums(totals)) {
        job.total.energy_j = job.mean_j = job.units.energy_j = NAN;
        job.total.error_j = job.mean_error_j = job.units.error_j = NAN;
    }
    return job;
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
    struct step_totals totals = {report};
    double measured = 0, duration_s = 0;
    *all = sums_unknown();
    all->mean_j = all->mean_error_j = 0;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct report_input *reference = &report->inputs[i];
        if (reference->reference != reference)
            continue;
        struct pool *scratch = pool_child(report->pool);
        read_steps(&totals, reference, scratch);
        struct sums sums = sum_steps(&totals, scratch);
        pool_free(scratch);
        add_later(all, &sums, &measured);
        duration_s += sums.count * reference->record->mean_step_duration_s;
    }
    all->mean_j /= measured;
    all->mean_error_j /= measured;
    /* Nothing bounds what an absent rank or node would have added. */
    if (report->lacks_part)
        all->mean_error_j = all->total.error_j = all->units.error_j = NAN;

    steps->step_energy_j = series_finish(&totals.energy, &totals.batches.energy);
    steps->step_duration_s = series_finish(&totals.duration, &totals.batches.duration);
    steps->step_energy_j.mean = all->mean_j;
    if (!report->detailed)
        steps->step_duration_s.mean = duration_s / all->count;
    steps->scatter = batches_scatter(&totals.batches);
    steps->row_error_j = totals.error_j / totals.energy.steps;

    if (all->count == 0)
        all->total.energy_j = 0 * report->total.energy_j;
    if (all->total.energy_j > report->total.energy_j)
        all->total.energy_j = report->total.energy_j;
    steps->outside_energy_j = report->total.energy_j - all->total.energy_j;
}
