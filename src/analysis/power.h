/* Sources that answer each call with one value of power. */
#ifndef JOULES_ANALYSIS_POWER_H
#define JOULES_ANALYSIS_POWER_H

#include "analysis/state.h"

/* ---- polled.c: a value that the sensor replaces once a period ---- */

void polled_take(struct analysis *analysis, const struct reading *reading, bool begins);
struct request polled_plan(const struct analysis *analysis);

/* How instant power sees the load, on a board that updates it that often. */
struct response instant_response(const struct channel *channel, double period_s);

/* ---- sampled.c: a value that is fresh at every call, or is cached by the call itself ---- */

void sampled_take(struct analysis *analysis, const struct reading *reading);
void sampled_add(struct analysis *analysis, int64_t time_ns, double power_w);
struct request sampled_plan(const struct analysis *analysis);

/* ---- logged.c: values that another program polled ---- */

void logged_take(struct analysis *analysis, const struct reading *reading, bool begins);
void logged_stop(struct analysis *analysis);

/* For how long a run's power may have been anything, with no reading that would show it. */
double logged_unknown_s(const struct analysis *analysis);

#endif
