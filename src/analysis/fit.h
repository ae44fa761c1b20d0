/* Fits a model to one device's samples, and attributes its time. See docs/internals/phases.md. */
#ifndef JOULES_ANALYSIS_FIT_H
#define JOULES_ANALYSIS_FIT_H

#include "analysis/finding.h"
#include "analysis/model.h"

/*
 * Fills in a finding for each of the timeline's names, and a model whose `names` the caller frees.
 * False if out of memory.
 */
bool fit(const struct timeline *timeline, const struct history_copy *history,
         struct time_range range, struct model *model, struct finding *findings);

#endif
