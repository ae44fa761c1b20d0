/* A report as a document, JSON or CSV. docs/reference/reports.md describes each. */
#ifndef JOULES_RENDER_REPORT_PRINT_H
#define JOULES_RENDER_REPORT_PRINT_H

#include "joules.h"
#include "merge/diff.h"
#include "render/document.h"

#include <stdio.h>

/* What ran, and its totals. */
void print_headline(struct document *out, const struct report *report,
                    const joules_footprint *footprint);
/* Without `every_row`, a large job's tables keep only the rows that stand out. */
void print_tables(struct document *out, const struct report *report, bool every_row);
/* One paragraph on how the figures came about, for a paper. */
void print_methods(struct document *out, const struct report *report,
                   const joules_footprint *footprint);

/* Members of an open JSON object. `more` are further warnings, or NULL. */
void print_json(struct text *out, const struct report *report, const joules_footprint *footprint,
                const struct texts *more);

void print_steps_csv(FILE *stream, const struct report *reports, size_t count);
void print_samples_csv(FILE *stream, const struct report *reports, size_t count);
void print_windows_csv(FILE *stream, const struct report *reports, size_t count);
void print_phases_csv(FILE *stream, const struct report *reports, size_t count);
void print_requests_csv(FILE *stream, const struct report *reports, size_t count);
void print_devices_csv(FILE *stream, const struct report *reports, size_t count);

/* For a report that has requests. print_tables() and print_json() include the first two. */
void print_requests(struct document *out, const struct report *report);
void print_requests_json(struct text *out, const struct report_serving *serving);
const char *requests_title(struct pool *pool, const struct report_serving *serving);
void requests_notes(struct texts *notes, struct pool *pool, const struct report_serving *serving);

enum { REQUEST_TABLES = 4 };
/* Fills an empty table with one of them. False, and still empty, if that one has no rows. */
bool requests_table(struct table *table, const struct report *report, size_t index);

void diff_print_table(struct text *out, const struct diff *diff, enum table_format format);
/* `limit` is NaN if none was given. */
void diff_print_json(struct text *out, const struct diff *diff, double limit);

#endif
