/* The totals of the report, of each node and of each kind of device. */
#include "merge/merge.h"

/* Records are added in order of start. */
struct running_total {
    joules_result *total;
    size_t device_count;             /* In the total. */
    const struct record *latest;     /* The one that ends last. */
    const struct report_input *busy; /* Of those that gave energy, the one that ends last. */
    size_t count;
    bool peak_unknown;
};

static size_t count_in_total(const struct report *report, const struct report_input *input)
{
    size_t count = 0;
    for (size_t i = 0; i < input->record->device_count; i++)
        count += is_in_total(report, input, i);
    return count;
}

/* A record that is taken whole keeps its own total, which has a tighter bound than a sum. */
static joules_result given_by(const struct report *report, const struct report_input *input,
                              bool *whole)
{
    const struct record *record = input->record;
    joules_result given = result_unknown();
    size_t uncut = 0, measured = 0;
    for (size_t i = 0; i < input->piece_count; i++) {
        const struct piece *piece = &input->pieces[i];
        if (!is_in_total(report, input, piece->listed))
            continue;
        result_add(&given, piece->to_j - piece->from_j, piece->error_j);
        uncut += piece->to_s - piece->from_s >= record->total.duration_s;
    }
    for (size_t i = 0; i < record->device_count; i++)
        measured += is_in_total(report, input, i) && !isnan(record->devices[i].total.energy_j);
    *whole = input->same_scope && uncut == measured && !isnan(record->total.energy_j) &&
             (uncut > 0 || report->record_count == 1);
    given.peak_power_w = input->same_scope ? record->total.peak_power_w : NAN;
    return *whole ? record->total : given;
}

/* A rank that leaves devices to another is incomplete alone, which is no fault of the job's. */
static bool is_complete(const struct report *report, const struct report_input *input)
{
    const struct record *record = input->record;
    bool complete = record->ended && (record->total.complete || record->left_kinds ||
                                      !input->same_scope || !*record->scope);
    for (size_t i = 0; i < record->device_count; i++)
        complete &= record->devices[i].total.complete || !is_in_total(report, input, i);
    return complete;
}

static void add_record(const struct report *report, struct running_total *sum,
                       const struct report_input *input)
{
    const struct record *record = input->record;
    joules_result *total = sum->total;
    double new_s = record->total.duration_s;
    if (sum->latest)
        new_s = fmin(new_s, record->start_unix_s - sum->latest->start_unix_s + new_s -
                                sum->latest->total.duration_s);
    total->duration_s = plus(total->duration_s, fmax(new_s, 0));
    sum->latest = new_s >= 0 ? record : sum->latest;
    total->complete &= is_complete(report, input);

    bool whole;
    joules_result given = given_by(report, input, &whole);
    result_add(total, given.energy_j, given.error_j);
    total->avg_power_w = sum->count++ == 0 && whole && !isnan(given.avg_power_w)
                             ? given.avg_power_w
                             : mean_power_w(total);
    if (isnan(given.energy_j))
        return;

    /* Peaks of different devices at one time are not known to coincide, so they are not added. */
    const struct report_input *busy = sum->busy;
    sum->peak_unknown |= (isnan(given.peak_power_w) && whole) ||
                         (busy && records_concurrent(busy->record, record) &&
                          (count_in_total(report, busy) < sum->device_count ||
                           count_in_total(report, input) < sum->device_count));
    total->peak_power_w = sum->peak_unknown ? NAN : fmax(total->peak_power_w, given.peak_power_w);
    if (!busy || record_end_unix_s(record) > record_end_unix_s(busy->record))
        sum->busy = input;
}

static void add_kind(struct report *report, const struct record_device *device)
{
    size_t i = 0;
    while (i < report->kind_count && strcmp(report->kinds[i].name, device->kind) != 0)
        i++;
    if (i == report->kind_count)
        *POOL_ADD(report->pool, report->kinds, report->kind_count) =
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
    const struct record **counted =
        POOL_NEW(report->pool, const struct record *, report->device_count);
    for (size_t n = 0; n < report->record_count; n++) {
        const struct report_input *input = &report->inputs[n];
        const struct record *record = input->record;
        double estimated_j = record->estimated_energy_j;
        for (size_t i = 0; i < record->device_count; i++) {
            double guess_j = record->devices[i].estimated_energy_j;
            size_t index = input->devices[i];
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
    struct running_total all = {&report->total};
    struct running_total *nodes = pool_array(report->pool, report->node_count, sizeof *nodes);
    for (size_t i = 0; i < report->node_count; i++) {
        nodes[i] = (struct running_total){&report->nodes[i].total, report->nodes[i].device_count};
        all.device_count += nodes[i].device_count;
    }
    for (size_t i = 0; i < report->record_count; i++) {
        add_record(report, &all, &report->inputs[i]);
        add_record(report, &nodes[report->inputs[i].node], &report->inputs[i]);
    }
    for (size_t i = 0; i < report->device_count; i++) {
        const struct record_device *device = &report->devices[i].is;
        if (device->in_total && all.device_count == 1)
            report->total.peak_power_w =
                fmax(report->total.peak_power_w, device->total.peak_power_w);
    }
    for (size_t i = 0; i < report->device_count; i++) {
        const struct record_device *device = &report->devices[i].is;
        report->is_modelled |= device->in_total && device->modelled;
        if (!device->inside && !isnan(device->total.energy_j))
            add_kind(report, device);
    }
    add_estimates(report);
    if (report->is_modelled)
        report_warn(report, "the energy is an estimate: it comes from the chip maker's model, and "
                            "not from a sensor");
}
