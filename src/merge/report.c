#include "merge/merge.h"
#include "record/read/place.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_WARNINGS = 40 };

/* Parsing this much takes a few seconds. */
#define DETAIL_BYTES 200e6

void report_warn(struct report *report, const char *format, ...)
{
    char warning[2048] = "further warnings are left out";
    va_list arguments;
    va_start(arguments, format);
    if (report->warnings.count < MOST_WARNINGS)
        vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
    texts_add_once(&report->warnings, &report->pool, warning);
}

/* Returns the bytes that they take up. */
static double choose_records(struct report *report, const struct records *records, size_t run)
{
    double bytes = 0;
    for (size_t i = 0; run == REPORT_ALL_RUNS && i < records->count; i++)
        *POOL_ADD(&report->pool, report->records, report->record_count) = records->items[i];
    for (struct record *record = run == REPORT_ALL_RUNS ? NULL : records->runs[run]; record;
         record = record->next_in_run)
        *POOL_ADD(&report->pool, report->records, report->record_count) = record;
    report->shares = pool_array(&report->pool, report->record_count, sizeof *report->shares);
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->shares[i].record = report->records[i];
        report->start_unix_s = fmin(report->start_unix_s, record->start_unix_s);
        report->end_unix_s = fmax(report->end_unix_s, record_end_unix_s(record));
        report->shares[i].taken = pool_array(&report->pool, 0, sizeof(struct taken));
        bytes += (double)record->place->bytes;
    }
    return bytes;
}

void report_build(struct report *report, const struct records *records, size_t run,
                  struct report_options options)
{
    *report = (struct report){.start_unix_s = NAN,
                              .end_unix_s = NAN,
                              .total = result_unknown(),
                              .estimated_energy_j = NAN};
    double bytes = choose_records(report, records, run);
    /* Never NULL, even if empty, so that loops may add their count to them. */
    report->devices = pool_array(&report->pool, 0, sizeof *report->devices);
    report->kinds = pool_array(&report->pool, 0, sizeof *report->kinds);
    report->phases = pool_array(&report->pool, 0, sizeof *report->phases);
    merge_nodes(report);
    report->detailed = options.depth == REPORT_AUTO
                           ? report->node_count == 1 || bytes <= DETAIL_BYTES
                           : options.depth == REPORT_DETAILS;
    merge_devices(report, options.scope);
    merge_pieces(report);
    merge_activity(report);
    merge_totals(report);
    merge_ranks(report);
    merge_reading(report);
    merge_leads(report);
    merge_steps(report);
    merge_phases(report);
    merge_work(report);
    merge_peers(report);

    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        const char *host = report->node_count > 1 ? record->hostname : "";
        for (size_t j = 0; j < record->warnings.count; j++)
            report_warn(report, "%s%s%s", host, *host ? ": " : "", record->warnings.items[j]);
    }
}

void report_free(struct report *report)
{
    pool_free(&report->pool);
    *report = (struct report){0};
}
