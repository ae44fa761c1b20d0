/*
 * The steps of a job. One record leads: its rows say when the steps were. The energy of devices
 * that it does not measure comes from the other records: from their row for the same step, which no
 * clock can skew, or else from their samples, since often only one rank logs.
 */
#include "merge/merge.h"
#include "merge/sample_curve.h"

#include <stdlib.h>
#include <string.h>

/* How far ahead another record is searched for its first matching step. */
#define SKEW_S 60.0

static int by_steps(const void *left, const void *right)
{
    const struct share *first = *(struct share *const *)left,
                       *second = *(struct share *const *)right;
    const struct record *a = first->record, *b = second->record;
    int sign = order((double)b->step_rows, (double)a->step_rows);
    sign = sign ? sign : order(isnan(a->total.energy_j), isnan(b->total.energy_j));
    sign = sign ? sign : order(b->ended, a->ended);
    sign = sign ? sign : order(a->rank, b->rank);
    return sign ? sign : (first > second) - (first < second);
}

void merge_leads(struct report *report)
{
    struct share **logging = NULL;
    size_t count = 0, lead_count = 0;
    for (size_t i = 0; i < report->record_count; i++)
        if (report->records[i]->step_rows > 0)
            *POOL_ADD(&report->pool, logging, count) = &report->shares[i];
    if (count > 0)
        qsort((void *)logging, count, sizeof(struct share *), by_steps);
    for (size_t i = 0; i < count; i++) {
        struct share *share = logging[i];
        size_t j = 0;
        while (j < lead_count && !records_concurrent(share->record, logging[j]->record))
            j++;
        if (j == lead_count)
            logging[lead_count++] = share;
        share->lead = logging[j];
    }
}

joules_result share_of_row(const struct report *report, const struct share *share,
                           const struct record_row *row)
{
    if (share->same_scope)
        return row->total;
    joules_result total = result_unknown();
    total.duration_s = row->total.duration_s;
    total.complete = row->total.complete;
    for (size_t i = 0; i < share->record->device_count; i++)
        if (report->devices[share->devices[i]].is.in_total)
            result_add(&total, row->devices[i].energy_j, NAN);
    total.avg_power_w = mean_power_w(&total);
    return total;
}

struct partner {
    const struct share *share;
    bool measures;               /* Otherwise it gives only units. */
    struct record_cursor *steps; /* NULL if it has none. */
    const struct record_row *row;
    double skew_s; /* How much later than the lead's its last matching step began. */
    bool skew_known, astray;
    struct odometer odometer;
};

struct join {
    const struct report *report;
    const struct share *lead;
    const bool *held;
    struct partner *partners;
    size_t partner_count;
    size_t *others; /* The devices in the total that only partners measure. */
    size_t other_count;
    double *missing_s; /* For each of the report's devices: the time still wanted, or -1. */
    bool *from_rows;
    const char *unit;
    struct pool pool;
};

/* A partner ran beside the lead, and gives units, or a device that the lead does not list. */
static void find_partners(struct join *join)
{
    const struct report *report = join->report;
    bool *own = pool_array(&join->pool, report->device_count, sizeof *own);
    bool *listed = pool_array(&join->pool, report->device_count, sizeof *listed);
    const struct record *lead = join->lead->record;
    for (size_t i = 0; i < lead->device_count; i++)
        own[join->lead->devices[i]] = true;
    for (const struct share *share = report->shares; share < report->shares + report->record_count;
         share++) {
        bool needed = false;
        for (size_t i = 0; i < share->taken_count && records_concurrent(share->record, lead); i++) {
            size_t device = share->taken[i].device;
            if (own[device] || !report->devices[device].is.in_total)
                continue;
            needed = true;
            if (!listed[device])
                *POOL_ADD(&join->pool, join->others, join->other_count) = device;
            listed[device] = true;
        }
        if (needed || (share->works && share->lead == join->lead && share != join->lead))
            *POOL_ADD(&join->pool, join->partners, join->partner_count) =
                (struct partner){share, needed};
    }
}

static bool is_rest(const struct join *join, size_t device)
{
    return join->held && !join->held[device];
}

/* Step numbers may start again, as at each epoch, so once a row is missed, time has a say too. */
static const struct record_row *same_step(struct partner *partner, const struct record_row *row,
                                          double shift_s)
{
    double half_s = row->total.duration_s / 2;
    double reach_s = partner->skew_known ? half_s : SKEW_S;
    for (; partner->row; partner->row = cursor_next(partner->steps)) {
        double late_s = partner->row->start_s - (row->start_s + shift_s + partner->skew_s);
        if (partner->row->step == row->step && (!partner->astray || fabs(late_s) <= reach_s)) {
            partner->skew_s += late_s;
            partner->skew_known = true;
            partner->astray = false;
            return partner->row;
        }
        partner->astray = true;
        if (late_s > (partner->row->step < row->step ? reach_s : -half_s))
            break;
    }
    return NULL;
}

/* A partner's row is gone by the time that the step is visited. */
static const char *keep_unit(struct join *join, const char *unit)
{
    if (!join->unit || strcmp(join->unit, unit) != 0)
        join->unit = pool_string(&join->pool, unit);
    return join->unit;
}

static void add_same_step(struct join *join, struct partner *partner, struct report_step *step)
{
    const struct share *share = partner->share;
    const struct record_row *row =
        same_step(partner, step->row, step->record->start_unix_s - share->record->start_unix_s);
    if (!row)
        return;
    double energy_j = NAN, rest_j = NAN;
    bool alike = row->count == step->row->count;
    if (alike && share->works)
        units_add_count(&step->units, &(struct unit_sum){row->units, row->unit});
    if (step->units.name == row->unit)
        step->units.name = keep_unit(join, row->unit);
    for (size_t i = 0; i < share->record->device_count && alike && partner->measures; i++) {
        size_t device = share->devices[i];
        if (join->missing_s[device] >= 0 && !join->from_rows[device] &&
            !isnan(row->devices[i].energy_j)) {
            energy_j = plus(energy_j, row->devices[i].energy_j);
            rest_j = plus(rest_j, is_rest(join, device) ? row->devices[i].energy_j : NAN);
            join->from_rows[device] = true;
        }
    }
    double error_j = share->same_scope ? row->total.error_j : NAN;
    result_add(&step->total, energy_j, error_j);
    result_add(&step->rest, rest_j, error_j);
    step->total.complete &= row->total.complete || isnan(energy_j) || share->record->left_kinds;
    partner->row = cursor_next(partner->steps);
}

static void add_samples(struct join *join, struct partner *partner, struct report_step *step)
{
    const struct share *share = partner->share;
    double shift_s = step->record->start_unix_s - share->record->start_unix_s;
    double edges_s[] = {step->row->start_s + shift_s, step->row->end_s + shift_s};
    double energy_j = NAN, error_j = 0, rest_j = NAN;
    for (int edge = 0; edge < 2; edge++)
        for (const struct taken *taken = share->taken; taken < share->taken + share->taken_count;
             taken++) {
            const struct piece *piece = &taken->piece;
            double within_s = fmin(edges_s[1], piece->to_s) - fmax(edges_s[0], piece->from_s);
            if (join->missing_s[taken->device] < 0 || join->from_rows[taken->device] ||
                within_s < 0)
                continue;
            if (!partner->odometer.record)
                odometer_open(&partner->odometer, share->record);
            odometer_move(&partner->odometer, edges_s[edge]);
            double until_j = piece_until_j(
                piece, odometer_energy_j(&partner->odometer, piece->device, edges_s[edge]));
            energy_j = plus(energy_j, edge ? until_j : -until_j);
            if (is_rest(join, taken->device))
                rest_j = plus(rest_j, edge ? until_j : -until_j);
            error_j += odometer_error_j(&partner->odometer, piece->device, edges_s[edge]);
            if (edge)
                join->missing_s[taken->device] = fmax(join->missing_s[taken->device] - within_s, 0);
        }
    result_add(&step->total, energy_j < 0 ? 0 : energy_j, error_j);
    result_add(&step->rest, rest_j < 0 ? 0 : rest_j, error_j);
}

static void add_partners(struct join *join, struct report_step *step)
{
    joules_result *total = &step->total;
    total->complete |= join->other_count && step->record->left_kinds && isnan(total->energy_j);
    for (size_t i = 0; i < join->other_count; i++) {
        join->missing_s[join->others[i]] = total->duration_s;
        join->from_rows[join->others[i]] = false;
    }
    for (size_t i = 0; i < join->partner_count; i++)
        add_same_step(join, &join->partners[i], step);
    if (join->other_count == 0)
        return;
    for (size_t i = 0; i < join->partner_count; i++)
        add_samples(join, &join->partners[i], step);
    for (size_t i = 0; i < join->other_count; i++)
        total->complete &= join->from_rows[join->others[i]] ||
                           join->missing_s[join->others[i]] <= 0.01 * total->duration_s;
    total->avg_power_w = mean_power_w(total);
    total->peak_power_w = NAN;
    step->rest.duration_s = total->duration_s;
    step->rest.complete = total->complete;
}

void lead_each_step(const struct report *report, const struct share *lead, const bool *held,
                    void (*visit)(void *context, const struct report_step *step), void *context)
{
    struct join join = {report, lead, held};
    find_partners(&join);
    join.missing_s = pool_array(&join.pool, report->device_count, sizeof *join.missing_s);
    join.from_rows = pool_array(&join.pool, report->device_count, sizeof *join.from_rows);
    for (size_t i = 0; i < report->device_count; i++)
        join.missing_s[i] = -1;
    for (size_t i = 0; i < join.partner_count; i++) {
        struct partner *partner = &join.partners[i];
        if (partner->share->record->step_rows > 0)
            partner->row =
                cursor_next(partner->steps = cursor_open(partner->share->record, ROW_STEP));
    }

    double offset_s = lead->record->start_unix_s - report->start_unix_s;
    struct record_cursor *cursor = cursor_open(lead->record, ROW_STEP);
    for (const struct record_row *row; (row = cursor_next(cursor));) {
        struct report_step step = {lead->record,
                                   row,
                                   offset_s + row->start_s,
                                   share_of_row(report, lead, row),
                                   result_unknown(),
                                   units_unknown()};
        if (lead->works)
            units_add_count(&step.units, &(struct unit_sum){row->units, row->unit});
        if (join.partner_count > 0)
            add_partners(&join, &step);
        visit(context, &step);
    }
    cursor_close(cursor);
    for (size_t i = 0; i < join.partner_count; i++) {
        cursor_close(join.partners[i].steps);
        odometer_close(&join.partners[i].odometer);
    }
    pool_free(&join.pool);
}

void report_each_step(const struct report *report,
                      void (*visit)(void *context, const struct report_step *step), void *context)
{
    for (size_t i = 0; i < report->record_count; i++)
        if (report->shares[i].lead == &report->shares[i])
            lead_each_step(report, &report->shares[i], NULL, visit, context);
}
