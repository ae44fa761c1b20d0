/*
 * Lays samples along the curve. Each stands for the time nearest to the middle of what it saw, and
 * the time that none saw adds to the curve's variance.
 */
#ifndef JOULES_ANALYSIS_SHAPE_H
#define JOULES_ANALYSIS_SHAPE_H

#include "analysis/analysis.h"

/* Longer than this without a reading, and the time is filled from the counter or not at all. */
#define LONGEST_HOLE_NS (700 * NS_PER_MS)
enum { SAMPLE_CAPACITY = 1024, RECENT_JUMPS = 15 };

struct shape {
    struct curve curve;       /* Beyond the status's `settled_ns`, it is a draft. */
    double power_w;           /* The latest sample; NaN at first and after a gap. */
    struct response response; /* Of the latest sample. */
    double earlier_w;         /* The one before. */
    double doubt_w;           /* Of the samples that are being added. */
    double lowest_w, highest_w;
    float jumps_w[RECENT_JUMPS];
    uint64_t jump_count;
    double smoothed_w[3]; /* Each follows the one before, and the first the samples. */
    /* The variance that white noise with as much slow, or quick, variation would have. */
    double slow_w2, quick_w2;

    /* The run of equal samples that ends with the latest. */
    int64_t still_since_ns;
    int still_count;
    uint32_t reversals; /* A bit for each recent sample that wavered as noise does. */
    bool noisy;         /* So its samples should never stand still for long. */
    bool frozen;        /* Equal samples count as no samples. */
    /* The latest settled stretch that turned out to rest on a frozen reading. */
    int64_t stale_from_ns, stale_until_ns;

    struct sample *samples; /* The newest SAMPLE_CAPACITY, once phases are in use. */
    uint64_t sample_count;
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

/* Gives up on the run of equal samples, until one differs. */
void shape_freeze(struct analysis *analysis);

/* The powers between which the device can be, seen or not. */
double shape_floor_w(const struct analysis *analysis);
double shape_ceiling_w(const struct analysis *analysis);

/* A real change of load makes one jump that is large, or far larger than the others. */
static inline bool is_smooth(double most_jump_w, double usual_jump_w, double power_w)
{
    return most_jump_w < fmin(0.15 * power_w, 6 * usual_jump_w);
}

bool shape_is_idle(const struct analysis *analysis, double power_w);

#endif
