/*
 * Lays samples along the curve. Each stands for the time nearest to the middle of what it saw, and
 * the time that none saw adds to the curve's variance.
 */
#ifndef JOULES_ANALYSIS_SHAPE_H
#define JOULES_ANALYSIS_SHAPE_H

#include "analysis/state.h"

/* Longer than this without a reading, and the time is filled from the counter or not at all. */
#define LONGEST_HOLE_NS (700 * NS_PER_MS)

bool shape_init(struct shape *shape, int64_t origin_ns, int64_t history_ns);
void shape_free(struct shape *shape);

/*
 * `late_s` is how long the sample may have taken to show a change, beyond what its response says.
 */
void shape_add(struct analysis *analysis, const struct sample *sample, double late_s);

/* Extends the curve at a power that no one sample describes. */
void shape_hold(struct analysis *analysis, int64_t end_ns, double power_w);

/* Extends the curve with time that was not measured. */
void shape_gap(struct analysis *analysis, int64_t end_ns);

/* Turns the draft from that time on into a gap. */
void shape_discard(struct analysis *analysis, int64_t from_ns);

#endif
