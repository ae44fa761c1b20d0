/*
 * Tells a frozen sensor from a steady load. Real readings waver, so a run of equal ones is suspect.
 * The energy counter then decides; where there is none to trust, the run's length does.
 */
#ifndef JOULES_ANALYSIS_STILLNESS_H
#define JOULES_ANALYSIS_STILLNESS_H

#include "analysis/state.h"

/* Takes a sample that is about to extend the curve to `end_ns`. */
void stillness_watch(struct analysis *analysis, double power_w, int64_t end_ns);

/* Takes a read of the counter that found it changed. */
void stillness_hear_counter(struct analysis *analysis, int64_t time_ns);

/* In rising order of doubt. */
bool readings_have_paused(const struct analysis *analysis);
bool readings_are_unusually_still(const struct analysis *analysis);
bool readings_may_be_frozen(const struct analysis *analysis); /* The curve should wait. */
bool readings_are_still(const struct analysis *analysis);

/* They have stood for longer than real ones can, and there is no counter to use instead. */
bool readings_are_frozen(const struct analysis *analysis);

/* The counter should be read about them. */
bool stillness_needs_count(const struct analysis *analysis);

#endif
