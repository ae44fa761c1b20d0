/* Whose units count, and the energy of a unit where the units are those of the whole run. */
#include "merge/merge.h"

/* A rank that measures nothing has units only in its rows, which matter if others have units. */
void merge_reading(struct report *report)
{
    bool any_units = false;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        any_units |= record->steps.units.count > 0;
        for (size_t j = 0; j < record->phase_count; j++)
            any_units |= record->phases[j].units.count > 0;
    }
    for (size_t i = 0; i < report->record_count; i++)
        report->shares[i].reads_rows =
            report->detailed || (any_units && isnan(report->records[i]->total.energy_j));
}

/* A record with no rank, beside records with one, is their whole node's. */
static bool includes_work_of(const struct share *wider, const struct share *share)
{
    const struct record *a = wider->record, *b = share->record;
    bool same_worker = a->rank == b->rank && (a->rank >= 0 || a->node_count > 0) && wider < share;
    return (same_worker || (a->rank < 0 && b->rank >= 0)) && records_concurrent(a, b);
}

void choose_workers(const struct report *report, bool *has_units)
{
    const struct share *shares = report->shares;
    for (size_t i = 0; i < report->record_count; i++)
        has_units[i] &= !shares[i].record->takeover;
    /* Records are in order of start, and only those that overlap can hold each other's work. */
    for (size_t i = 0, first = 0; i < report->record_count; i++) {
        const struct record *record = shares[i].record;
        while (first < i && record_end_unix_s(shares[first].record) < record->start_unix_s)
            first++;
        for (size_t j = first; has_units[i] && j < report->record_count &&
                               shares[j].record->start_unix_s <= record_end_unix_s(record);
             j++)
            has_units[i] = !(has_units[j] && shares[j].node == shares[i].node &&
                             includes_work_of(&shares[j], &shares[i]));
    }
}

void merge_work(struct report *report)
{
    bool *works = pool_array(&report->pool, report->record_count, sizeof *works);
    /* Every attempt of a job is given the units of all of it. */
    bool failed = false;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        works[i] = record->run_units.count > 0 && !record->retried;
        failed |= record->exit_code > 0 && !record->retried;
    }
    choose_workers(report, works);

    struct unit_sum run = units_unknown();
    size_t first = report->records[0]->run, runs = 0; /* Runs are numbered in order of time. */
    for (size_t i = 0; i < report->record_count; i++)
        if (report->records[i]->run - first >= runs)
            runs = report->records[i]->run - first + 1;
    bool *told = pool_array(&report->pool, runs, sizeof *told), all_told = true;
    for (size_t i = 0; i < report->record_count; i++)
        if (works[i]) {
            units_add_count(&run, &report->records[i]->run_units);
            told[report->records[i]->run - first] = true;
        }
    for (size_t i = 0; i < report->record_count; i++)
        all_told &= told[report->records[i]->run - first];

    /* Part of a total, or a total that also paid for other runs, is not what the units cost. */
    if (all_told && report->total.complete && !failed)
        units_add_energy(&run, report->total.energy_j, report->total.error_j);
    report->units = all_told ? run : report->steps.sums.units;
    bool mixed = report->units.mixed;
    for (size_t i = 0; i < report->phase_count; i++)
        mixed |= report->phases[i].units.mixed;
    if (mixed)
        report_warn(report, "units with different names cannot be added, so their energy per unit "
                            "is left out");
}
