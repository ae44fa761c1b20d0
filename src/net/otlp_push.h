/* --otlp: pushes the metrics from a thread of its own. Without it, each call accepts NULL. */
#ifndef JOULES_NET_OTLP_PUSH_H
#define JOULES_NET_OTLP_PUSH_H

#include "base/text.h"

#include <stdint.h>

struct otlp_options {
    const char *url;     /* Or NULL. */
    struct text headers; /* Each KEY=VALUE ends with a NUL. */
    int64_t interval_ns; /* 0 for the default. */
};

struct metrics;
struct otlp_push;

/* Adds the cause and the fix to `why` if the options are not well formed. */
void otlp_check(const struct otlp_options *options, struct text *why);

/* A process has one, which lasts as long as it does. NULL if out of memory or threads. */
struct otlp_push *otlp_start(const struct otlp_options *options, struct metrics *metrics);

const char *otlp_address(const struct otlp_push *push);

/* Adds a line when the first push fails, and another if the final one does. */
void otlp_collect_warnings(struct otlp_push *push, struct text *messages);

/* Once the metrics have finished: makes the final push, and waits a second for it at most. */
void otlp_stop(struct otlp_push *push);

#endif
