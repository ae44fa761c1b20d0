/* The totals of the report, of each node and of each kind of device. */
#include "merge/merge.h"

#include <string.h>

/* Records are added in order of start. */
struct sum {
    joules_result *total;
    size_t device_count;         /* In the total. */
    const struct record *latest; /* The one that ends last. */
    const struct share *busy;    /* Of those that gave energy, the one that ends last. */
    size_t count;
    bool peak_unknown;
};

static size_t count_in_total(const struct report *report, const struct share *share)
{
    size_t count = 0;
    for (size_t i = 0; i < share->record->device_count; i++)
        count += report->devices[share->devices[i]].is.in_total;
    return count;
}

/* A record that is taken whole keeps its own total, whose bound is tighter than its devices' sum.
 */
static joules_result given_by(const struct report *report, const struct share *share, bool *whole)
{
    const struct record *record = share->record;
    joules_result given = result_unknown();
    size_t uncut = 0, measured = 0;
    for (const struct taken *taken = share->taken; taken < share->taken + share->taken_count;
         taken++)
        if (report->devices[taken->device].is.in_total) {
            result_add(&given, taken->piece.to_j - taken->piece.from_j, taken->error_j);
            uncut += taken->piece.to_s - taken->piece.from_s >= record->total.duration_s;
        }
    for (size_t i = 0; i < record->device_count; i++)
        measured += report->devices[share->devices[i]].is.in_total &&
                    !isnan(record->devices[i].total.energy_j);
    *whole = share->same_scope && uncut == measured && !isnan(record->total.energy_j) &&
             (uncut > 0 || report->record_count == 1);
    given.peak_power_w = share->same_scope ? record->total.peak_power_w : NAN;
    return *whole ? record->total : given;
}

/* A rank that leaves devices to another is incomplete alone, which is no fault of the job's. */
static bool is_complete(const struct report *report, const struct share *share)
{
    const struct record *record = share->record;
    bool complete = record->ended && (record->total.complete || record->left_kinds ||
                                      !share->same_scope || !*record->scope);
    for (size_t i = 0; i < record->device_count; i++)
        complete &=
            record->devices[i].total.complete || !report->devices[share->devices[i]].is.in_total;
    return complete;
}

static void add_record(const struct report *report, struct sum *sum, const struct share *share)
{
    const struct record *record = share->record;
    joules_result *total = sum->total;
    double new_s = record->total.duration_s;
    if (sum->latest)
        new_s = fmin(new_s, record->start_unix_s - sum->latest->start_unix_s + new_s -
                                sum->latest->total.duration_s);
    total->duration_s = plus(total->duration_s, fmax(new_s, 0));
    sum->latest = new_s >= 0 ? record : sum->latest;
    total->complete &= is_complete(report, share);

    bool whole;
    joules_result given = given_by(report, share, &whole);
    result_add(total, given.energy_j, given.error_j);
    total->avg_power_w = sum->count++ == 0 && whole && !isnan(given.avg_power_w)
                             ? given.avg_power_w
                             : mean_power_w(total);
    if (isnan(given.energy_j))
        return;

    /* Peaks of different devices at one time are not known to coincide, so they are not added. */
    const struct share *busy = sum->busy;
    sum->peak_unknown |= (isnan(given.peak_power_w) && whole) ||
                         (busy && records_concurrent(busy->record, record) &&
                          (count_in_total(report, busy) < sum->device_count ||
                           count_in_total(report, share) < sum->device_count));
    total->peak_power_w = sum->peak_unknown ? NAN : fmax(total->peak_power_w, given.peak_power_w);
    if (!busy || record_end_unix_s(record) > record_end_unix_s(busy->record))
        sum->busy = share;
}

static void add_kind(struct report *report, const struct record_device *device)
{
    size_t i = 0;
    while (i < report->kind_count && strcmp(report->kinds[i].name, device->kind) != 0)
        i++;
    if (i == report->kind_count)
        *POOL_ADD(&report->pool, report->kinds, report->kind_count) =
            (struct report_kind){device->kind, result_unknown()};
    struct report_kind *kind = &report->kinds[i];
    result_add(&kind->total, device->total.energy_j, device->total.error_j);
    kind->total.duration_s = report->total.duration_s;
    kind->total.complete &= device->total.complete;
    kind->total.avg_power_w = mean_power_w(&kind->total);
    kind->in_total |= device->in_total;
    if (strcmp(kind->name, report->scope) == 0)
        kind->total = report->total;
}

/* A model of CPU time is each process's own. A driver's guess is a board's, and counts once. */
static void add_estimates(struct report *report)
{
    const struct record **counted = (const struct record **)pool_array(
        &report->pool, report->device_count, sizeof(struct record *));
    for (const struct share *share = report->shares; share < report->shares + report->record_count;
         share++) {
        const struct record *record = share->record;
        double estimated_j = record->estimated_energy_j;
        for (size_t i = 0; i < record->device_count; i++) {
            double guess_j = record->devices[i].estimated_energy_j;
            size_t index = share->devices[i];
            struct record_device *device = &report->devices[index].is;
            if (isnan(guess_j))
                continue;
            if (counted[index] && records_concurrent(counted[index], record)) {
                estimated_j -= guess_j;
            } else {
                device->estimated_energy_j = plus(device->estimated_energy_j, guess_j);
                counted[index] = record;
            }
        }
        report->estimated_energy_j = plus(report->estimated_energy_j, estimated_j);
        if (record->estimate_model)
            report->estimate_model = record->estimate_model;
    }
}

void merge_totals(struct report *report)
{
    struct sum all = {&report->total};
    struct sum *nodes = pool_array(&report->pool, report->node_count, sizeof *nodes);
    for (size_t i = 0; i < report->node_count; i++) {
        nodes[i] = (struct sum){&report->nodes[i].total, report->nodes[i].device_count};
        all.device_count += nodes[i].device_count;
    }
    for (size_t i = 0; i < report->record_count; i++) {
        add_record(report, &all, &report->shares[i]);
        add_record(report, &nodes[report->shares[i].node], &report->shares[i]);
    }
    for (size_t i = 0; i < report->device_count; i++) {
        const struct record_device *device = &report->devices[i].is;
        if (device->in_total && all.device_count == 1)
            report->total.peak_power_w =
                fmax(report->total.peak_power_w, device->total.peak_power_w);
    }
    for (size_t i = 0; i < report->device_count; i++)
        if (!report->devices[i].is.inside && !isnan(report->devices[i].is.total.energy_j))
            add_kind(report, &report->devices[i].is);
    add_estimates(report);
    for (size_t i = 0; i < report->device_count; i++)
        report->is_modelled |= report->devices[i].is.in_total && report->devices[i].is.modelled;
    if (report->is_modelled)
        report_warn(report, "the energy is an estimate: it comes from the chip maker's model, and "
                            "not from a sensor");
}
