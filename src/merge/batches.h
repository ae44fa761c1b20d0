/*
 * The means of 10 to 19 equal batches of a series, in constant memory. Neighbouring steps are
 * alike, so their own scatter understates the noise of their mean, and that of long batches does
 * much less so. A zeroed one is empty.
 */
#ifndef JOULES_MERGE_BATCHES_H
#define JOULES_MERGE_BATCHES_H

#include "record/read/record.h"

enum { MOST_BATCHES = 20 };

struct batches {
    double means[MOST_BATCHES];
    size_t count;
    size_t rows; /* In each. */
    double pending;
    size_t pending_rows;
};

struct row_batches {
    struct batches energy, duration, power;
};

/* Adds a row that stands for `count` steps or windows. Incomplete energy is left out. */
void batches_add_row(struct row_batches *batches, const joules_result *total, double count);
struct batch_moments batches_scatter(const struct row_batches *batches);

#endif
