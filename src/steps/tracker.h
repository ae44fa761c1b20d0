/*
 * Decides which of a log's counters is the training step.
 *
 * One counter leads, and its markers are reported at once. Any other is a challenger, whose markers
 * are held. A challenger takes the lead, and reports what it held, once it has advanced often
 * enough for its grade. Each step of the leader dismisses them all, which keeps events in order and
 * stops a validation loop or a second line per step from ever adding up.
 *
 * Some programs show a step's number when it begins, and go on printing about it. Once a counter is
 * seen to do so, each marker waits for the next, and takes the time of its step's last line.
 */
#ifndef JOULES_STEPS_TRACKER_H
#define JOULES_STEPS_TRACKER_H

#include "steps/progress.h"

/* When some text was read, and how long it may have waited for that. */
struct read_time {
    int64_t time_ns, delay_ns;
};

static inline void event_date(struct step_event *event, struct read_time read)
{
    event->time_ns = read.time_ns;
    event->delay_ns = read.delay_ns;
}

#define CHALLENGER_CAPACITY 8
#define HELD_CAPACITY 32

/* A counter that may be the step: the leader, or a challenger. */
struct step_candidate {
    struct counter_progress progress;
    int64_t total;
    uint32_t shape;
    enum unit unit;
    enum grade grade;
    bool stands_alone;
    bool is_title;             /* Of the latest marker, so that a loss below it is its step's. */
    int64_t marked_ns;         /* When that marker came. */
    struct read_time followed; /* When the latest line about its step came. */
    bool ends_late;            /* The step before it went on long after its marker. */
    int64_t bar_s;             /* The time that a bar says it has taken. */
};

struct challenger {
    struct step_candidate candidate;
    uint64_t seen_order;
    size_t fall_count;
    size_t held_count;
    struct step_event held[HELD_CAPACITY];
    char held_text[HELD_CAPACITY][STEP_LINE_MAX_BYTES];
};

struct tracker {
    step_callback *on_step;
    void *context;
    struct step_candidate leader; /* GRADE_NONE until there is one. */
    struct step_candidate *latest_bar;
    int64_t epoch;
    int64_t reported_ns;
    uint64_t seen_count;
    bool trusts_all;
    enum column column; /* Of the latest heading. */
    struct fraction {
        int64_t number, total;
        uint32_t shape;
        bool is_epoch_and_step;
    } fraction;                /* The latest that had a word and no epoch. */
    struct step_event closing; /* The leader's latest marker. */
    bool is_closing_held;
    char closing_text[STEP_LINE_MAX_BYTES];
    size_t challenger_count;
    struct challenger challengers[CHALLENGER_CAPACITY];
};

/* `tracker` must be zeroed. With `trusts_all`, every marker belongs to the leader. */
void tracker_init(struct tracker *tracker, step_callback *on_step, void *context, bool trusts_all);

/* Takes in a line. `event` comes with what the stream knows, and is completed here. */
void tracker_see(struct tracker *tracker, const struct line_facts *facts, struct step_event *event);

void tracker_finish(struct tracker *tracker);

#endif
