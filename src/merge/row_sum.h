/*
 * Adds up steps, or the windows of one name, where no closing row has done it. Each moment of each
 * device counts once. Rows that follow one another need no memory. Others are asked for a second
 * time, and sorted, so that their order in the file does not matter. A cover would need no second
 * pass, but it would cut a long row around each short one inside it, at a guessed power.
 */
#ifndef JOULES_MERGE_ROW_SUM_H
#define JOULES_MERGE_ROW_SUM_H

#include "merge/merge.h"

/* The time and energy that some rows cover. */
struct covered_time {
    joules_result total;
    double end_s;
    double edges_j; /* The bounds of the rows that begin or end an unbroken series. */
    double last_j;  /* That of the row which ends the latest series so far. */
};

enum { ALL_ROWS, COMPLETE_ROWS, ROWS_WITH_UNITS, SELECTIONS };

struct row_sum {
    struct report *report;
    const struct report_input *input;
    double count, complete_count, start_s;
    bool complete;
    struct unit_sum units;
    struct covered_time covered[SELECTIONS];
    bool out_of_order, by_device, collecting;
    struct row_span *spans;
    size_t span_count;
    struct pool *pool; /* Holds the spans. */
};

/* The part of a row that is in the report's total. */
joules_result row_in_total(const struct report *report, const struct report_input *input,
                           const struct record_row *row);

struct row_sum row_sum_start(struct report *report, const struct report_input *input);

/* `total` is the part of the row that is wanted. */
void row_sum_add(struct row_sum *sum, const struct record_row *row, const joules_result *total);

/* Once every row has been added: true if they must all be added again. */
bool row_sum_again(struct row_sum *sum);

/* Frees the sum. `run_error_j` is the bound of the whole run's energy. */
struct sums row_sum_finish(struct row_sum *sum, double run_error_j);

#endif
