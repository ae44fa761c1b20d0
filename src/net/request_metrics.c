#include "net/request_metrics.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define OTHER_MODELS "(other)"

static const double bounds_j[REQUEST_BUCKETS] = {0.1, 0.25, 0.5, 1,   2.5,  5,    10,    25,
                                                 50,  100,  250, 500, 1000, 2500, 10000, 100000};

/* Two names that are not UTF-8 could become the same label. */
static bool can_be_label(const char *name)
{
    const char *at = name;
    for (size_t length = 0; *at && (length = utf8_length(at));)
        at += length;
    return !*at && at - name < MODEL_NAME_BYTES;
}

static struct model_counts *find_model(struct request_counts *counts, const char *name)
{
    for (size_t i = 0; i < counts->model_count; i++)
        if (strcmp(counts->models[i].name, name) == 0)
            return &counts->models[i];
    if (strcmp(name, OTHER_MODELS) != 0 &&
        (counts->model_count >= MODEL_LIMIT || !can_be_label(name)))
        return find_model(counts, OTHER_MODELS);
    struct model_counts *model = &counts->models[counts->model_count++];
    snprintf(model->name, sizeof model->name, "%s", name);
    for (int counter = 0; counter < REQUEST_COUNTERS; counter++)
        model->counters[counter] = counter == COUNTER_INCOMPLETE ? 0 : NAN;
    return model;
}

static void add_known(double *counter, double amount)
{
    if (!isnan(amount))
        *counter = fmax(*counter, 0) + fmax(amount, 0);
}

void request_counts_add(struct request_counts *counts, const char *model_name,
                        const joules_share *share)
{
    struct model_counts *model = find_model(counts, model_name ? model_name : "");
    double *counters = model->counters;
    model->outcomes[share->outcome]++;
    /* Its tokens without all of their energy would make tokens look cheaper. */
    if (!share->complete) {
        counters[COUNTER_INCOMPLETE]++;
        return;
    }
    add_known(&counters[COUNTER_PROMPT_TOKENS], share->prompt_tokens);
    add_known(&counters[COUNTER_CACHED_TOKENS], share->cached_tokens);
    add_known(&counters[COUNTER_OUTPUT_TOKENS], share->output_tokens);
    add_known(&counters[COUNTER_IDLE_ENERGY], share->idle_energy_j);
    add_known(&counters[COUNTER_ERROR], share->error_j);
    model->energy_j += share->energy_j;
    counters[COUNTER_ENERGY] = fmax(counters[COUNTER_ENERGY], fmax(model->energy_j, 0));
    size_t bucket = 0;
    while (bucket < REQUEST_BUCKETS && share->energy_j > bounds_j[bucket])
        bucket++;
    model->buckets[bucket]++;
}

void request_counts_write(struct exposition *page, const struct request_counts *counts)
{
    static const char *const outcomes[] = {[JOULES_REQUEST_DONE] = "done",
                                           [JOULES_REQUEST_CANCELLED] = "cancelled",
                                           [JOULES_REQUEST_FAILED] = "failed"};
    static const struct {
        const char *name, *help;
    } families[REQUEST_COUNTERS] = {
        {"requests_incomplete_total", "Those whose energy was not all measured."},
        {"requests_prompt_tokens_total", "Prompt tokens of the others, with cached ones."},
        {"requests_cached_tokens_total", "Prompt tokens that came from a cache."},
        {"requests_output_tokens_total", "Their output tokens."},
        {"requests_energy_joules_total", "Their shares of the energy above idle."},
        {"requests_energy_error_joules", "The sum of those shares' 95% bounds."},
        {"requests_idle_energy_joules_total", "The idle draw while they were open."},
    };
    const struct model_counts *first = counts->models, *end = first + counts->model_count;
    expose_family(page, "requests_total", "Requests that have settled.");
    for (const struct model_counts *model = first; model < end; model++)
        for (int outcome = JOULES_REQUEST_DONE; outcome <= JOULES_REQUEST_FAILED; outcome++)
            expose(page, model->outcomes[outcome],
                   (struct label[]){{"model", model->name}, {"outcome", outcomes[outcome]}, {0}});
    for (int counter = 0; counter < REQUEST_COUNTERS; counter++) {
        expose_family(page, families[counter].name, families[counter].help);
        for (const struct model_counts *model = first; model < end; model++)
            if (!isnan(model->counters[counter]))
                expose(page, model->counters[counter],
                       (struct label[]){{"model", model->name}, {0}});
    }
    expose_family(page, "request_energy_joules", "One request's share of the energy above idle.");
    for (const struct model_counts *model = first; model < end; model++)
        if (!isnan(model->counters[COUNTER_ENERGY]))
            expose_histogram(page, (struct label){"model", model->name}, REQUEST_BUCKETS, bounds_j,
                             model->buckets, model->counters[COUNTER_ENERGY]);
}
