/* Adds up units of work: those of different ranks, and those that were given for a whole run. */
#include "merge/merge.h"

bool units_clash(const struct unit_sum *a, const struct unit_sum *b)
{
    return a->mixed || b->mixed ||
           (a->count > 0 && b->count > 0 &&
            (a->of_run != b->of_run || (*a->name && *b->name && strcmp(a->name, b->name) != 0)));
}

void units_add_count(struct unit_sum *sum, const struct unit_sum *part)
{
    if (units_clash(sum, part)) {
        *sum = units_unknown();
        sum->mixed = true;
    } else if (part->count > 0) {
        sum->count = plus(sum->count, part->count);
        sum->name = *sum->name ? sum->name : part->name;
        sum->of_run = part->of_run;
    }
}

void units_add_energy(struct unit_sum *sum, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return;
    sum->error_j = isnan(sum->energy_j) ? error_j : sum->error_j + error_j;
    sum->energy_j = plus(sum->energy_j, energy_j);
}

void units_add(struct unit_sum *sum, const struct unit_sum *part)
{
    units_add_count(sum, part);
    if (part->count > 0)
        units_add_energy(sum, part->energy_j, part->error_j);
}

/* A record with no rank, beside records with one, is their whole node's. */
static bool includes_units_of(const struct report_input *wider, const struct report_input *input)
{
    const struct record *a = wider->record, *b = input->record;
    bool same_rank = a->rank == b->rank && (a->rank >= 0 || a->node_count > 0) && wider < input;
    return (same_rank || (a->rank < 0 && b->rank >= 0)) && records_concurrent(a, b);
}

void drop_repeated_units(const struct report *report, bool *has_units)
{
    const struct report_input *inputs = report->inputs;
    for (size_t i = 0; i < report->record_count; i++)
        has_units[i] &= !inputs[i].record->takeover;
    /* Records are in order of start, and only those that overlap can hold each other's units. */
    for (size_t i = 0, first = 0; i < report->record_count; i++) {
        const struct record *record = inputs[i].record;
        while (first < i && record_end_unix_s(inputs[first].record) < record->start_unix_s)
            first++;
        for (size_t j = first; has_units[i] && j < report->record_count &&
                               inputs[j].record->start_unix_s <= record_end_unix_s(record);
             j++)
            has_units[i] = !(has_units[j] && inputs[j].node == inputs[i].node &&
                             includes_units_of(&inputs[j], &inputs[i]));
    }
}

void merge_units(struct report *report)
{
    bool *has_units = pool_array(report->pool, report->record_count, sizeof *has_units);
    /* Every attempt of a job is given the units of all of it. */
    bool failed = false;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        has_units[i] = record->run_units.count > 0 && !record->retried;
        failed |= record->exit_code > 0 && !record->retried;
    }
    drop_repeated_units(report, has_units);

    struct unit_sum run = units_unknown();
    size_t first = report->records[0]->run, runs = 0; /* Runs are numbered in order of time. */
    for (size_t i = 0; i < report->record_count; i++)
        if (report->records[i]->run - first >= runs)
            runs = report->records[i]->run - first + 1;
    bool *given = pool_array(report->pool, runs, sizeof *given), all_given = true;
    for (size_t i = 0; i < report->record_count; i++)
        if (has_units[i]) {
            units_add_count(&run, &report->records[i]->run_units);
            given[report->records[i]->run - first] = true;
        }
    for (size_t i = 0; i < report->record_count; i++)
        all_given &= given[report->records[i]->run - first];

    /* The units took neither part of a total, nor a total that includes other runs. */
    if (all_given && report->total.complete && !failed)
        units_add_energy(&run, report->total.energy_j, report->total.error_j);
    report->units = all_given ? run : report->steps.sums.units;
    bool mixed = report->units.mixed;
    for (size_t i = 0; i < report->phase_count; i++)
        mixed |= report->phases[i].units.mixed;
    if (mixed)
        report_warn(report, "units with different names cannot be added, so their energy per unit "
                            "is left out");
}
