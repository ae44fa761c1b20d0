/*
 * Tells a frozen sensor from a steady load. Real readings waver, so a run of equal ones is suspect.
 * The energy counter then decides; where there is none to trust, the run's length does.
 */
#ifndef JOULES_ANALYSIS_STILLNESS_H
#define JOULES_ANALYSIS_STILLNESS_H

#include "analysis/analysis.h"

struct stillness {
    int64_t since_ns; /* The end of the first of the equal samples that end with the latest. */
    int count;
    int changes;        /* Samples in a row that differed from the one before. */
    uint32_t reversals; /* A bit for each recent sample that wavered as noise does. */
    bool noisy;         /* Its samples have been seen to waver. */
    int runs;           /* Of equal samples, since the power last changed by more than noise. */
    double run_length;  /* Their usual count. */
    int64_t asked_ns;   /* When the counter was first read about this run; or 0. */
    int64_t cleared_ns; /* When it was last found to be moving. */
    bool frozen;        /* Samples count as none. */
    /* The latest settled stretch that turned out to rest on a frozen reading. */
    int64_t stale_from_ns, stale_until_ns;
};

/* Takes a sample that is about to extend the curve to `end_ns`. */
void stillness_watch(struct analysis *analysis, double power_w, int64_t end_ns);

/* Takes a read of the counter that found it changed. */
void stillness_hear_counter(struct analysis *analysis, int64_t time_ns);

/* Gives up on readings that have stood for longer than real ones can, with nothing to stand in. */
void stillness_judge(struct analysis *analysis);

/* Gives up on the readings until they move again. */
void stillness_freeze(struct analysis *analysis);

/* In rising order of doubt. */
bool readings_have_paused(const struct analysis *analysis);
bool readings_are_unusually_still(const struct analysis *analysis);
bool readings_may_be_frozen(const struct analysis *analysis); /* The curve should wait. */
bool readings_are_still(const struct analysis *analysis);

/* The counter should be read about them. */
bool stillness_needs_count(const struct analysis *analysis);

#endif
