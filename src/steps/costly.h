/* Finds the steps that cost far more than the median, in constant memory. A zeroed one is empty. */
#ifndef JOULES_STEPS_COSTLY_H
#define JOULES_STEPS_COSTLY_H

#include "base/text.h"

#include <stdint.h>

enum { COSTLY_NAMED = 5, COSTLY_BINS_PER_OCTAVE = 64, COSTLY_OCTAVES = 48 };

struct costly_step {
    int64_t number;
    int64_t gap;
    double energy_j; /* Per step, as is the bound. */
    double error_j;
};

struct costly {
    uint32_t histogram[COSTLY_BINS_PER_OCTAVE * COSTLY_OCTAVES];
    uint64_t count;
    struct costly_step top[COSTLY_NAMED]; /* Dearest first. */
};

void costly_add(struct costly *costly, struct costly_step step);

/* Adds a line if any step stands out. */
void costly_report(const struct costly *costly, struct text *out);

#endif
