/*
 * The parts of an analysis. Each source turns its readings into samples, the shape lays those along
 * the curve, and the level corrects the curve by the energy counter before it settles.
 */
#ifndef JOULES_ANALYSIS_STATE_H
#define JOULES_ANALYSIS_STATE_H

#include "analysis/analysis.h"
#include "analysis/buffer.h"
#include "analysis/counter.h"
#include "analysis/level.h"
#include "analysis/power.h"
#include "analysis/shape.h"
#include "analysis/stillness.h"

struct health {
    int64_t retry_ns;   /* No call before this. NEVER if the device has no such source. */
    int64_t failing_ns; /* Since when every call has failed; or 0. */
    int failures;
    bool worked;
    bool resting; /* Given up until `retry_ns`. */
};

struct analysis {
    struct analysis_setup setup;
    const struct channel *channel;
    struct analysis_status status;
    enum source source; /* In use; SOURCE_AUTO between two. */
    struct health health[SOURCE_COUNT];

    int64_t now_ns;    /* When the latest reading was made. */
    int64_t opened_ns; /* When the first was. */
    int64_t start_ns;  /* Both NEVER until they are known. */
    int64_t stop_ns;
    unsigned pace;

    struct buffer buffer;
    struct polled polled;
    struct sampled sampled;
    struct counter counter;
    struct tried tried;
    struct shape shape;
    struct stillness stillness;
    struct level level;
};

static inline bool is_stopping(const struct analysis *analysis)
{
    return analysis->stop_ns != NEVER;
}

/* Somebody needs figures for short spans, or needs them soon. */
static inline bool is_watched(const struct analysis *analysis)
{
    return analysis->pace & (PACE_WINDOWS | PACE_HURRY);
}

static inline bool answers(const struct analysis *analysis, enum source source)
{
    return !analysis->health[source].resting ||
           analysis->now_ns >= analysis->health[source].retry_ns;
}

static inline double reading_w(const struct reading *reading)
{
    return (double)reading->value * (reading->kind == READING_ENTRY ? ENTRY_UNIT_W : POWER_UNIT_W);
}

static inline int64_t reading_middle_ns(const struct reading *reading)
{
    return reading->time_ns + reading->took_ns / 2;
}

static inline int64_t nanoseconds(double time_s)
{
    return llround(time_s * 1e9);
}

/* Keeps the earlier of two requests for one source. */
static inline void want(struct request *request, struct request wanted)
{
    if (wanted.from_ns < request->from_ns)
        *request = wanted;
}

void analysis_warn(struct analysis *analysis, const char *code, const char *what, const char *fix);

/* Leaves a source alone until then, and takes the next best if it was in use. */
void analysis_rest(struct analysis *analysis, enum source source, int64_t until_ns);

/* A reading above this is nonsense. */
double analysis_most_w(const struct analysis *analysis);

#endif
