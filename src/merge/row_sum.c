#include "merge/row_sum.h"

#include <stdlib.h>

/* A start and a duration are each rounded to the microsecond. */
#define ROUNDING_S 2e-6

enum { WHOLE_ROW = -1 };

struct row_span {
    int device;     /* Or WHOLE_ROW. */
    int selections; /* It belongs to this many of the sum's, from the first. */
    double start_s, duration_s;
    double energy_j, error_j, peak_power_w;
};

joules_result row_in_total(const struct report *report, const struct report_input *input,
                           const struct record_row *row)
{
    if (input->same_scope)
        return row->total;
    joules_result total = result_unknown();
    total.duration_s = row->total.duration_s;
    total.complete = row->total.complete;
    for (size_t i = 0; i < input->record->device_count; i++)
        if (is_in_total(report, input, i))
            result_add(&total, row->devices[i].energy_j, NAN);
    total.avg_power_w = mean_power_w(&total);
    return total;
}

static void clear_covered(struct row_sum *sum)
{
    for (int i = 0; i < SELECTIONS; i++)
        sum->covered[i] = (struct covered_time){result_unknown(), -INFINITY};
}

struct row_sum row_sum_start(struct report *report, const struct report_input *input)
{
    struct row_sum sum = {report, input, .start_s = NAN, .complete = true,
                          .units = units_unknown()};
    clear_covered(&sum);
    return sum;
}

/* A span that is partly covered gives the rest at its mean power, which its peak bounds. */
static void add_span(struct covered_time *covered, const struct row_span *span)
{
    double old_s = covered->end_s - span->start_s, energy_j = span->energy_j, cut_j = 0;
    double new_s = span->duration_s;
    if (old_s > ROUNDING_S) {
        if ((new_s -= old_s) <= ROUNDING_S)
            return;
        energy_j *= new_s / span->duration_s;
        cut_j = fmax(0, fmax(fmin(span->energy_j, span->peak_power_w * new_s) - energy_j,
                             energy_j - fmax(0, span->energy_j - span->peak_power_w * old_s)));
    }
    bool abuts = fabs(old_s) <= ROUNDING_S;
    covered->edges_j += abuts ? 0 : covered->last_j + span->error_j + cut_j;
    covered->last_j = abuts ? span->error_j : 0;
    covered->end_s = span->start_s + span->duration_s;
    result_add(&covered->total, energy_j, span->error_j + cut_j);
    covered->total.duration_s = plus(covered->total.duration_s, new_s);
}

static void collect(struct row_sum *sum, const struct record_row *row, struct row_span span)
{
    *POOL_ADD(sum->pool, sum->spans, sum->span_count) = span;
    for (size_t i = 0; sum->by_device && i < sum->input->record->device_count; i++) {
        double energy_j = row->devices[i].energy_j;
        bool counts =
            row->device >= 0 ? (size_t)row->device == i : is_in_total(sum->report, sum->input, i);
        if (!counts || isnan(span.energy_j))
            continue;
        struct row_span *part = POOL_ADD(sum->pool, sum->spans, sum->span_count);
        *part = span;
        part->device = (int)i;
        if (row->device < 0) {
            part->energy_j = energy_j;
            part->error_j *= span.energy_j > 0 ? energy_j / span.energy_j : 1;
        }
    }
}

void row_sum_add(struct row_sum *sum, const struct record_row *row, const joules_result *total)
{
    /* A rank that measures nothing still did its units. */
    bool measured = total->complete && !isnan(total->energy_j);
    bool has_units = row->units > 0 && (measured || isnan(sum->input->record->total.energy_j));
    struct row_span span = {WHOLE_ROW,          measured ? 2 + has_units : 1,
                            row->start_s,       total->duration_s,
                            total->energy_j,    total->error_j,
                            total->peak_power_w};
    if (sum->collecting) {
        collect(sum, row, span);
        return;
    }
    sum->count += row->count;
    sum->complete_count += measured ? row->count : 0;
    sum->start_s = fmin(sum->start_s, row->start_s);
    sum->complete &= total->complete;
    /* Within one record, as in the meter, units with no name are a kind of their own. */
    sum->units.mixed |=
        has_units && sum->units.count > 0 && strcmp(sum->units.name, row->unit) != 0;
    if (has_units)
        units_add_count(&sum->units, &(struct unit_sum){row->units, row->unit});
    if (sum->units.name == row->unit)
        sum->units.name = *row->unit ? pool_string(sum->report->pool, row->unit) : "";

    double end_s = sum->covered[ALL_ROWS].end_s;
    /* matcha's steps only seem to overlap, since it stamps them after they end. */
    if (row->type == ROW_STEP && row->start_implied)
        span.start_s = fmax(span.start_s, end_s);
    sum->out_of_order |= span.start_s < end_s - ROUNDING_S;
    sum->by_device |= row->device >= 0;
    for (int i = 0; i < span.selections; i++)
        add_span(&sum->covered[i], &span);
}

bool row_sum_again(struct row_sum *sum)
{
    bool again = sum->out_of_order && !sum->collecting;
    sum->collecting = true;
    if (again)
        sum->pool = pool_child(sum->report->pool);
    return again;
}

/* The longest comes first, so that those which lie inside it need no cut. */
static int by_start(const void *left, const void *right)
{
    const struct row_span *a = left, *b = right;
    int sign = order(a->device, b->device);
    sign = sign ? sign : order(a->start_s, b->start_s);
    sign = sign ? sign : order(b->duration_s, a->duration_s);
    return sign ? sign : order(fmax(b->energy_j, -1), fmax(a->energy_j, -1));
}

/* Returns the time that the whole rows cover. */
static double add_in_order(struct row_sum *sum)
{
    qsort(sum->spans, sum->span_count, sizeof *sum->spans, by_start);
    clear_covered(sum);
    double duration_s = NAN;
    int device = WHOLE_ROW;
    for (const struct row_span *span = sum->spans; span < sum->spans + sum->span_count; span++) {
        if (span->device != device && device == WHOLE_ROW)
            clear_covered(sum);
        for (int i = 0; span->device != device && i < SELECTIONS; i++)
            sum->covered[i].end_s = -INFINITY;
        device = span->device;
        for (int i = 0; i < span->selections; i++)
            add_span(&sum->covered[i], span);
        if (device == WHOLE_ROW)
            duration_s = sum->covered[ALL_ROWS].total.duration_s;
    }
    return duration_s;
}

/* Where one row ends as the next begins, their errors there cancel, which leaves the run's own. */
static double bound_j(const struct covered_time *covered, double run_error_j)
{
    double joined_j = covered->edges_j + covered->last_j + run_error_j;
    return joined_j < covered->total.error_j ? joined_j : covered->total.error_j;
}

struct sums row_sum_finish(struct row_sum *sum, double run_error_j)
{
    const struct covered_time *covered = sum->covered;
    struct sums sums = sums_unknown();
    sums.total.duration_s = sum->spans ? add_in_order(sum) : covered[ALL_ROWS].total.duration_s;
    sums.count = sum->count;
    sums.total.energy_j = covered[ALL_ROWS].total.energy_j;
    sums.total.error_j = bound_j(&covered[ALL_ROWS], run_error_j);
    sums.total.complete = sum->complete;
    sums.mean_j = covered[COMPLETE_ROWS].total.energy_j / sum->complete_count;
    sums.mean_error_j = bound_j(&covered[COMPLETE_ROWS], run_error_j) / sum->complete_count;
    sums.units = sum->units;
    sums.units.energy_j = covered[ROWS_WITH_UNITS].total.energy_j;
    sums.units.error_j = bound_j(&covered[ROWS_WITH_UNITS], run_error_j);
    if (sum->pool)
        pool_free(sum->pool);
    return sums;
}
