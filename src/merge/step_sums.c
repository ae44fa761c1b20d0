/*
 * What a job's steps add up to. Records that logged the same steps on different devices each give
 * their own sums: those of their closing row, which come from the whole fit, or else of their rows.
 * The devices that are left are measured over the lead's steps, by the join in job_steps.c.
 */
#include "merge/step_sums.h"

/* Holds the share's devices in the total, unless one of them is held already. */
static bool hold(const struct report *report, const struct share *share, bool *held)
{
    for (size_t i = 0; i < share->record->device_count; i++)
        if (held[share->devices[i]])
            return false;
    for (size_t i = 0; i < share->record->device_count; i++)
        held[share->devices[i]] = report->devices[share->devices[i]].is.in_total;
    return true;
}

static bool has_closing_sums(const struct share *share)
{
    const struct record *record = share->record;
    return share->same_scope && record->sums_stated && record->steps.count >= record->row_steps;
}

static bool needs_rows(const struct share *share)
{
    return (share->reads_rows || !share->record->ended) &&
           (!has_closing_sums(share) || isnan(share->record->steps.mean_error_j));
}

void lead_sums_start(struct lead_sums *sums, const struct report *report, const struct share *lead)
{
    *sums =
        (struct lead_sums){report, lead, row_sum_start(report, lead), row_sum_start(report, lead)};
    sums->held = pool_array(&sums->pool, report->device_count, sizeof *sums->held);
    sums->holds = pool_array(&sums->pool, report->record_count, sizeof *sums->holds);
    sums->holds[lead - report->shares] = hold(report, lead, sums->held);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct share *share = &report->shares[i];
        const struct record *record = share->record;
        if (share != lead && share->lead == lead && !isnan(record->total.energy_j) &&
            (!report->detailed || record->steps.count == lead->record->steps.count))
            sums->holds[i] = hold(report, share, sums->held);
    }
}

/* A rank that leaves devices to another is incomplete alone, which is no fault of the job's. */
static void add_own_row(struct row_sum *sum, const struct record_row *row)
{
    joules_result total = share_of_row(sum->report, sum->share, row);
    total.complete |= sum->share->record->left_kinds != 0;
    row_sum_add(sum, row, &total);
}

static void add_rest(void *context, const struct report_step *step)
{
    struct lead_sums *sums = context;
    struct record_row row = *step->row;
    row.device = -1;
    if (!isnan(step->rest.energy_j))
        row_sum_add(&sums->rest, &row, &step->rest);
}

void lead_sums_add(struct lead_sums *sums, const struct report_step *step)
{
    if (needs_rows(sums->lead))
        add_own_row(&sums->own, step->row);
    add_rest(sums, step);
}

static void read_rows(struct row_sum *sum)
{
    struct record_cursor *cursor = cursor_open(sum->share->record, ROW_STEP);
    for (const struct record_row *row; (row = cursor_next(cursor));)
        add_own_row(sum, row);
    cursor_close(cursor);
}

/* `sum` may have been given the rows already. An older closing row has no bounds and no units. */
static struct sums own_sums(struct report *report, struct row_sum *sum)
{
    const struct record *record = sum->share->record;
    struct sums sums = record->steps;
    if (!needs_rows(sum->share))
        return sums;
    if (sum->count == 0)
        read_rows(sum);
    if (row_sum_again(sum))
        read_rows(sum);
    struct sums rows = row_sum_finish(sum, record->total.error_j, &report->pool);
    if (has_closing_sums(sum->share)) {
        rows.count = sums.count;
        rows.total.energy_j = sums.total.energy_j;
        rows.mean_j = isnan(sums.mean_j) ? rows.mean_j : sums.mean_j;
    }
    rows.cause = sum->share->meets_scope ? sums.cause : "";
    return rows;
}

/* Whether a device in the total ran beside the lead, and no record's own sums hold it. */
static bool has_rest(const struct lead_sums *sums)
{
    const struct report *report = sums->report;
    for (const struct share *share = report->shares; share < report->shares + report->record_count;
         share++)
        for (size_t i = 0; i < share->taken_count; i++) {
            size_t device = share->taken[i].device;
            if (report->devices[device].is.in_total && !sums->held[device] &&
                records_concurrent(share->record, sums->lead->record))
                return true;
        }
    return false;
}

/* Adds other devices' energy in the same steps. `weight` brings their mean to the lead's steps. */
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

struct sums lead_sums_finish(struct lead_sums *sums, struct report *report)
{
    const struct share *lead = sums->lead;
    size_t count = report->record_count;
    struct sums *parts = pool_array(&sums->pool, count, sizeof *parts), job = sums_unknown();
    bool *works = pool_array(&sums->pool, count, sizeof *works);
    for (size_t i = 0; i < count; i++) {
        const struct share *share = &report->shares[i];
        if (share->lead != lead)
            continue;
        struct row_sum fresh = row_sum_start(report, share);
        parts[i] = own_sums(report, share == lead ? &sums->own : &fresh);
        works[i] = parts[i].units.count > 0 || parts[i].units.mixed;
    }
    choose_workers(report, works);

    const struct sums *own = &parts[lead - report->shares];
    joules_result unpaid = result_unknown(); /* Of the devices whose records have no units. */
    bool rest_works = false;
    job.count = own->count;
    for (size_t i = 0; i < count; i++) {
        const struct sums *part = &parts[i];
        report->shares[i].works |= works[i];
        if (works[i])
            units_add_count(&job.units, &part->units);
        rest_works |= works[i] && part->count != job.count;
        if (!sums->holds[i])
            continue;
        add_beside(&job, part, report->records[i]->ended ? part->count / job.count : 1);
        if (part->units.count > 0)
            units_add_energy(&job.units, part->units.energy_j, part->units.error_j);
        else
            result_add(&unpaid, part->total.energy_j, part->total.error_j);
    }

    if (row_sum_again(&sums->rest))
        lead_each_step(report, lead, sums->held, add_rest, sums);
    struct sums rest = row_sum_finish(&sums->rest, report->total.error_j, &sums->pool);
    add_beside(&job, &rest, 1);
    /* A rank that stopped early has fewer units too. Otherwise the lead's are of every step. */
    result_add(&unpaid, rest_works ? rest.total.energy_j : rest.mean_j * job.count,
               rest_works ? rest.total.error_j : rest.mean_error_j * job.count);
    /* Only some of the steps may have units. */
    double paid = fmin(own->units.energy_j / own->total.energy_j, 1);
    units_add_energy(&job.units, paid * unpaid.energy_j, paid * unpaid.error_j);

    bool unread = !report->detailed && has_rest(sums);
    for (size_t i = 0; i < count; i++)
        unread |= sums->holds[i] && !report->detailed && !report->shares[i].same_scope;
    if (unread)
        job.total.energy_j = job.total.error_j = job.mean_j = job.mean_error_j =
            job.units.energy_j = job.units.error_j = NAN;
    pool_free(&sums->pool);
    return job;
}
