/*
 * The phase fit for one channel. docs/phases.md explains the method.
 *
 * A sample is a weighted mean of the power before it, so it is a sum over the states of the
 * timeline: the weight of the time spent in each, times that state's power. Least squares over many
 * samples recovers the powers. The response is itself uncertain, so the sums are kept for several
 * guesses at its shape, width and lag, and the samples choose among them.
 */
#ifndef JOULES_ANALYSIS_FIT_H
#define JOULES_ANALYSIS_FIT_H

#include "analysis/analysis.h"
#include "analysis/timeline.h"

/* How far back from the sweep's time the fit may look at the timeline. */
#define FIT_REACH_NS INT64_C(5000000000)

enum { FIT_SHAPES = 13, FIT_LAGS = 7, FIT_GUESSES = FIT_SHAPES * FIT_LAGS };

/* How long before its time a sample stops seeing power, in rising order. */
extern const double fit_lags_ms[FIT_LAGS];

/* The normal equations under one guess. The matrix is its lower triangle, row by row. */
struct normal {
    double *matrix;
    double *moments;
    double timing_noise; /* The variance that timing errors add to the parts, summed. */
    double edge_noise; /* Likewise, if each change of state were EDGE_S from its change of power. */
};

struct state_totals {
    double fitted_s;    /* Time near a change of state, where readings blur states together. */
    double plain_j;     /* What the curve gives that time. */
    double variance_j2; /* Of the curve, in the rest of the state's time. */
};

struct fit {
    uint64_t next_sample;
    int64_t began_ns; /* The time of the first sample near a change of state. */
    int64_t last_ns;
    int64_t beat_ns; /* The last update's time, were the sensor as regular as a clock. */
    int state_count; /* That the arrays have room for. */
    struct normal
        guesses[FIT_GUESSES]; /* Each shape at each lag. The first shape is the expected one. */
    int guess_count;
    double count;
    double sum_w;
    double squares_w2;
    double floor_w, ceiling_w;
    struct state_totals states[TIMELINE_STATE_LIMIT];
};

struct fit *fit_new(void);
void fit_free(struct fit *fit);

/* Takes in the run's new samples, as far as the timeline is known. False if out of memory. */
bool fit_feed(struct fit *fit, const struct analysis *analysis, const struct timeline *timeline,
              const struct extent *run, int64_t known_ns);

/* What the fit adds to one name's figures. */
struct correction {
    double energy_j;
    double error_j;
    double variance_j2;
    double blurred_j; /* The error bound if the readings say nothing of the name. */
};

/* Adds to `corrections`, which has an item for each name. False if out of memory. */
bool fit_solve(const struct fit *fit, const struct timeline *timeline,
               struct correction corrections[TIMELINE_NAME_LIMIT]);

#endif
