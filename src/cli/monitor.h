/* The monitor's loop, for commands that lay its figures out in their own way. */
#ifndef JOULES_CLI_MONITOR_H
#define JOULES_CLI_MONITOR_H

#include "cli/options.h"
#include "monitor/view.h"

typedef void view_layout(struct text *out, const struct view *view);

/* What goes to stdout at the start, after each window, and once the meter has stopped. */
struct monitor_style {
    view_layout *add_opening;
    view_layout *add_window;
    view_layout *add_closing;
};

/* Returns only if it could not start, with the exit status. A NULL style is `joules monitor`'s. */
int monitor_run(struct arguments *arguments, int64_t window_ns, const struct monitor_style *style);

#endif
