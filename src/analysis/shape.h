/*
 * Lays samples along the curve. Each stands for the time nearest to the middle of what it saw, and
 * the time that none saw adds to the curve's variance.
 */
#ifndef JOULES_ANALYSIS_SHAPE_H
#define JOULES_ANALYSIS_SHAPE_H

#include "analysis/excerpt.h"
#include "analysis/variation.h"

/* Longer than this without a reading, and the time is filled from the counter or not at all. */
#define LONGEST_HOLE_NS (700 * NS_PER_MS)
/* Readings that differ by more than this part of their power show the load, not the sensor. */
#define MOST_NOISE 0.02

struct shape {
    struct curve curve;       /* Beyond the status's `settled_ns`, it is a draft. */
    double power_w;           /* The latest sample; NaN at first and after a gap. */
    struct response response; /* Of the latest sample. */
    double earlier_w;         /* The one before. */
    double doubt_w;           /* Of the samples that are being added. */
    double lowest_w, highest_w;
    struct variation variation;

    struct cell *cells; /* For as long as the curve keeps every point. */
    size_t cell_count, cell_capacity;
};

bool shape_init(struct shape *shape, int64_t origin_ns, int64_t history_ns);
void shape_free(struct shape *shape);

static inline bool shape_has_power(const struct shape *shape)
{
    return !isnan(shape->power_w);
}

static inline int64_t shape_end_ns(const struct shape *shape)
{
    return curve_last(&shape->curve)->time_ns;
}

/* `late_s` is how long the sample may have taken to show a change, beyond what its response says.
 */
void shape_add(struct analysis *analysis, const struct sample *sample, double late_s);

/* Extends the curve at a power that no one sample describes. */
void shape_hold(struct analysis *analysis, int64_t end_ns, double power_w);

/* Extends the curve with time that was not measured. */
void shape_gap(struct analysis *analysis, int64_t end_ns);

/* Turns the draft from that time on into a gap. */
void shape_discard(struct analysis *analysis, int64_t from_ns);

/* The powers between which the device can be, seen or not. */
double shape_floor_w(const struct analysis *analysis);
double shape_ceiling_w(const struct analysis *analysis);
/* How far it can be from a power. */
double shape_swing_w(const struct analysis *analysis, double power_w);

bool shape_is_idle(const struct analysis *analysis, double power_w);

#endif
