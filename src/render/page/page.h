/* Reports as files to pass on. docs/reference/reports.md describes them. */
#ifndef JOULES_RENDER_PAGE_PAGE_H
#define JOULES_RENDER_PAGE_PAGE_H

#include "joules.h"
#include "merge/diff.h"

/* For struct file_kind. */
#define PAGE_FILE                                                                                  \
    {                                                                                              \
        ".html", "<!DOCTYPE html>"                                                                 \
    }

/*
 * There is a report, and a footprint, for each of `count` runs, in order of time. Several are
 * followed by one more for them all.
 */
void page_add(struct text *out, const struct report *reports, const joules_footprint *footprints,
              size_t count);

/* The page of a diff. */
void page_add_diff(struct text *out, const struct diff *diff);

/* What comes before and after the sections of any page. The title is plain text. */
void page_begin(struct text *out, const char *title);
void page_end(struct text *out);

/* A trace can be far larger than memory, so it goes to a descriptor. Returns 0 or an errno value.
 */
int trace_write(int fd, const struct report *reports, size_t count);

#endif
