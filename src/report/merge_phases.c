/* A job's phases, by name. */
#include "report/batches.h"
#include "report/merge.h"
#include "report/place.h"

#include <stdlib.h>
#include <string.h>

bool choose_disjoint(struct report *report, bool *wanted)
{
    const struct record **holders = (const struct record **)pool_array(
        &report->pool, report->device_count, sizeof(struct record *));
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        const size_t *devices = report->shares[i].devices;
        for (size_t j = 0; wanted[i] && j < record->device_count; j++)
            wanted[i] = !holders[devices[j]] || !records_concurrent(holders[devices[j]], record);
        for (size_t j = 0; wanted[i] && j < record->device_count; j++)
            if (report->devices[devices[j]].is.in_total)
                holders[devices[j]] = record;
    }
    for (size_t i = 0; i < report->device_count; i++)
        if (report->devices[i].is.in_total && !holders[i])
            return false;
    return true;
}

struct entry {
    struct record_phase phase;
    double unit_energy_j;
    struct row_batches batches;
    double end_s;                 /* Of its latest window. */
    const struct record *counted; /* The last record whose count and time were added. */
};

/* Entries in order of first use, and an index in order of name. */
struct table {
    struct entry *entries;
    size_t count;
    uint16_t by_name[MOST_PHASES];
};

/* NULL if the table is full. */
static struct entry *entry_named(struct table *table, struct pool *pool, const char *name)
{
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        int sign = strcmp(name, table->entries[table->by_name[middle]].phase.name);
        if (sign == 0)
            return &table->entries[table->by_name[middle]];
        if (sign > 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (table->count == MOST_PHASES)
        return NULL;
    memmove(table->by_name + low + 1, table->by_name + low,
            (table->count - low) * sizeof *table->by_name);
    table->by_name[low] = (uint16_t)table->count;
    struct entry *entry = POOL_ADD(pool, table->entries, table->count);
    *entry = (struct entry){
        {pool_string(pool, name), 0, NAN, energy_unknown(), true, true, NAN, NAN}, NAN};
    return entry;
}

/* Time in which windows of one name overlap counts once, as it does in the meter. */
static void add_window(struct entry *entry, const struct row *row, struct energy total)
{
    struct record_phase *phase = &entry->phase;
    double new_s = fmin(total.duration_s, fmax(row->end_s - entry->end_s + 2e-6, 0));
    double share = new_s < total.duration_s ? new_s / total.duration_s : 1;
    entry->end_s = fmax(entry->end_s, row->end_s);
    batches_add_row(&entry->batches, &total, row->count);
    phase->count += row->count;
    phase->start_s = fmin(phase->start_s, row->start_s);
    phase->fitted = false;
    energy_add(&phase->total, share * total.energy_j, share * total.error_j);
    phase->total.duration_s = plus(phase->total.duration_s, new_s);
    phase->total.complete &= total.complete;
    if (row->units > 0 && total.complete && !isnan(total.energy_j)) {
        phase->units = plus(phase->units, row->units);
        entry->unit_energy_j = plus(entry->unit_energy_j, total.energy_j);
    }
}

/* Ranks that run side by side go through a phase together, so only its energy is added. */
static void add_phase(struct report *report, struct table *job, const struct record *record,
                      const struct entry *own)
{
    struct entry *entry = entry_named(job, &report->pool, own->phase.name);
    if (!entry)
        return;
    struct record_phase *sum = &entry->phase;
    const struct record_phase *phase = &own->phase;
    if (!entry->counted || !records_concurrent(entry->counted, record)) {
        if (!entry->counted)
            sum->scatter = batches_scatter(&own->batches);
        entry->counted = record;
        sum->count += phase->count;
        sum->units = plus(sum->units, phase->units);
        sum->total.duration_s = plus(sum->total.duration_s, phase->total.duration_s);
    }
    entry->unit_energy_j = plus(entry->unit_energy_j, own->unit_energy_j);
    sum->start_s = fmin(sum->start_s, record->start_unix_s - report->start_unix_s + phase->start_s);
    energy_add(&sum->total, phase->total.energy_j, phase->total.error_j);
    sum->total.complete &= phase->total.complete && record->ended;
    sum->separable &= phase->separable;
    sum->fitted &= phase->fitted;
}

/* Phase rows come at the end and cover the record's own scope. Otherwise its windows are summed. */
static void add_record(struct report *report, struct table *job, const struct share *share)
{
    const struct record *record = share->record;
    struct pool pool = {0};
    struct table *own = &(struct table){0};
    for (size_t i = 0; i < record->phase_count; i++)
        entry_named(own, &pool, record->phases[i].name);
    struct cursor *cursor = cursor_open(record, ROW_WINDOW);
    for (const struct row *row;
         report->detailed && record->window_rows && (row = cursor_next(cursor));) {
        struct entry *entry = entry_named(own, &pool, row->name);
        if (entry)
            add_window(entry, row, share_of_row(report, share, row));
    }
    cursor_close(cursor);

    for (size_t i = 0; share->same_scope && i < record->phase_count; i++) {
        struct entry *entry = entry_named(own, &pool, record->phases[i].name);
        double units = entry->phase.units;
        /* The fit moves energy between phases, and so changes what a unit cost. */
        entry->unit_energy_j *= record->phases[i].fitted
                                    ? record->phases[i].total.energy_j / entry->phase.total.energy_j
                                    : 1;
        entry->phase = record->phases[i];
        entry->phase.units = units;
    }
    for (size_t i = 0; i < own->count; i++)
        if (own->entries[i].phase.count > 0)
            add_phase(report, job, record, &own->entries[i]);
    pool_free(&pool);
}

void merge_phases(struct report *report)
{
    bool *wanted = pool_array(&report->pool, report->record_count, sizeof *wanted);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        wanted[i] = ((record->phase_count > 0 && report->shares[i].same_scope) ||
                     (record->window_rows > 0 && report->detailed)) &&
                    (!isnan(record->total.energy_j) || isnan(report->total.energy_j));
    }
    bool covered = choose_disjoint(report, wanted);
    struct table *job = &(struct table){0};
    for (size_t i = 0; i < report->record_count; i++)
        if (wanted[i])
            add_record(report, job, &report->shares[i]);
    if (job->count == MOST_PHASES)
        report_warn(report, "only the first %d phases are listed", MOST_PHASES);

    report->phases_partial = !covered && job->count > 0;
    for (size_t i = 0; i < job->count; i++) {
        struct record_phase *phase = POOL_ADD(&report->pool, report->phases, report->phase_count);
        *phase = job->entries[i].phase;
        phase->total.avg_power_w = phase->total.energy_j / phase->total.duration_s;
        phase->total.complete &= covered;
        phase->energy_per_unit_j = job->entries[i].unit_energy_j / phase->units;
    }
}
