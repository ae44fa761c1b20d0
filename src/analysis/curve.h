/*
 * Cumulative energy against time, as straight segments. Every figure is a difference of two values
 * of one curve, which is why parts add up to the whole.
 *
 * Points younger than `history_ns` are all kept. Older ones are thinned to a spacing proportional
 * to their age, so a year of history takes about a thousand points. Not thread-safe.
 */
#ifndef JOULES_ANALYSIS_CURVE_H
#define JOULES_ANALYSIS_CURVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is known around a segment, from which the bound of a cut through it follows. */
struct detail {
    float contrast_w; /* The largest change of power among the readings next to it. */
    float spread_w;   /* How much the recent readings differ. */
    float range_w;    /* Between the lowest and the highest of them. Infinite in a hole. */
    float blur_s;     /* The finest detail that the readings resolve. */
    float timing_j;   /* The standard deviation of the energy that their timing misplaces. */
    float floor_w;    /* The powers between which the device can be. */
    float ceiling_w;
};

/* The end of a segment. The first four figures after the time are cumulative. */
struct point {
    int64_t time_ns;
    double energy_j;
    double variance_j2; /* Of the energy in time that the readings did not see. */
    double doubt_j;     /* Energy on which two sources disagree. */
    int64_t missing_ns; /* Time in which nothing was measured. */
    float peak_w;
    union {
        float leeway_w; /* Until settled: how far, and which way, unseen power may be off. */
        float drift_j2; /* Once settled: the variance of `energy_j` against the counter. */
    };
    struct detail detail;
};

struct segment {
    int64_t end_ns;
    double power_w; /* NaN for a gap. */
    double peak_w;
    double variance_j2;
    double leeway_w;
    double doubt_w;
    struct detail detail;
};

/* The curve's value at one time. */
struct mark {
    double energy_j;
    double variance_j2;
    double doubt_j;
    int64_t missing_ns;
    double drift_j2;
    double power_w; /* Of the segment; NaN in a gap. */
    double into_s;  /* How far into the segment the time lies. */
    struct detail detail;
};

struct curve {
    struct point *points; /* At least one. */
    size_t count;
    size_t capacity;
    int64_t history_ns;
    int64_t kept_ns;   /* The segment that ends at this time is never thinned away. */
    int64_t pinned_ns; /* No segment after this time is thinned either. */
};

bool curve_init(struct curve *curve, int64_t origin_ns, int64_t history_ns);
void curve_free(struct curve *curve);

static inline const struct point *curve_last(const struct curve *curve)
{
    return &curve->points[curve->count - 1];
}

/* The time from which every point is kept. */
int64_t curve_whole_ns(const struct curve *curve);

/* Does nothing unless the segment ends after the last. Short of memory, it thins harder. */
void curve_append(struct curve *curve, const struct segment *segment);

/* Makes sure of a point at a time inside the curve, and returns its index. */
size_t curve_split(struct curve *curve, int64_t time_ns);

/* The index of the first point at or after `time_ns`, or `count`. */
size_t curve_find(const struct curve *curve, int64_t time_ns);

/* Times outside the curve give the value at its nearer end. */
struct mark curve_at(const struct curve *curve, int64_t time_ns);

/* The highest reading among the segments that touch the span; 0 if none does. */
double curve_peak_w(const struct curve *curve, int64_t start_ns, int64_t end_ns);

#endif
