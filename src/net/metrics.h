/*
 * A meter's figures as Prometheus metrics. They come from the curves and from the last round of
 * telemetry, so no call here reaches a driver. Every call is safe from any thread.
 */
#ifndef JOULES_NET_METRICS_H
#define JOULES_NET_METRICS_H

#include "base/text.h"
#include "joules.h"
#include "net/metrics_settings.h"

struct metrics;

/* NULL if out of memory. It lasts as long as the process. */
struct metrics *metrics_new(joules_meter *meter, const struct metrics_settings *settings);

/*
 * Adds the page. In a run's first moments this waits until there are figures, unless the run ends.
 * False once the meter has been let go.
 */
bool metrics_page(struct metrics *metrics, struct text *out);

/* Replaces `out` with the same figures as a request of OTLP. Also false if out of memory. */
bool metrics_otlp(struct metrics *metrics, struct text *out);

/* Whether all is well. Adds a line that says so, or one for each device that gives no readings. */
bool metrics_health(struct metrics *metrics, struct text *out);

/* None of these waits for a page that is being made. */
void metrics_set_training(struct metrics *metrics, const char *name, double value);
void metrics_add_step(struct metrics *metrics, joules_window *settled, int64_t number, int64_t gap);
void metrics_add_request(struct metrics *metrics, const char *model, const joules_share *share);

/* The meter has stopped: pages have its final counters from now on, and no live state. */
void metrics_finish(struct metrics *metrics);

/* Lets go of the meter, which may then be closed. */
void metrics_release(struct metrics *metrics);

#endif
