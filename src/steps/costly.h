/* Finds the steps that cost far more than the median, in constant memory. A zeroed one is empty. */
#ifndef JOULES_STEPS_COSTLY_H
#define JOULES_STEPS_COSTLY_H

#include "base/quantiles.h"
#include "base/text.h"

#include <stdint.h>

enum { COSTLY_NAMED = 5 };

struct costly_step {
    int64_t number;
    int64_t gap;
    double energy_j; /* Per step, as is the bound. */
    double error_j;
};

struct costly {
    struct quantiles energies_j;
    struct costly_step top[COSTLY_NAMED]; /* Costliest first. */
};

void costly_add(struct costly *costly, struct costly_step step);

/* Adds a line if any step stands out. */
void costly_report(struct costly *costly, struct text *out);

void costly_free(struct costly *costly);

#endif
