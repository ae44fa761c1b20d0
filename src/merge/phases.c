/* A job's phases, by name. */
#include "merge/batches.h"
#include "merge/row_sum.h"

/*
 * Clears `wanted` for a record that repeats a device of an earlier one at the same time. Returns
 * true if the records that are left cover every device in the total.
 */
static bool choose_disjoint(struct report *report, bool *wanted)
{
    const struct record **holders =
        POOL_NEW(report->pool, const struct record *, report->device_count);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        const size_t *devices = report->inputs[i].devices;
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

struct phase_sum {
    struct record_phase phase;
    /* In a record's table: */
    struct row_batches batches;
    struct row_sum windows;
    /* In the job's: */
    const struct record *counted; /* The last record whose count and time were added. */
    const struct record *group;   /* The first of the latest records that ran side by side. */
    struct unit_sum group_units;
};

/* The phases, in order of first use. */
struct phase_table {
    struct pool *pool;
    struct name_index index;
    struct phase_sum *entries;
    size_t count;
};

/* NULL if the table is full. */
static struct phase_sum *entry_named(struct phase_table *table, const char *name)
{
    size_t number = name_number(&table->index, table->pool, name, MOST_PHASES);
    if (number == MOST_PHASES)
        return NULL;
    if (number < table->count)
        return &table->entries[number];
    struct phase_sum *entry = POOL_ADD(table->pool, table->entries, table->count);
    *entry = (struct phase_sum){{table->index.names.items[number], 0, NAN, result_unknown(), true,
                                 true, "", units_unknown()},
                                .group_units = units_unknown()};
    return entry;
}

/* What one record says of its phases. */
struct phase_list {
    struct record_phase *phases;
    size_t count;
};

static void read_windows(struct report *report, const struct report_input *input,
                         struct phase_table *own, bool again)
{
    struct record_cursor *cursor = cursor_open(input->record, ROW_WINDOW);
    for (const struct record_row *row; (row = cursor_next(cursor));) {
        struct phase_sum *entry = entry_named(own, row->name);
        if (!entry || (again && !entry->windows.out_of_order))
            continue;
        if (!entry->windows.input)
            entry->windows = row_sum_start(report, input);
        joules_result total = row_in_total(report, input, row);
        row_sum_add(&entry->windows, row, &total);
        if (!again)
            batches_add_row(&entry->batches, &total, row->count);
    }
    cursor_close(cursor);
}

static bool is_stated(const struct phase_sum *entry)
{
    return entry->phase.count > 0;
}

/* An older phase row has no units, so they come from its windows. */
static void finish_entry(struct report *report, struct phase_sum *entry,
                         const struct record *record)
{
    struct record_phase *phase = &entry->phase;
    phase->scatter = batches_scatter(&entry->batches);
    if (!entry->windows.input)
        return;
    struct sums sums = row_sum_finish(&entry->windows, record->total.error_j);
    if (!is_stated(entry)) {
        phase->name = pool_string(report->pool, phase->name);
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
static struct phase_list list_phases(struct report *report, const struct report_input *input)
{
    const struct record *record = input->record;
    struct phase_table *own = &(struct phase_table){pool_child(report->pool)};
    for (size_t i = 0; i < record->phase_count; i++) {
        struct phase_sum *entry = entry_named(own, record->phases[i].name);
        if (input->same_scope)
            entry->phase = record->phases[i];
        if (input->meets_scope) {
            entry->phase.separable = record->phases[i].separable;
            entry->phase.cause = record->phases[i].cause;
        }
    }
    if (input->reads_rows && record->window_rows)
        read_windows(report, input, own, false);
    bool again = false;
    for (size_t i = 0; i < own->count; i++) {
        struct phase_sum *entry = &own->entries[i];
        /* Sorting takes memory, which is not spent on what a phase row has settled. */
        entry->windows.out_of_order &= !is_stated(entry) || (entry->windows.units.count > 0 &&
                                                             !(entry->phase.units.count > 0));
        again |= row_sum_again(&entry->windows);
    }
    if (again)
        read_windows(report, input, own, true);

    struct phase_list list = {pool_array(report->pool, own->count, sizeof *list.phases)};
    for (size_t i = 0; i < own->count; i++) {
        finish_entry(report, &own->entries[i], record);
        if (own->entries[i].phase.count > 0)
            list.phases[list.count++] = own->entries[i].phase;
    }
    pool_free(own->pool);
    return list;
}

/* Ranks that run side by side go through a phase together, so only its energy is added. */
static void add_energy(const struct report *report, struct phase_sum *entry,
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
        units_add_energy(&entry->group_units, phase->units.energy_j, phase->units.error_j);
    else
        units_add_energy(&entry->group_units, phase->total.energy_j, phase->total.error_j);
}

/* The energy of a rank with no units counts towards those of its own group, and of no other. */
static void close_group(struct phase_sum *entry, const struct record *next)
{
    units_add(&entry->phase.units, &entry->group_units);
    entry->group_units = units_unknown();
    entry->group = next;
}

void merge_phases(struct report *report)
{
    size_t count = report->record_count;
    struct phase_list *lists = pool_array(report->pool, count, sizeof *lists);
    bool *wanted = pool_array(report->pool, count, sizeof *wanted);
    bool *has_units = pool_array(report->pool, count, sizeof *has_units);
    for (size_t i = 0; i < count; i++) {
        const struct record *record = report->records[i];
        if (record->phase_count > 0 || record->window_rows > 0)
            lists[i] = list_phases(report, &report->inputs[i]);
        wanted[i] =
            lists[i].count > 0 && (!isnan(record->total.energy_j) || isnan(report->total.energy_j));
        for (size_t j = 0; j < lists[i].count; j++)
            has_units[i] |= lists[i].phases[j].units.count > 0 || lists[i].phases[j].units.mixed;
    }
    bool covered = choose_disjoint(report, wanted);
    drop_repeated_units(report, has_units);

    struct phase_table job = {.pool = report->pool};
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; (wanted[i] || has_units[i]) && j < lists[i].count; j++) {
            const struct record *record = report->records[i];
            const struct record_phase *phase = &lists[i].phases[j];
            struct phase_sum *entry = entry_named(&job, phase->name);
            if (entry && !(entry->group && records_concurrent(entry->group, record)))
                close_group(entry, record);
            if (entry && wanted[i])
                add_energy(report, entry, record, phase);
            if (entry && has_units[i])
                units_add_count(&entry->group_units, &phase->units);
        }
    if (job.count == MOST_PHASES)
        report_warn(report, "only the first %d phases are listed", MOST_PHASES);

    for (size_t i = 0; job.entries && i < job.count; i++) {
        if (!job.entries[i].counted)
            continue;
        close_group(&job.entries[i], NULL);
        struct record_phase *phase = POOL_ADD(report->pool, report->phases, report->phase_count);
        *phase = job.entries[i].phase;
        phase->total.complete &= covered && !report->lacks_part;
        phase->total.avg_power_w = mean_power_w(&phase->total);
    }
    report->phases_partial = !covered && report->phase_count > 0;
}
