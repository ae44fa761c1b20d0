#include "merge/quantiles.h"

#include "base/stats.h"
#include "record/read/pool.h"

#include <math.h>
#include <stdlib.h>

enum { KEPT = 1 << 20 };

void quantiles_add(struct quantiles *quantiles, double value)
{
    if (isnan(value))
        return;
    size_t count = quantiles->count;
    quantiles->seen++;
    quantiles->sorted = false;
    if (count == KEPT) {
        /* Reservoir sampling, from a fixed seed so that a report can be repeated. */
        uint64_t slot = (uint64_t)(erand48(quantiles->random) * (double)quantiles->seen);
        if (slot < KEPT)
            quantiles->values[slot] = value;
        return;
    }
    if ((count & (count - 1)) == 0)
        quantiles->values = must_resize(quantiles->values, count ? 2 * count : 1, sizeof value);
    quantiles->values[quantiles->count++] = value;
}

double quantiles_at(struct quantiles *quantiles, double share)
{
    if (quantiles->count == 0)
        return NAN;
    if (!quantiles->sorted)
        median_of(quantiles->values, quantiles->count);
    quantiles->sorted = true;
    double position = share * (double)(quantiles->count - 1);
    double below = quantiles->values[(size_t)position];
    return below + (quantiles->values[(size_t)ceil(position)] - below) * fmod(position, 1);
}

void quantiles_free(struct quantiles *quantiles)
{
    free(quantiles->values);
    *quantiles = (struct quantiles){0};
}
