/*
 * Finds out when a source updates, from nothing but the calls between which its value changed.
 *
 * Updates keep a beat that wanders slowly, and each is a little off it. A Kalman filter holds the
 * beat's time and period. A change says only that an update lay between two calls, so the filter
 * takes the mean and variance of its own prediction cut down to that bracket. Narrow, wide and
 * one-sided brackets then need no separate rules.
 */
#ifndef JOULES_ANALYSIS_UPDATES_H
#define JOULES_ANALYSIS_UPDATES_H

#include "acquire/reading.h"

struct moment {
    int64_t time_ns;
    int64_t deviation_ns; /* The standard deviation. */
};

struct updates {
    int64_t expected_period_ns; /* From the table of boards. */
    int64_t slow_period_ns;     /* Another period that the source may have; or 0. */
    bool aimed;                 /* Calls may be placed after an update, and not around it. */

    double period_ns;
    bool period_known; /* Two changes have been seen that far apart. */
    bool locked;       /* The next update can be predicted. */
    int64_t beat_ns;
    double beat_ns2, period_ns2, covariance_ns2;

    int misses;           /* Updates in a row that came before the first call for them. */
    struct moment change; /* The latest that lay in a narrow bracket; or zeros. */
    int64_t gap_ns;       /* From the one before it. */
};

struct updates updates_new(int64_t period_ns, int64_t slow_period_ns, bool aimed);

/* When the value of a reading, which differs from the one before, was made. */
struct moment updates_place(struct updates *updates, const struct reading *reading);

/* The first update after a time. False if that cannot be predicted. */
bool updates_next(const struct updates *updates, int64_t after_ns, struct moment *next);

/* The time between calls that finds the beat when it is not known. */
static inline int64_t updates_search_ns(const struct updates *updates)
{
    return updates->expected_period_ns / 8;
}

/*
 * The calls that get the first value made after a time. If `costly`, one call well after the update
 * will do, for as long as the beat is known well enough.
 */
struct request updates_request(const struct updates *updates, int64_t after_ns, bool costly);

/* Has the next update looked for, since the beat may have wandered further than is usual. */
void updates_doubt(struct updates *updates);

#endif
