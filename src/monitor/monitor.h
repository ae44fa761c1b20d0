/* `joules monitor`, also for commands that lay its figures out in their own way. */
#ifndef JOULES_MONITOR_MONITOR_H
#define JOULES_MONITOR_MONITOR_H

#include "monitor/view.h"
#include "process/arguments.h"

typedef void view_layout(struct text *out, const struct view *view);

/* What goes to stdout at the start, after each window, and once the meter has stopped.
 * The first and the last may be NULL. */
struct monitor_style {
    view_layout *add_opening;
    view_layout *add_window;
    view_layout *add_closing;
};

struct monitor_options {
    int64_t window_ns;
    uint64_t count; /* Of windows; 0 for no limit. */
    bool json;
    const struct monitor_style *style; /* NULL for our own. */
};

/* Returns the exit status. */
int monitor_run(struct arguments *arguments, const struct monitor_options *options);

#endif
