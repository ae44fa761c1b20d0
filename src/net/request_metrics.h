/* The requests that have settled, by model, and their metrics. */
#ifndef JOULES_NET_REQUEST_METRICS_H
#define JOULES_NET_REQUEST_METRICS_H

#include "joules.h"
#include "net/exposition.h"

/* Each model is about thirty series, and clients can choose the names. Later ones share a label. */
enum { MODEL_LIMIT = 32, MODEL_NAME_BYTES = 256, REQUEST_BUCKETS = 16 };

enum request_counter {
    COUNTER_INCOMPLETE,
    COUNTER_PROMPT_TOKENS,
    COUNTER_CACHED_TOKENS,
    COUNTER_OUTPUT_TOKENS,
    COUNTER_ENERGY,
    COUNTER_ERROR,
    COUNTER_IDLE_ENERGY,
    REQUEST_COUNTERS
};

struct model_counts {
    char name[MODEL_NAME_BYTES];
    double outcomes[JOULES_REQUEST_FAILED + 1];
    double counters[REQUEST_COUNTERS]; /* NaN until a request has that figure. */
    double energy_j; /* Noise can lower this. Its counter then waits until it has been passed. */
    double buckets[REQUEST_BUCKETS + 1];
};

/* A zeroed one is empty. */
struct request_counts {
    size_t model_count;
    struct model_counts models[MODEL_LIMIT + 1];
};

/* `model` may be NULL. */
void request_counts_add(struct request_counts *counts, const char *model,
                        const joules_share *share);

void request_counts_write(struct exposition *page, const struct request_counts *counts);

#endif
