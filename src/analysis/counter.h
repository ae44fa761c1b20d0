/* An energy counter as the source in use: plain, stamped, or yet to be proved. */
#ifndef JOULES_ANALYSIS_COUNTER_H
#define JOULES_ANALYSIS_COUNTER_H

#include "analysis/state.h"

/* The energy between two values; NaN if the counter was reset. */
double count_advance_j(const struct analysis *analysis, const struct count *from, uint64_t ticks,
                       int64_t time_ns);

/* Whether the counter may have gone all the way round unseen. */
bool count_may_have_lapped(const struct analysis *analysis, const struct count *from,
                           int64_t time_ns);

/* Extends the curve with the energy counted between two times. */
void count_add(struct analysis *analysis, int64_t from_ns, struct moment to, double energy_j);

/*
 * On a busy machine the thread can lose its processor during a read, and the value may then be from
 * any moment of that time. Such a read is made again.
 */
bool count_must_reread(struct analysis *analysis, const struct reading *reading);

/* The time between reads of a counter that is current at each. */
int64_t count_step_ns(const struct analysis *analysis);

/* ---- counter.c: current at every read, or moving once a period ---- */

void counter_take(struct analysis *analysis, const struct reading *reading, bool begins);
struct request counter_plan(const struct analysis *analysis);

/*
 * ---- stamped.c: it says up to when each value is complete. It shares `struct counter_source`.
 * ----
 */

void stamped_take(struct analysis *analysis, const struct reading *reading, bool begins);
struct request stamped_plan(const struct analysis *analysis);

/* ---- unproven.c: used only while it agrees with power sampled beside it ---- */

void unproven_take_count(struct analysis *analysis, const struct reading *reading, bool begins);
void unproven_take_power(struct analysis *analysis, const struct reading *reading);
void unproven_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT]);
/* Gives the time in doubt to the power readings. */
void unproven_end(struct analysis *analysis);

#endif
