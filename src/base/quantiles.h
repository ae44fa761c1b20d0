/*
 * Medians and percentiles of a stream, in bounded memory. They are exact until the store is full,
 * and from then on are those of a random sample. A zeroed one is empty.
 */
#ifndef JOULES_BASE_QUANTILES_H
#define JOULES_BASE_QUANTILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct quantiles {
    size_t most; /* The values to store; 0 for a million. */
    double *values;
    size_t count, capacity;
    uint64_t seen;
    unsigned short random[3];
    bool sorted;
};

/* NaN is left out. */
void quantiles_add(struct quantiles *quantiles, double value);
/* As quantile_of(). */
double quantiles_at(struct quantiles *quantiles, double share);
void quantiles_free(struct quantiles *quantiles);

/*
 * The value below which lies this share, 0.5 for the median, interpolated; NaN if there are none.
 * Sorts the values, of which none may be NaN.
 */
double quantile_of(double *values, size_t count, double share);

#endif
