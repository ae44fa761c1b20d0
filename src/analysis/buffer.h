/*
 * The driver's buffer of stamped power readings. It is the finest source, but is used only as far
 * as it proves itself: some repeat instant power, some hold a guess, and some stop or doze.
 */
#ifndef JOULES_ANALYSIS_BUFFER_H
#define JOULES_ANALYSIS_BUFFER_H

#include "analysis/state.h"

void buffer_reset(struct buffer *buffer);
void buffer_take_drain(struct analysis *analysis, const struct reading *drain);
void buffer_take_entry(struct analysis *analysis, const struct reading *entry);

/* Whether it should be the source in use. `others` says whether another could be. */
bool buffer_serves(const struct analysis *analysis, bool others);

/*
 * Gives the curve the entries that are ready for it, with power that they are thought to have
 * missed.
 */
void buffer_deliver(struct analysis *analysis, double missed_w);
void buffer_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT]);

#endif
