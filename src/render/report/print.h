/* A report as text, JSON or CSV. docs/reference/reports.md describes each. */
#ifndef JOULES_RENDER_REPORT_PRINT_H
#define JOULES_RENDER_REPORT_PRINT_H

#include "joules.h"
#include "merge/report.h"

#include <stdio.h>

#define J_PER_WH 3600.0

/* What ran, and its totals. */
void print_headline(struct text *out, const struct report *report,
                    const joules_footprint *footprint);
/* Without `every_row`, a large job's tables keep only the rows that stand out. */
void print_tables(struct text *out, const struct report *report, bool every_row);

/* Members of an open JSON object. `more` are further warnings, or NULL. */
void print_json(struct text *out, const struct report *report, const joules_footprint *footprint,
                const struct texts *more);

void print_steps_csv(FILE *stream, const struct report *reports, size_t count);
void print_samples_csv(FILE *stream, const struct report *reports, size_t count);

/* The string at this offset in struct record if all the records that have one agree; or NULL. */
const char *report_common(const struct report *report, size_t offset);
#define REPORT_COMMON(report, member) report_common(report, offsetof(struct record, member))

/* Such as "8x NVIDIA H100"; "" if there is no GPU. */
const char *report_gpus(struct pool *pool, const struct report *report);

/* Adds a sentence for the steps, and for the phases of each cause, that are not separable. */
void report_inseparable(const struct report *report, struct texts *sentences, struct pool *pool);

/* The first that is not 0, else 0; or -1 if none is known. Attempts that were retried do not count.
 */
int report_exit_code(const struct report *report);
/* Ties go to the earlier phase, so it is true of no more than `count`. */
bool report_phase_is_among_costliest(const struct report *report, size_t index, size_t count);

#endif
