/* Finds out whether the buffer says more than instant power does, and whether the two agree. */
#ifndef JOULES_ANALYSIS_BUFFER_CHECK_H
#define JOULES_ANALYSIS_BUFFER_CHECK_H

#include "analysis/state.h"

void buffer_judge_repeats(struct analysis *analysis);
bool buffer_wants_comparison(const struct analysis *analysis);
bool buffer_is_proved_by(const struct analysis *analysis, const struct reading *instant);

/*
 * Returns the power that the entries missed, if instant power now takes over from them; else NaN.
 */
double buffer_compare(struct analysis *analysis, const struct reading *instant);

#endif
