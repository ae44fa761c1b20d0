/* Reports as files to pass on. docs/reference/reports.md describes both. */
#ifndef JOULES_RENDER_PAGE_PAGE_H
#define JOULES_RENDER_PAGE_PAGE_H

#include "joules.h"
#include "merge/report.h"

/*
 * There is a report, and a footprint, for each of `count` runs, in order of time. Several are
 * followed by one more for them all. A `path` of "-" is standard output. On failure `why` has the
 * cause.
 */
bool page_write(const struct report *reports, const joules_footprint *footprints, size_t count,
                const char *path, struct text *why);

bool trace_write(const struct report *reports, size_t count, const char *path, struct text *why);

#endif
