/* Reports as files to pass on. docs/reference/reports.md describes both. */
#ifndef JOULES_RENDER_PAGE_PAGE_H
#define JOULES_RENDER_PAGE_PAGE_H

#include "joules.h"
#include "merge/report.h"

/*
 * There is a report, and a footprint, for each of `count` runs, in order of time. Several are
 * followed by one more for them all.
 */
void page_add(struct text *out, const struct report *reports, const joules_footprint *footprints,
              size_t count);

/* A trace can be far larger than memory, so it goes to a descriptor. Returns 0 or an errno value.
 */
int trace_write(int fd, const struct report *reports, size_t count);

#endif
