/*
 * The steps of a job. One record is the reference: its rows say when the steps were. The energy of
 * devices that it does not measure comes from its partners, the records that ran beside it. A
 * partner gives its row for the same step, which no clock can skew. Failing that it gives the
 * energy between its samples, since often only one rank logs steps.
 */
#include "merge/row_sum.h"
#include "merge/sample_curve.h"

/* How far ahead another record is searched for its first matching step. */
#define SKEW_S 60.0

static int by_steps(const struct record *a, const struct record *b)
{
    int sign = order((double)b->step_rows, (double)a->step_rows);
    sign = sign ? sign : order(isnan(a->total.energy_j), isnan(b->total.energy_j));
    sign = sign ? sign : order(b->ended, a->ended);
    return sign ? sign : order(a->rank, b->rank);
}

/* The references that have been chosen gather at the front of `sorted`. */
void merge_references(struct report *report)
{
    struct report_input **sorted = sort_inputs(report, by_steps);
    for (size_t i = 0, count = 0; i < report->record_count && sorted[i]->record->step_rows; i++) {
        struct report_input *input = sorted[i];
        size_t j = 0;
        while (j < count && !records_concurrent(input->record, sorted[j]->record))
            j++;
        if (j == count)
            sorted[count++] = input;
        input->reference = sorted[j];
    }
}

struct partner {
    const struct report_input *input;
    bool measures;               /* Otherwise it gives only units. */
    struct record_cursor *steps; /* NULL if it has none. */
    const struct record_row *row;
    double skew_s; /* How much later than the reference's its last matching step began. */
    bool skew_known, missed_row;
    struct sample_curve curve;
};

struct step_join {
    const struct report *report;
    const struct report_input *reference;
    const bool *held;
    struct partner *partners;
    size_t partner_count;
    size_t *others; /* The devices in the total that only partners measure. */
    size_t other_count;
    double *missing_s; /* For each of the report's devices: the time still wanted, or -1. */
    bool *from_rows;
    const char *unit;
    struct pool *pool;
};

/* A partner ran beside the reference, and gives units, or a device that the reference does not
 * list. */
static void find_partners(struct step_join *join)
{
    const struct report *report = join->report;
    bool *own = pool_array(join->pool, report->device_count, sizeof *own);
    bool *listed = pool_array(join->pool, report->device_count, sizeof *listed);
    const struct record *reference = join->reference->record;
    for (size_t i = 0; i < reference->device_count; i++)
        own[join->reference->devices[i]] = true;
    for (size_t n = 0; n < report->record_count; n++) {
        const struct report_input *input = &report->inputs[n];
        bool needed = false;
        for (size_t i = 0; i < input->piece_count && records_concurrent(input->record, reference);
             i++) {
            size_t device = input->pieces[i].device;
            if (own[device] || !report->devices[device].is.in_total)
                continue;
            needed = true;
            if (!listed[device])
                *POOL_ADD(join->pool, join->others, join->other_count) = device;
            listed[device] = true;
        }
        if (!needed && !(input->counts_units && input->reference == join->reference &&
                         input != join->reference))
            continue;
        struct partner *partner = POOL_ADD(join->pool, join->partners, join->partner_count);
        *partner = (struct partner){input, needed, .curve = {input->record, join->pool}};
        if (input->record->step_rows > 0)
            partner->row = cursor_next(partner->steps = cursor_open(input->record, ROW_STEP));
    }
}

static bool is_rest(const struct step_join *join, size_t device)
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
        if (partner->row->step == row->step && (!partner->missed_row || fabs(late_s) <= reach_s)) {
            partner->skew_s += late_s;
            partner->skew_known = true;
            partner->missed_row = false;
            return partner->row;
        }
        partner->missed_row = true;
        if (late_s > (partner->row->step < row->step ? reach_s : -half_s))
            break;
    }
    return NULL;
}

/* A partner's row is gone by the time that the step is visited. */
static const char *keep_unit(struct step_join *join, const char *unit)
{
    if (!join->unit || strcmp(join->unit, unit) != 0)
        join->unit = pool_string(join->pool, unit);
    return join->unit;
}

static void add_same_step(struct step_join *join, struct partner *partner, struct report_step *step)
{
    const struct report_input *input = partner->input;
    const struct record_row *row =
        same_step(partner, step->row, step->record->start_unix_s - input->record->start_unix_s);
    if (!row)
        return;
    double energy_j = NAN, rest_j = NAN;
    bool alike = row->count == step->row->count;
    if (alike && input->counts_units)
        units_add_count(&step->units, &(struct unit_sum){row->units, row->unit});
    if (step->units.name == row->unit)
        step->units.name = keep_unit(join, row->unit);
    for (size_t i = 0; i < input->record->device_count && alike && partner->measures; i++) {
        size_t device = input->devices[i];
        if (join->missing_s[device] >= 0 && !join->from_rows[device] &&
            !isnan(row->devices[i].energy_j)) {
            energy_j = plus(energy_j, row->devices[i].energy_j);
            rest_j = plus(rest_j, is_rest(join, device) ? row->devices[i].energy_j : NAN);
            join->from_rows[device] = true;
        }
    }
    double error_j = input->same_scope ? row->total.error_j : NAN;
    result_add(&step->total, energy_j, error_j);
    result_add(&step->rest, rest_j, error_j);
    step->total.complete &= row->total.complete || isnan(energy_j) || input->record->left_kinds;
    partner->row = cursor_next(partner->steps);
}

static void add_samples(struct step_join *join, struct partner *partner, struct report_step *step)
{
    const struct report_input *input = partner->input;
    double shift_s = step->record->start_unix_s - input->record->start_unix_s;
    double edges_s[] = {step->row->start_s + shift_s, step->row->end_s + shift_s};
    double energy_j = NAN, error_j = 0, rest_j = NAN;
    for (int edge = 0; edge < 2; edge++)
        for (size_t i = 0; i < input->piece_count; i++) {
            const struct piece *piece = &input->pieces[i];
            double *missing_s = &join->missing_s[piece->device];
            double within_s = fmin(edges_s[1], piece->to_s) - fmax(edges_s[0], piece->from_s);
            if (*missing_s < 0 || join->from_rows[piece->device] || within_s < 0)
                continue;
            double until_j =
                piece_until_j(piece, sample_curve_energy_j(&partner->curve, piece->listed,
                                                           edges_s[edge], &error_j));
            energy_j = plus(energy_j, edge ? until_j : -until_j);
            if (is_rest(join, piece->device))
                rest_j = plus(rest_j, edge ? until_j : -until_j);
            if (!edge)
                continue;
            *missing_s = fmax(*missing_s - within_s, 0);
            /* The reference's late edges cut this device too. */
            double peak_w = input->record->devices[piece->listed].total.peak_power_w;
            error_j += step->row->delay_s * fmax(0, peak_w);
        }
    result_add(&step->total, energy_j < 0 ? 0 : energy_j, error_j);
    result_add(&step->rest, rest_j < 0 ? 0 : rest_j, error_j);
}

static void add_partners(struct step_join *join, struct report_step *step)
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

void join_steps(const struct report *report, const struct report_input *reference, const bool *held,
                void (*visit)(void *context, const struct report_step *step), void *context)
{
    struct step_join join = {report, reference, held, .pool = pool_child(report->pool)};
    find_partners(&join);
    join.missing_s = pool_array(join.pool, report->device_count, sizeof *join.missing_s);
    join.from_rows = pool_array(join.pool, report->device_count, sizeof *join.from_rows);
    for (size_t i = 0; i < report->device_count; i++)
        join.missing_s[i] = -1;

    double offset_s = reference->record->start_unix_s - report->start_unix_s;
    struct record_cursor *cursor = cursor_open(reference->record, ROW_STEP);
    for (const struct record_row *row; (row = cursor_next(cursor));) {
        struct report_step step = {reference->record,       row,
                                   offset_s + row->start_s, row_in_total(report, reference, row),
                                   result_unknown(),        units_unknown()};
        if (reference->counts_units)
            units_add_count(&step.units, &(struct unit_sum){row->units, row->unit});
        if (join.partner_count > 0)
            add_partners(&join, &step);
        if (report->lacks_part)
            step.total.error_j = NAN;
        visit(context, &step);
    }
    cursor_close(cursor);
    for (size_t i = 0; i < join.partner_count; i++) {
        cursor_close(join.partners[i].steps);
        cursor_close(join.partners[i].curve.cursor);
    }
    pool_free(join.pool);
}

void report_each_step(const struct report *report,
                      void (*visit)(void *context, const struct report_step *step), void *context)
{
    for (size_t i = 0; i < report->record_count; i++)
        if (report->inputs[i].reference == &report->inputs[i])
            join_steps(report, &report->inputs[i], NULL, visit, context);
}
