/*
 * What the parts of an analysis know, and the questions that any of them may ask about it.
 *
 * A source (buffer, polled, sampled, logged, counter, stamped or unproven) turns readings into
 * samples. The shape lays the samples along the curve. The level corrects the curve by the energy
 * counter, and then settles it. analysis.c chooses the source, and calls the parts in that order.
 */
#ifndef JOULES_ANALYSIS_STATE_H
#define JOULES_ANALYSIS_STATE_H

#include "analysis/buffer_clock.h"
#include "analysis/histogram.h"
#include "analysis/history_copy.h"
#include "analysis/status.h"
#include "analysis/updates.h"
#include "analysis/variation.h"
#include "sensor/counter_trial.h"

/* A run of missing entries has been seen to last up to this long. */
#define SILENT_NS (100 * NS_PER_MS)
/* Of every NVIDIA counter that has been timed. */
#define COUNTER_PERIOD_NS (100 * NS_PER_MS)
/* Readings that differ by more than this part of their power show the load, not the sensor. */
#define MOST_NOISE 0.02

/* ---- The sources ---- */

struct power_entry {
    int64_t stamp_ns;
    double power_w;
};

enum buffer_verdict { BUFFER_UNKNOWN, BUFFER_FINE, BUFFER_REPEATS };

enum { ENTRY_CAPACITY = 160 };

struct buffer {
    struct buffer_clock clock;
    struct reading drain; /* The latest. */
    bool draining;        /* More of its entries are to come. */
    bool fresh;           /* None of them has. */
    int64_t heard_ns;     /* When it last gave an entry, or else first answered. */

    struct power_entry entries[ENTRY_CAPACITY]; /* The newest. */
    uint64_t count;
    uint64_t delivered;
    int64_t spacing_ns; /* Between entries, while it is awake. */
    bool dozes;         /* It has had entries far apart. */

    int64_t survey_ns; /* When close drains began to look for an entry's arrival; or 0. */
    int64_t surveyed_ns;

    /* Whether it only repeats instant power. */
    enum buffer_verdict verdict;
    int64_t change_ns;
    int changes;
    bool polling; /* Its entries go to the polled source. */

    /* Whether it agrees with instant power. */
    int64_t compared_ns;
    bool comparing;
    bool proved;
    int strikes, misses;
    double doubt_w;
    int64_t aside_until_ns;
};

struct polled {
    struct updates updates;
    double power_w;
    int64_t changed_ns;
    int64_t sampled_ns; /* The time of the latest sample made from it. */
    int64_t cost_ns;    /* Of a call. */
};

struct sampled {
    int64_t time_ns; /* Of the latest sample. */
};

struct logged {
    double power_w;
    int64_t sampled_ns; /* The poll that made the latest sample. */
};

/* A counter's value, and the time at which the counter had it. */
struct count {
    uint64_t ticks;
    struct moment made;
    int64_t read_ns; /* The latest call that gave it. */
};

struct counter_source {
    struct count last;
    struct updates updates;
    uint64_t fell_from; /* Its value before a reset, until it is there again; or 0. */
    int64_t found_ns;   /* A stamped counter's first update; or 0. */
    int64_t took_ns;    /* The latest read that was used. */
    int rereads;        /* How many reads since then were held up. */
    bool seeking;       /* The first value has no time yet. */
    bool frozen;
};

enum { UNPROVEN_SAMPLES = 64 };

struct unproven {
    struct count last; /* Where the curve ends. */
    uint64_t seen_ticks;
    struct counter_trial trial;
    struct trial_sample samples[UNPROVEN_SAMPLES]; /* Those that the curve has yet to take. */
    size_t sample_count;
    int64_t doubted_ns; /* Since when the curve has waited; or 0. */
    bool sampled;       /* Since the counter was last read. */
    bool seeking, trusted, stepped;
    int failures;
};

/* ---- The curve ---- */

struct shape {
    struct curve curve;       /* Beyond the status's `settled_ns`, it is a draft. */
    double power_w;           /* The latest sample; NaN at first and after a gap. */
    struct response response; /* Of the latest sample. */
    double earlier_w;         /* The one before. */
    double doubt_w;           /* Of the samples that are being added. */
    double lowest_w, highest_w;
    struct variation variation;

    struct cell *cells; /* For as long as the curve keeps every point. */
    size_t cell_count, cell_capacity;
};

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
    /* The latest settled range that turned out to rest on a frozen reading. */
    int64_t stale_from_ns, stale_until_ns;
};

enum { PENDING_COUNTS = 16 };

/* Sums over intervals between counts, in which the older may weigh less. */
struct count_totals {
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
    bool was_held_up; /* The last call took so long that it was left out. */
    bool was_low;     /* The last count was lower than the readings allow. */
    bool surprised;   /* A count has differed from the readings by more than its timing explains. */

    /* ---- correction.c: what the counts do to the curve ---- */
    bool anchored; /* The counts since the last break form a chain, which ends with `anchor`. */
    struct count anchor;
    struct mark mark;       /* The curve at the anchor, with `deferred_j`. */
    double timing_j2;       /* The variance that the anchor's timing gives it. */
    double drift_j2;        /* The variance of the curve at the anchor against the counter. */
    double own_j2;          /* The part of that which is the curve's, and not the first count's. */
    double broken_j2;       /* What earlier chains and the time between them left uncertain. */
    double residual_j;      /* How far the counter is ahead of the curve there. */
    double withheld_j;      /* A further difference, which is taken slowly. */
    double hidden_j2_per_s; /* Variance that the readings lately gave no sign of. */
    double hidden_j2;       /* Of that, what fell in time that had settled. */
    double deferred_j;      /* Corrections for settled time, which later time is to take in. */
    double deferred_w;
    double disputed_j; /* What the total may be off by, where the counter could not be followed. */
    double doubt_part; /* Of the curve's energy, for how far the two sources differ. */
    struct count_totals lately, recently, always, moved;
    double count_w, count_jump_w; /* The latest interval's power, and how it has lately changed. */
    double always_moved_j;
    double first_timing_j2;
};

/* ---- The whole ---- */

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
    struct logged logged;
    struct counter_source counter;
    struct unproven unproven;
    struct shape shape;
    struct stillness stillness;
    struct level level;
    struct histogram histogram; /* A GPU's, of the run's settled time. */
};

static inline bool is_stopping(const struct analysis *analysis)
{
    return analysis->stop_ns != NEVER;
}

/* A caller needs figures for short spans, or needs them soon. */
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

/* Keeps the earlier of two requests for one source. */
static inline void want(struct request *request, struct request wanted)
{
    if (wanted.from_ns < request->from_ns)
        *request = wanted;
}

void analysis_warn(struct analysis *analysis, const char *code, const char *what, const char *fix);

/* Leaves a source alone until then, and takes the next best if it was in use. */
void source_rest(struct analysis *analysis, enum source source, int64_t until_ns);

/* A reading above this is nonsense. */
double analysis_most_w(const struct analysis *analysis);

/* Whether the counter can be read beside the source in use, and whether it loses no energy. */
bool has_counter(const struct analysis *analysis);
bool level_is_lossless(const struct analysis *analysis);

static inline const struct power_entry *buffer_entry(const struct buffer *buffer, uint64_t age)
{
    return &buffer->entries[(buffer->count - 1 - age) % ENTRY_CAPACITY];
}

/* How long its next entry is overdue, at the least. */
int64_t buffer_silence_ns(const struct buffer *buffer);

bool buffer_has_stopped(const struct buffer *buffer);

static inline bool shape_has_power(const struct shape *shape)
{
    return !isnan(shape->power_w);
}

static inline int64_t shape_end_ns(const struct shape *shape)
{
    return curve_last(&shape->curve)->time_ns;
}

/* The powers between which the device can be, seen or not. */
double shape_floor_w(const struct analysis *analysis);
double shape_ceiling_w(const struct analysis *analysis);
/* How far it can be from a power. */
double shape_swing_w(const struct analysis *analysis, double power_w);

bool shape_is_idle(const struct analysis *analysis, double power_w);

#endif
