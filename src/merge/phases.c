/* A job's phases, by name. */
#include "merge/batches.h"
#include "merge/row_sum.h"
#include "record/read/place.h"

#include <stdlib.h>
#include <string.h>

/*
 * Of the records that are `wanted`, unwants those that repeat a device of an earlier one at the
 * same time. Returns true if the rest cover every device in the total.
 */
static bool choose_disjoint(struct report *report, bool *wanted)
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
    /* In a record's table: */
    struct row_batches batches;
    struct row_sum windows;
    /* In the job's: */
    const struct record *counted; /* The last record whose count and time were added. */
    const struct record *worked;  /* The first of the latest that ran side by side. */
    struct unit_sum together;     /* Theirs. */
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
        {pool_string(pool, name), 0, NAN, result_unknown(), true, true, "", units_unknown()},
        .together = units_unknown()};
    return entry;
}

/* What one record says of its phases. */
struct listing {
    struct record_phase *phases;
    size_t count;
};

static void read_windows(const struct report *report, const struct share *share, struct table *own,
                         struct pool *pool, bool again)
{
    struct record_cursor *cursor = cursor_open(share->record, ROW_WINDOW);
    for (const struct record_row *row; (row = cursor_next(cursor));) {
        struct entry *entry = entry_named(own, pool, row->name);
        if (!entry || (again && !entry->windows.tangled))
            continue;
        if (!entry->windows.share)
            entry->windows = row_sum_start(report, share);
        joules_result total = share_of_row(report, share, row);
        row_sum_add(&entry->windows, row, &total);
        if (!again)
            batches_add_row(&entry->batches, &total, row->count);
    }
    cursor_close(cursor);
}

static bool is_stated(const struct entry *entry)
{
    return entry->phase.count > 0;
}

/* An older phase row has no units, so they come from its windows. */
static void finish_entry(struct report *report, struct entry *entry, const struct record *record)
{
    struct record_phase *phase = &entry->phase;
    phase->scatter = batches_scatter(&entry->batches);
    if (!entry->windows.share)
        return;
    struct sums sums = row_sum_finish(&entry->windows, record->total.error_j, &report->pool);
    if (!is_stated(entry)) {
        phase->name = pool_string(&report->pool, phase->name);
        phase->count = sums.count;
        phase->start_s = entry->windows.start_s;
        phase->total = sums.total;
        phase->fitted = false;
        phase->units = sums.units;
    } else if (!(phase->units.count > 0)) {
        double share = sums.units.energy_j / sums.total.energy_j;
        phase->units = sums.units;
        phase->units.energy_j = share * phase->total.energy_j;
        phase->units.error_j = share * phase->total.error_j;
    }
}

/* Phase rows come at the end and cover the record's own scope. Otherwise its windows are summed. */
static struct listing list_phases(struct report *report, const struct share *share)
{
    const struct record *record = share->record;
    struct pool pool = {0};
    struct table *own = &(struct table){0};
    for (size_t i = 0; i < record->phase_count; i++) {
        struct entry *entry = entry_named(own, &pool, record->phases[i].name);
        if (share->same_scope)
            entry->phase = record->phases[i];
        if (share->meets_scope) {
            entry->phase.separable = record->phases[i].separable;
            entry->phase.cause = record->phases[i].cause;
        }
    }
    if (share->reads_rows && record->window_rows)
        read_windows(report, share, own, &pool, false);
    bool again = false;
    for (struct entry *entry = own->entries; entry && entry < own->entries + own->count; entry++) {
        /* Sorting takes memory, which is not spent on what a phase row has settled. */
        entry->windows.tangled &= !is_stated(entry) || (entry->windows.units.count > 0 &&
                                                        !(entry->phase.units.count > 0));
        again |= row_sum_again(&entry->windows);
    }
    if (again)
        read_windows(report, share, own, &pool, true);

    struct listing listing = {pool_array(&report->pool, own->count, sizeof *listing.phases)};
    for (size_t i = 0; i < own->count; i++) {
        finish_entry(report, &own->entries[i], record);
        if (own->entries[i].phase.count > 0)
            listing.phases[listing.count++] = own->entries[i].phase;
    }
    pool_free(&pool);
    return listing;
}

/* Ranks that run side by side go through a phase together, so only its energy is added. */
static void add_energy(const struct report *report, struct entry *entry,
                       const struct record *record, const struct record_phase *phase)
{
    struct record_phase *sum = &entry->phase;
    if (!entry->counted || !records_concurrent(entry->counted, record)) {
        if (!entry->counted)
            sum->scatter = phase->scatter;
        entry->counted = record;
        sum->count += phase->count;
        sum->total.duration_s = plus(sum->total.duration_s, phase->total.duration_s);
    }
    sum->start_s = fmin(sum->start_s, record->start_unix_s - report->start_unix_s + phase->start_s);
    result_add(&sum->total, phase->total.energy_j, phase->total.error_j);
    sum->total.complete &= phase->total.complete && record->ended;
    sum->separable &= phase->separable;
    sum->fitted &= phase->fitted;
    sum->cause = *sum->cause ? sum->cause : phase->cause;
    if (phase->units.count > 0)
        units_add_energy(&entry->together, phase->units.energy_j, phase->units.error_j);
    else
        units_add_energy(&entry->together, phase->total.energy_j, phase->total.error_j);
}

/* A rank with no units pays for those of the ranks beside it, but not for those of another run. */
static void close_group(struct entry *entry, const struct record *next)
{
    units_add(&entry->phase.units, &entry->together);
    entry->together = units_unknown();
    entry->worked = next;
}

void merge_phases(struct report *report)
{
    size_t count = report->record_count;
    struct listing *listings = pool_array(&report->pool, count, sizeof *listings);
    bool *wanted = pool_array(&report->pool, count, sizeof *wanted);
    bool *works = pool_array(&report->pool, count, sizeof *works);
    for (size_t i = 0; i < count; i++) {
        const struct record *record = report->records[i];
        if (record->phase_count > 0 || record->window_rows > 0)
            listings[i] = list_phases(report, &report->shares[i]);
        wanted[i] = listings[i].count > 0 &&
                    (!isnan(record->total.energy_j) || isnan(report->total.energy_j));
        for (size_t j = 0; j < listings[i].count; j++)
            works[i] |= listings[i].phases[j].units.count > 0 || listings[i].phases[j].units.mixed;
    }
    bool covered = choose_disjoint(report, wanted);
    choose_workers(report, works);

    struct table *job = &(struct table){0};
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; (wanted[i] || works[i]) && j < listings[i].count; j++) {
            const struct record *record = report->records[i];
            const struct record_phase *phase = &listings[i].phases[j];
            struct entry *entry = entry_named(job, &report->pool, phase->name);
            if (entry && !(entry->worked && records_concurrent(entry->worked, record)))
                close_group(entry, record);
            if (entry && wanted[i])
                add_energy(report, entry, record, phase);
            if (entry && works[i])
                units_add_count(&entry->together, &phase->units);
        }
    if (job->count == MOST_PHASES)
        report_warn(report, "only the first %d phases are listed", MOST_PHASES);

    for (size_t i = 0; i < job->count; i++) {
        if (!job->entries[i].counted)
            continue;
        close_group(&job->entries[i], NULL);
        struct record_phase *phase = POOL_ADD(&report->pool, report->phases, report->phase_count);
        *phase = job->entries[i].phase;
        phase->total.complete &= covered;
        phase->total.avg_power_w = mean_power_w(&phase->total);
    }
    report->phases_partial = !covered && report->phase_count > 0;
}
