/*
 * The driver's buffer of stamped power readings. It is the finest source, but is used only as far
 * as it proves itself: some repeat instant power, some hold a guess, and some stop or doze.
 */
#ifndef JOULES_ANALYSIS_BUFFER_H
#define JOULES_ANALYSIS_BUFFER_H

#include "analysis/analysis.h"

/* Long enough for every entry to leave the buffer. */
#define BUFFER_HOLDS_NS (3 * NS_PER_S)
#define USUAL_SPACING_NS (20 * NS_PER_MS)

/* ---- buffer_clock.c: the buffer's stamps may be on any clock, and that clock may drift ---- */

struct buffer_clock {
    /* What must be added to a stamp to give the entry's time on ours lies between these. */
    int64_t least_ns, most_ns;
    int64_t read_ns; /* When that was last narrowed; 0 before the first entry. */
    int conflicts;
};

/* Narrows the offset by a drain whose new entries have stamps from `first_ns` to its own. */
void buffer_clock_learn(struct buffer_clock *clock, const struct reading *drain, int64_t first_ns);
int64_t buffer_clock_offset_ns(const struct buffer_clock *clock);

static inline int64_t buffer_clock_width_ns(const struct buffer_clock *clock)
{
    return clock->most_ns - clock->least_ns;
}

/* ---- buffer.c ---- */

struct entry {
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

    struct entry entries[ENTRY_CAPACITY]; /* The newest. */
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

void buffer_reset(struct buffer *buffer);
void buffer_take_drain(struct analysis *analysis, const struct reading *drain);
void buffer_take_entry(struct analysis *analysis, const struct reading *entry);

static inline bool buffer_is_draining(const struct buffer *buffer)
{
    return buffer->draining;
}

static inline const struct entry *buffer_entry(const struct buffer *buffer, uint64_t age)
{
    return &buffer->entries[(buffer->count - 1 - age) % ENTRY_CAPACITY];
}

/* How long its next entry is overdue, at the least. */
int64_t buffer_silence_ns(const struct buffer *buffer);

bool buffer_has_stopped(const struct buffer *buffer);

/* Whether it should be the source in use. `others` says whether another could be. */
bool buffer_serves(const struct analysis *analysis, bool others);

/* Gives the curve the entries that are ready for it, with power that they are thought to have
 * missed. */
void buffer_deliver(struct analysis *analysis, double missed_w);
void buffer_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT]);

/* ---- buffer_check.c: the buffer against instant power ---- */

void buffer_judge_repeats(struct analysis *analysis);
bool buffer_wants_comparison(const struct analysis *analysis);
bool buffer_is_proved_by(const struct analysis *analysis, const struct reading *instant);
void buffer_compare(struct analysis *analysis, const struct reading *instant);

#endif
