/* An energy counter as the source in use, in its three forms. */
#ifndef JOULES_ANALYSIS_COUNTER_H
#define JOULES_ANALYSIS_COUNTER_H

#include "analysis/analysis.h"
#include "analysis/updates.h"
#include "sensor/counter_trial.h"

/* A counter's value, and the time that it speaks of. */
struct count {
    uint64_t ticks;
    struct moment made;
    int64_t read_ns; /* The latest call that gave it. */
};

/* The energy between two values; NaN if the counter was reset. */
double count_advance_j(const struct analysis *analysis, const struct count *from, uint64_t ticks,
                       int64_t time_ns);

/* Whether the counter may have gone all the way round unseen. */
bool count_may_have_lapped(const struct analysis *analysis, const struct count *from,
                           int64_t time_ns);

/* Extends the curve with the energy counted between two times. */
void count_add(struct analysis *analysis, int64_t from_ns, struct moment to, double energy_j);

/* The time between reads of a counter that is current at each. */
int64_t count_step_ns(const struct analysis *analysis);

/* ---- counter.c: current at every read, or moving once a period ---- */

struct counter {
    struct count last;
    struct updates updates;
    uint64_t fell_from; /* Its value before a reset, until it is there again; or 0. */
    int64_t found_ns;   /* A stamped counter's first update; or 0. */
    bool seeking;       /* The first value has no time yet. */
    bool frozen;
};

void counter_take(struct analysis *analysis, const struct reading *reading, bool begins);
struct request counter_plan(const struct analysis *analysis);

/* ---- stamped.c: it says up to when each value is complete. It shares `struct counter`. ---- */

void stamped_take(struct analysis *analysis, const struct reading *reading, bool begins);
struct request stamped_plan(const struct analysis *analysis);

/* ---- tried.c: used only while it agrees with power sampled beside it ---- */

enum { TRIED_SAMPLES = 64 };

struct tried {
    struct count last; /* Where the curve ends. */
    uint64_t seen_ticks;
    struct counter_trial trial;
    struct trial_sample samples[TRIED_SAMPLES]; /* Those that the curve has yet to take. */
    size_t sample_count;
    int64_t doubted_ns; /* Since when the curve has waited; or 0. */
    bool sampled;       /* Since the counter was last read. */
    bool seeking, trusted, stepped;
    int failures;
};

void tried_take_count(struct analysis *analysis, const struct reading *reading, bool begins);
void tried_take_power(struct analysis *analysis, const struct reading *reading);
void tried_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT]);
/* Gives the time in doubt to the power readings. */
void tried_end(struct analysis *analysis);

#endif
