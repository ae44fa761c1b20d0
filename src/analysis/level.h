/*
 * The energy counter beside a curve made from power readings. A lossless counter sets the curve's
 * level, fills its holes, and tells a frozen sensor from a steady one. A read costs milliseconds,
 * so it is read seldom while the two agree, and at every update while they do not.
 */
#ifndef JOULES_ANALYSIS_LEVEL_H
#define JOULES_ANALYSIS_LEVEL_H

#include "analysis/state.h"

void level_init(struct level *level, const struct channel *channel);
void level_take(struct analysis *analysis, const struct reading *reading);
struct request level_plan(const struct analysis *analysis);

/* Applies the counts that the curve has reached, and settles as much of it as may be. */
void level_advance(struct analysis *analysis);

/* No count can be expected for the curve as it is, so all of it settles. */
void level_flush(struct analysis *analysis);

/* The time of a count that should be applied as soon as the curve reaches it; or NEVER. */
int64_t level_awaits_ns(const struct analysis *analysis);

/* The end of the run needs no more counts. */
bool level_is_done(const struct analysis *analysis);

#endif
