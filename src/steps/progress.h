/* Follows one counter's values through repeats, skips, epochs and ranks that lag. */
#ifndef JOULES_STEPS_PROGRESS_H
#define JOULES_STEPS_PROGRESS_H

#include "steps/line_reader.h"

#define ABSENT (-1)

/* A line's facts with their values, each of which may be ABSENT. */
struct marker {
    const struct line_facts *facts;
    int64_t number;
    int64_t total;
    int64_t epoch; /* The line's own, or else the last that any line named. */
    int64_t rank;
    bool is_redrawn_row; /* Of a table that is drawn again with its older rows. */
};

/* Starts zeroed. */
struct counter_progress {
    int64_t step_count; /* The markers that were new steps. */
    int64_t first;      /* The lowest number that a pass has started from. */
    int64_t last;
    int64_t stride; /* The latest rise. */
    int64_t total;
    int64_t epoch;
    int64_t first_epoch;
    int64_t rank;
    int64_t copy_count;      /* The lines that have shown `last`. */
    int64_t most_copy_count; /* Of any earlier number. */
    int64_t previous_pass_last;
    bool was_rewound; /* A bar has shown 0 since `last`. */
    bool has_echoes;  /* Several processes print each number. */
    bool has_restarted;
    bool is_counting_down;
};

/* Returns the marker's gap as step_event defines it, or ABSENT if it is no new step. */
int64_t progress_advance(struct counter_progress *progress, const struct marker *marker);

static inline bool progress_is_finished(const struct counter_progress *progress)
{
    return progress->step_count > 0 && progress->total > 0 && progress->last >= progress->total;
}

#endif
