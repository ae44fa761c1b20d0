/*
 * Medians and percentiles in bounded memory: exact up to a million values, and beyond that of a
 * random million. A zeroed one is empty.
 */
#ifndef JOULES_MERGE_QUANTILES_H
#define JOULES_MERGE_QUANTILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct quantiles {
    double *values;
    size_t count;
    uint64_t seen;
    unsigned short random[3];
    bool sorted;
};

/* NaN is left out. */
void quantiles_add(struct quantiles *quantiles, double value);
/* The value below which lies this share, 0.5 for the median, interpolated. NaN if empty. */
double quantiles_at(struct quantiles *quantiles, double share);
void quantiles_free(struct quantiles *quantiles);

#endif
