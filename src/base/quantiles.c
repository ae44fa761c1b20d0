#include "base/quantiles.h"

#include "base/array.h"

#include <math.h>
#include <stdlib.h>

enum { USUAL_MOST = 1 << 20 };

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile_of_sorted(const double *values, size_t count, double share)
{
    if (count == 0)
        return NAN;
    double position = share * (double)(count - 1), below = values[(size_t)position];
    double part = fmod(position, 1);
    return part > 0 ? below + (values[(size_t)position + 1] - below) * part : below;
}

double quantile_of(double *values, size_t count, double share)
{
    if (count > 0)
        qsort(values, count, sizeof *values, ascending);
    return quantile_of_sorted(values, count, share);
}

void quantiles_add(struct quantiles *quantiles, double value)
{
    if (isnan(value))
        return;
    quantiles->seen++;
    quantiles->sorted = false;
    if (quantiles->count < (quantiles->most ? quantiles->most : USUAL_MOST) &&
        ARRAY_RESERVE(quantiles->values, quantiles->capacity, quantiles->count + 1)) {
        quantiles->values[quantiles->count++] = value;
        return;
    }
    /* Reservoir sampling, from a fixed seed so that a report can be repeated. */
    uint64_t slot = (uint64_t)(erand48(quantiles->random) * (double)quantiles->seen);
    if (slot < quantiles->count)
        quantiles->values[slot] = value;
}

double quantiles_at(struct quantiles *quantiles, double share)
{
    bool sorted = quantiles->sorted;
    quantiles->sorted = true;
    return (sorted ? quantile_of_sorted(quantiles->values, quantiles->count, share)
                   : quantile_of(quantiles->values, quantiles->count, share));
}

void quantiles_free(struct quantiles *quantiles)
{
    free(quantiles->values);
    *quantiles = (struct quantiles){0};
}
