/* The sums of one lead's steps, over all the records that ran beside it. */
#ifndef JOULES_MERGE_STEP_SUMS_H
#define JOULES_MERGE_STEP_SUMS_H

#include "merge/row_sum.h"

struct lead_sums {
    const struct report *report;
    const struct share *lead;
    struct row_sum own, rest;
    bool *held;  /* For each of the report's devices: some record's own sums have it. */
    bool *holds; /* For each record: its own sums give energy. */
    struct pool pool;
};

void lead_sums_start(struct lead_sums *sums, const struct report *report, const struct share *lead);

/* In a detailed report, takes each of the lead's steps, joined with `held`. */
void lead_sums_add(struct lead_sums *sums, const struct report_step *step);

/* Frees the sums, and marks the shares whose units count. */
struct sums lead_sums_finish(struct lead_sums *sums, struct report *report);

#endif
