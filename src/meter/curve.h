/*
 * Cumulative energy against time, as straight segments. Every figure is a difference of two values
 * of one curve, which is why parts add up to the whole.
 *
 * Points younger than `history_ns` are all kept. Older ones are thinned to a spacing proportional
 * to their age, so a year of history takes about a thousand points. Not thread-safe.
 */
#ifndef JOULES_METER_CURVE_H
#define JOULES_METER_CURVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What makes a cut through a segment uncertain. */
struct texture {
    float jump_w;   /* The rise of power from the reading before. */
    float spread_w; /* How much the recent readings differ. */
    float blur_s;   /* The finest detail that the readings resolve. */
    float timing_j; /* From not knowing exactly when the reading was taken. */
};

/* The end of a segment. The first three figures after the time are cumulative. */
struct point {
    int64_t time_ns;
    double energy_j;
    double variance_j2; /* Of the energy in time that the sensor did not see. */
    int64_t missing_ns; /* Time in which nothing was measured. */
    float peak_w;
    struct texture texture;
};

struct segment {
    int64_t end_ns;
    double power_w; /* NaN for a gap. */
    double peak_w;
    double variance_j2;
    struct texture texture;
};

/* The curve's value at one time. */
struct mark {
    double energy_j;
    double variance_j2;
    int64_t missing_ns;
    double cut_j; /* The error if the segment's jump happened on the other side of this time. */
    struct texture texture;
};

struct curve {
    struct point *points; /* At least one. */
    size_t count;
    size_t capacity;
    int64_t history_ns;
    int64_t anchor_ns; /* A point at this time is never thinned away. */
};

bool curve_init(struct curve *curve, int64_t origin_ns, int64_t history_ns);
void curve_free(struct curve *curve);

static inline const struct point *curve_last(const struct curve *curve)
{
    return &curve->points[curve->count - 1];
}

/* Does nothing unless the segment ends after the last. Short of memory, it thins harder. */
void curve_append(struct curve *curve, const struct segment *segment);

/* The index of the first point at or after `time_ns`, or `count`. */
size_t curve_find(const struct curve *curve, int64_t time_ns);

/* Times outside the curve give the value at its nearer end. */
struct mark curve_at(const struct curve *curve, int64_t time_ns);

/* The highest reading among the segments that touch the span; 0 if none does. */
double curve_peak_w(const struct curve *curve, int64_t start_ns, int64_t end_ns);

/* Adds `energy_j` to the span, in proportion to the energy already there. */
void curve_spread(struct curve *curve, int64_t start_ns, int64_t end_ns, double energy_j);

#endif
