/* Moves the curve towards the counter, and settles it. */
#ifndef JOULES_ANALYSIS_CORRECTION_H
#define JOULES_ANALYSIS_CORRECTION_H

#include "analysis/state.h"

/* The time between the anchor and a count. */
struct count_interval {
    struct count count;
    struct mark mark;
    double length_s;
    double counter_j; /* NaN if the two cannot be compared. */
    double readings_j;
    double variance_j2; /* Of the readings. */
    double timing_j2;   /* Of the count alone. */
    double zero_j2;     /* Of what it shares with the counts after it. */
};

struct count_interval level_interval(const struct analysis *analysis, const struct count *count);

/* Makes the interval's count the anchor, having moved the curve towards it if `follow`. */
void level_correct(struct analysis *analysis, const struct count_interval *interval, bool follow);
void level_settle(struct analysis *analysis, int64_t until_ns);

/* The part of the energy that is in doubt, after the curve has been moved by so much. */
double level_doubt_part(const struct count_totals *moved);

/* The variance of the curve against the counter at a time beyond the anchor. */
double level_drift_j2(const struct level *level, double variance_j2);

#endif
