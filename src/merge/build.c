#include "merge/merge.h"

/* Parsing this much takes a few seconds. */
#define DETAIL_BYTES 200e6

/* Returns the bytes that they take up. */
static double choose_records(struct report *report, const struct records *records, size_t run)
{
    double bytes = 0;
    for (size_t i = 0; run == REPORT_ALL_RUNS && i < records->count; i++)
        *POOL_ADD(report->pool, report->records, report->record_count) = records->items[i];
    for (struct record *record = run == REPORT_ALL_RUNS ? NULL : records->runs[run]; record;
         record = record->next_in_run)
        *POOL_ADD(report->pool, report->records, report->record_count) = record;
    report->inputs = pool_array(report->pool, report->record_count, sizeof *report->inputs);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->inputs[i].record = report->records[i];
        report->start_unix_s = fmin(report->start_unix_s, record->start_unix_s);
        report->end_unix_s = fmax(report->end_unix_s, record_end_unix_s(record));
        bytes += (double)record->bytes;
    }
    return bytes;
}

/* A rank that measures nothing has units only in its rows, which matter if others have units. */
static void choose_rows_to_read(struct report *report)
{
    bool any_units = false;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        any_units |= record->steps.units.count > 0;
        for (size_t j = 0; j < record->phase_count; j++)
            any_units |= record->phases[j].units.count > 0;
    }
    for (size_t i = 0; i < report->record_count; i++)
        report->inputs[i].reads_rows =
            report->detailed || (any_units && isnan(report->records[i]->total.energy_j));
}

void report_build(struct report *report, struct records *records, size_t run,
                  struct report_options options)
{
    *report = (struct report){.start_unix_s = NAN,
                              .end_unix_s = NAN,
                              .total = result_unknown(),
                              .estimated_energy_j = NAN,
                              .pool = pool_child(&records->pool)};
    double bytes = choose_records(report, records, run);
    /* Never NULL, even if empty, so that loops may add their count to them. */
    report->devices = pool_array(report->pool, 0, sizeof *report->devices);
    report->kinds = pool_array(report->pool, 0, sizeof *report->kinds);
    report->phases = pool_array(report->pool, 0, sizeof *report->phases);
    merge_nodes(report);
    report->detailed = options.depth == REPORT_AUTO
                           ? report->node_count == 1 || bytes <= DETAIL_BYTES
                           : options.depth == REPORT_DETAILS;
    merge_devices(report, options.scope);
    merge_pieces(report);
    merge_activity(report);
    merge_totals(report);
    merge_ranks(report);
    choose_rows_to_read(report);
    merge_references(report);
    merge_steps(report);
    merge_phases(report);
    merge_units(report);
    merge_requests(report);
    merge_peers(report);
    merge_idle(report, options.idle_w);
    merge_ends(report);
    merge_findings(report);

    if (report_is_tuned(report))
        report_warn(report, "the tuner lowered the power limit during the run; each GPU's limit is "
                            "given as it was at the start");
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        const char *host = report->node_count > 1 ? record->hostname : "";
        for (size_t j = 0; j < record->warnings.count; j++)
            report_warn(report, "%s%s%s", host, *host ? ": " : "", record->warnings.items[j]);
    }
}

void report_free(struct report *report)
{
    if (report->pool)
        pool_free(report->pool);
    *report = (struct report){0};
}
