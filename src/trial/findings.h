/* What finished trials show. */
#ifndef JOULES_TRIAL_FINDINGS_H
#define JOULES_TRIAL_FINDINGS_H

#include "base/stats.h"
#include "base/text.h"
#include "trial/plan.h"

/* What is unknown is NaN. */
struct estimate {
    double mean, deviation;
    double margin; /* Half the width of the mean's 95% interval. */
    double min, max;
};

struct estimate estimate_of(const struct subject *subject, enum quantity quantity);

/* The margin includes that of the idle power. */
struct estimate estimate_above_idle(const struct plan *plan, const struct subject *subject);

/* The margin as a share of the mean: of the energy, or of the time where there is no sensor. */
double precision_of(const struct subject *subject);

/*
 * Of two interleaved subjects, round by round. `count` is how many such contrasts are being made.
 */
struct contrast contrast_subjects(const struct subject *a, const struct subject *b,
                                  enum quantity quantity, size_t count);

/*
 * Whether the standard deviation is within `tolerance`, a share of the mean. The mean must also be
 * that close to the one of any subject that differs only in having the longest cooldown, since
 * trials that are all equally hot are steady too.
 */
bool is_stable(const struct plan *plan, const struct subject *subject, double tolerance);

/* Whether none of the others is both faster and more frugal. */
bool is_on_frontier(const struct subject *subjects, size_t count, const struct subject *subject);

/* The most frugal of those at most `slowdown`, a share, slower than `reference`; or NULL. */
const struct subject *best_within(const struct subject *subjects, size_t count,
                                  const struct subject *reference, double slowdown);

enum doubt {
    DOUBT_OUTLIERS,
    DOUBT_DRIFT,
    DOUBT_TOO_SHORT,
    DOUBT_UNSETTLED,
    DOUBT_INCOMPLETE,
    DOUBT_IMPRECISE,
    DOUBT_COUNT,
};

/* Adds the cause and the fix, if there is reason for this doubt. */
bool doubt_add(struct text *out, enum doubt doubt, const struct plan *plan,
               const struct subject *subject);

#endif
