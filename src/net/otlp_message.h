/* Writes an ExportMetricsServiceRequest of OTLP in protobuf's binary form. */
#ifndef JOULES_NET_OTLP_MESSAGE_H
#define JOULES_NET_OTLP_MESSAGE_H

#include "base/text.h"

#include <stdint.h>

enum otlp_instrument { OTLP_GAUGE, OTLP_COUNTER, OTLP_HISTOGRAM };

/* The caller sets the first three. Counters and histograms are cumulative. */
struct otlp_message {
    struct text *out;
    int64_t start_wall_ns, wall_ns;

    enum otlp_instrument instrument;
    size_t depth;
    size_t lengths_at[8]; /* Where each field that is still open has its length. */
};

/* Adds a string attribute to `resource`, which is kept for otlp_begin(). */
void otlp_describe(struct text *resource, const char *key, const char *value);

void otlp_begin(struct otlp_message *message, const struct text *resource, const char *scope);
void otlp_end(struct otlp_message *message);

/* Ends the metric before it. `unit` is in UCUM, or "". */
void otlp_metric(struct otlp_message *message, enum otlp_instrument instrument, const char *name,
                 const char *unit, const char *description);

/* Each adds a point to the latest metric. `counts` has one more than `bounds`, for what is past. */
void otlp_point(struct otlp_message *message, double value);
void otlp_buckets(struct otlp_message *message, size_t bound_count, const double *bounds,
                  const double *counts, double sum);

/* Adds a string attribute to the latest point. */
void otlp_attribute(struct otlp_message *message, const char *key, const char *value);

#endif
