/* What the monitor knows at the end of a window. The screen, the rows and the JSON all show this.
 */
#ifndef JOULES_MONITOR_VIEW_H
#define JOULES_MONITOR_VIEW_H

#include "base/text.h"
#include "joules.h"

enum { VIEW_HISTORY = 256 };

/* A device, or the total. */
struct gauge {
    const joules_device *device; /* NULL for the total. */
    char label[24];
    joules_result window;
    joules_result so_far;
    joules_telemetry *telemetry; /* Or NULL. */
    double limit_w;              /* NaN if unknown. */
    float history_w[VIEW_HISTORY];
};

struct view {
    joules_meter *meter;
    const char *scope;
    int64_t start_ns;
    int64_t window_ns;
    uint64_t window_count; /* Finished so far. Until there is one, figures are NaN. */
    struct gauge total;
    struct gauge *gauges;
    size_t gauge_count;
    joules_result *results; /* Scratch. */
};

/* False if out of memory. */
bool view_init(struct view *view, joules_meter *meter, int64_t window_ns);
void view_free(struct view *view);

int64_t view_next_end_ns(const struct view *view);

/* Takes in the next window, which must have settled. */
void view_advance(struct view *view);
void view_read_telemetry(struct view *view);

/* The power `age` windows ago; NaN if unknown. */
double view_history_w(const struct view *view, const struct gauge *gauge, size_t age);

/* One word if something is amiss: "lost", "no-data", "estimate", or why it is throttled; else "".
 */
const char *gauge_state(const struct view *view, const struct gauge *gauge);

/* Several processes compute on it, or it is divided into slices. Its power is no one process's. */
bool gauge_is_shared(const struct gauge *gauge);

/* ---- view_rows.c: a line for each window ---- */

void view_add_row(struct text *out, const struct view *view);
void view_add_json(struct text *out, const struct view *view);

#endif
