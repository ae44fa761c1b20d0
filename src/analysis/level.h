/*
 * The energy counter beside a curve made from power readings. A lossless counter sets the curve's
 * level, fills its holes, and tells a frozen sensor from a steady one. A read costs milliseconds,
 * so it is read seldom while the two agree, and at every update while they do not.
 */
#ifndef JOULES_ANALYSIS_LEVEL_H
#define JOULES_ANALYSIS_LEVEL_H

#include "analysis/counter.h"

/* Of every NVIDIA counter that has been timed. */
#define COUNTER_PERIOD_NS (100 * NS_PER_MS)

enum { PENDING_COUNTS = 16 };

/* Sums over intervals between counts, in which the older may weigh less. */
struct tally_j {
    double readings_j;
    double difference_j; /* The counter less the readings. */
    double variance_j2;  /* Of the readings. */
};

struct level {
    /* ---- level.c: when to read the counter, and whether to believe it ---- */
    struct updates updates;
    struct count pending[PENDING_COUNTS]; /* Those that the curve has yet to reach. */
    size_t pending_count;
    struct count latest; /* Zeros before the first. */
    int64_t changed_ns;  /* When its value was first read. */
    int64_t due_ns;      /* The next check is the first count made after this. */
    int64_t quick_ns;    /* Its period, if too short for its updates to be worth finding; or 0. */
    int sought;          /* Counts in a row that could not be dated. */
    int64_t close_until_ns; /* The two disagree, so every update is wanted. */
    int64_t hole_ns;        /* Where a hole begins that waits for a count; or 0. */
    int64_t hole_end_ns;
    int64_t probed_ns; /* When it was last followed for a moment, to see whether they do. */
    bool lossy;
    bool was_low;   /* The last count was lower than the readings allow. */
    bool surprised; /* A count has differed from the readings by more than its timing explains. */

    /* ---- correction.c: what the counts do to the curve ---- */
    bool anchored; /* The counts since the last break form a chain, which ends with `anchor`. */
    struct count anchor;
    struct mark mark;       /* The curve at the anchor, with the debt. */
    double timing_j2;       /* The variance that the anchor's timing gives it. */
    double drift_j2;        /* The variance of the curve at the anchor against the counter. */
    double own_j2;          /* The part of that which is the curve's, and not the first count's. */
    double broken_j2;       /* What earlier chains and the time between them left uncertain. */
    double residual_j;      /* How far the counter is ahead of the curve there. */
    double withheld_j;      /* A further difference, which is taken slowly. */
    double hidden_j2_per_s; /* Variance that the readings lately gave no sign of. */
    double hidden_j2;       /* Of that, what fell in time that had settled. */
    double debt_j;          /* Corrections for settled time, which later time is to take in. */
    double repay_w;
    double repaid_j;
    double disputed_j; /* What the total may be off by, where the counter could not be followed. */
    double doubt_part; /* Of the curve's energy, for how far the two sources differ. */
    struct tally_j lately, recently, always, moved;
    double count_w, count_jump_w; /* The latest interval's power, and how it has lately changed. */
    double always_moved_j;
    double first_timing_j2;
};

void level_init(struct level *level, const struct channel *channel);
void level_take(struct analysis *analysis, const struct reading *reading);
struct request level_plan(const struct analysis *analysis);

/* Applies the counts that the curve has reached, and settles as much of it as may be. */
void level_advance(struct analysis *analysis);

/* No count can be expected for the curve as it is, so all of it settles. */
void level_flush(struct analysis *analysis);

/* The time of a count that should be applied as soon as the curve reaches it; or NEVER. */
int64_t level_awaits_ns(const struct analysis *analysis);

/* The end of the run needs no more counts. */
bool level_is_done(const struct analysis *analysis);
bool level_is_lossless(const struct analysis *analysis);

/* Whether a hole from the end of the curve on can be left for the counter to fill. */
bool level_fills_hole(struct analysis *analysis, int64_t end_ns);

/* ---- correction.c ---- */

/* The time between the anchor and a count. */
struct interval {
    struct count count;
    struct mark mark;
    double length_s;
    double counter_j; /* NaN if the two cannot be compared. */
    double readings_j;
    double variance_j2; /* Of the readings. */
    double timing_j2;   /* Of the count alone. */
    double zero_j2;     /* Of what it shares with the counts after it. */
};

struct interval level_interval(const struct analysis *analysis, const struct count *count);

/* Makes the interval's count the anchor, having moved the curve towards it if `follow`. */
void level_correct(struct analysis *analysis, const struct interval *interval, bool follow);
void level_settle(struct analysis *analysis, int64_t until_ns);

/* The part of the energy that is in doubt, after the curve has been moved by so much. */
double level_doubt_part(const struct tally_j *moved);

/* The variance of the curve against the counter at a time beyond the anchor. */
double level_drift_j2(const struct level *level, double variance_j2);

#endif
