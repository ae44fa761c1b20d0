/*
 * Adds up steps, or the windows of one name, where no closing row has done it. Each moment of each
 * device counts once. Rows that follow one another need no memory. Others are asked for a second
 * time, and sorted, so that their order in the file does not matter.
 */
#ifndef JOULES_MERGE_ROW_SUM_H
#define JOULES_MERGE_ROW_SUM_H

#include "merge/merge.h"

/* The time and energy that some rows cover. */
struct extent {
    joules_result total;
    double end_s;
    double edges_j; /* The bounds of the rows that begin or end an unbroken stretch. */
    double last_j;  /* That of the row which ends the latest stretch so far. */
};

enum { ALL_ROWS, COMPLETE_ROWS, ROWS_WITH_UNITS, EXTENT_COUNT };

struct row_sum {
    const struct report *report;
    const struct share *share;
    double count, complete_count, start_s;
    bool complete;
    struct unit_sum units;
    struct extent extents[EXTENT_COUNT];
    bool tangled, by_device, collecting;
    struct span *spans;
    size_t span_count;
    struct pool pool; /* Holds the unit's name. */
};

struct row_sum row_sum_start(const struct report *report, const struct share *share);

/* `total` is the part of the row that is wanted. */
void row_sum_add(struct row_sum *sum, const struct record_row *row, const joules_result *total);

/* Once every row has been added: true if they must all be added again. */
bool row_sum_again(struct row_sum *sum);

/* Frees the sum. `run_error_j` is the bound of the whole run's energy. */
struct sums row_sum_finish(struct row_sum *sum, double run_error_j, struct pool *pool);

#endif
