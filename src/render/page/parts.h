/* The parts of one run's section of the page. Each adds nothing if it has nothing to show. */
#ifndef JOULES_RENDER_PAGE_PARTS_H
#define JOULES_RENDER_PAGE_PARTS_H

#include "joules.h"
#include "merge/report.h"
#include "render/page/markup.h"

#include <math.h>

struct section {
    struct text *out;
    const struct report *report;
    const joules_footprint *footprint;
    size_t sharers; /* How many sections share the page's budget of bytes. */
};

/* This section's part of a budget for the page, but not under `least`. */
static inline size_t allowance(const struct section *section, size_t budget, size_t least)
{
    return budget / section->sharers > least ? budget / section->sharers : least;
}

/* ---- headline.c ---- */

/* As plain text: the label `name`, the command, or the host. */
void section_add_title(struct text *out, const struct report *report);
void section_add_heading(const struct section *section);
void section_add_headline(const struct section *section);
void section_add_findings(const struct section *section);
void section_add_remarks(const struct section *section);

/* ---- chart.c ---- */

/* Opens the chart's JSON. Charts of one `axis` in a section zoom together. */
void chart_begin(struct text *json, const char *axis, const char *unit);
/* An array, to about four digits. */
void chart_values(struct text *json, const char *key, const double *values, size_t count);
/* Adds the figure, and empties `json`. The caption is markup. */
void chart_end(struct text *out, struct text *json, const char *title, const char *caption);

/* ---- closeup.c ---- */

/*
 * Adds single readings and bands to a chart of power, and a sentence on them to its caption.
 * `row_of` gives each device's series, and is NULL for a chart that takes only the bands.
 */
void chart_add_closeup(struct text *json, struct text *caption, const struct section *section,
                       const size_t *row_of, size_t row_count);

/* ---- power.c, steps.c ---- */

void section_add_power(const struct section *section);
void section_add_steps(const struct section *section);

/*
 * An interval's mean power; NaN if its device was not read for all of it. `in_gap` belongs to the
 * device, and starts as false.
 */
double interval_power_w(const struct report_interval *interval, bool *in_gap);

/* ---- tables.c ---- */

void section_add_phases(const struct section *section);
void section_add_requests(const struct section *section);
void section_add_nodes(const struct section *section);
void section_add_devices(const struct section *section);
void section_add_details(const struct section *section);

#endif
