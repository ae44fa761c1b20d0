#include "steps/progress.h"

static bool is_next_epoch(const struct counter_progress *progress, const struct marker *marker)
{
    return progress->epoch != ABSENT && marker->epoch > progress->epoch;
}

static bool names_own_epoch(const struct marker *marker)
{
    return marker->facts->epoch_at != NOWHERE && marker->epoch != ABSENT;
}

/* No rank can be behind once each has printed the latest number. */
static bool ranks_are_level(const struct counter_progress *progress)
{
    return progress->step_count >= 3 && progress->copy_count >= progress->most_copy_count;
}

/* The epochs go back, as in the next fold or a resumed run. */
static bool is_next_run(const struct counter_progress *progress, const struct marker *marker)
{
    if (marker->epoch >= progress->epoch || marker->rank != progress->rank ||
        (progress->has_echoes && !ranks_are_level(progress)))
        return false;
    if (names_own_epoch(marker))
        return true;
    /* Another line's epoch may be a mere mention, such as that of the best one. */
    return marker->epoch <= progress->first_epoch &&
           marker->number + marker->facts->is_bar <= progress->last;
}

/* A number that has never risen, and now falls a little. */
static bool counts_down(const struct counter_progress *progress, const struct marker *marker)
{
    return marker->number < progress->last && !marker->facts->is_bar &&
           marker->epoch == progress->epoch &&
           (progress->is_counting_down ||
            (progress->step_count == 1 && 2 * marker->number >= progress->last));
}

/* A rank that is still finishing the pass that another has left behind. */
static bool is_straggler(const struct counter_progress *progress, const struct marker *marker)
{
    if (!progress->has_restarted || !progress->has_echoes)
        return false;
    if (names_own_epoch(marker))
        return marker->epoch == progress->epoch - 1;
    return marker->number == progress->previous_pass_last && !ranks_are_level(progress) &&
           marker->number - progress->last > progress->stride;
}

/* An epoch that prints one marker prints the same number each time. */
static bool repeats_in_next_epoch(const struct counter_progress *progress,
                                  const struct marker *marker)
{
    if (!is_next_epoch(progress, marker) || marker->facts->timer_at != NOWHERE)
        return false; /* A bar is redrawn when its label changes. */
    return marker->number == marker->total ||
           (marker->facts->epoch_at != NOWHERE && progress->first == progress->last);
}

static bool is_lagging(const struct counter_progress *progress, const struct marker *marker)
{
    if (is_next_epoch(progress, marker))
        return false;
    if (marker->is_redrawn_row)
        return true;
    if (marker->rank != ABSENT)
        return marker->rank != progress->rank;
    if (progress->was_rewound)
        return false;
    if (!progress->has_echoes)
        return marker->facts->is_bar && marker->number > progress->first &&
               marker->number >= progress->last - progress->stride; /* A stale drawing. */
    if (ranks_are_level(progress))
        return false;
    bool is_mid_pass = progress->total > 0 && progress->total - progress->last > progress->stride;
    return marker->number > progress->first || is_mid_pass ||
           (names_own_epoch(marker) && marker->epoch == progress->epoch);
}

/* The rest of the old pass and the start of the new; or 0 if that is not known. */
static int64_t gap_across_restart(const struct counter_progress *progress,
                                  const struct marker *marker)
{
    bool next_epoch = is_next_epoch(progress, marker);
    if (progress->total >= progress->last) {
        int64_t rest = progress->total - progress->last;
        /* A bar that is cleared at its end may not draw its last steps. */
        if (!next_epoch && rest > 2 * progress->stride)
            return 0;
        return rest + marker->number > 0 ? rest + marker->number : 1;
    }
    if (!next_epoch && marker->number > progress->first)
        return 0;
    /* The old pass may have gone on for up to a stride, so the steps between cannot be counted. */
    if (progress->stride > 1 && progress->last != progress->first)
        return 0;
    return marker->number + (progress->first == 0 || marker->number == 0);
}

int64_t progress_advance(struct counter_progress *progress, const struct marker *marker)
{
    int64_t gap = 0;

    if (marker->facts->is_bar && marker->number == 0) { /* Nothing is done yet. */
        progress->was_rewound = true;
        return ABSENT;
    }
    if (progress->step_count == 0) {
        progress->first = marker->number;
        progress->stride = marker->number > 0 ? marker->number : 1;
        progress->first_epoch = marker->epoch;
    } else if (is_next_run(progress, marker)) {
        progress->has_restarted = true;
        progress->previous_pass_last = progress->last;
    } else if (is_straggler(progress, marker)) {
        return ABSENT;
    } else if (counts_down(progress, marker)) {
        progress->is_counting_down = true;
        progress->first = progress->last = marker->number;
        return ABSENT;
    } else if (marker->number > progress->last &&
               !(progress->was_rewound && progress_is_finished(progress))) {
        progress->stride = marker->number - progress->last;
        gap = progress->is_counting_down ? 0 : progress->stride;
    } else {
        if (marker->number == progress->last && !progress->was_rewound &&
            !repeats_in_next_epoch(progress, marker)) {
            progress->has_echoes |= !marker->facts->is_bar;
            progress->copy_count++;
            return ABSENT;
        }
        if (marker->number < progress->last && is_lagging(progress, marker))
            return ABSENT;
        gap = gap_across_restart(progress, marker);
        progress->has_restarted = true;
        progress->previous_pass_last = progress->last;
        if (marker->number < progress->first)
            progress->first = marker->number;
    }

    if (progress->copy_count > progress->most_copy_count)
        progress->most_copy_count = progress->copy_count;
    if (progress->first_epoch == ABSENT || marker->epoch < progress->first_epoch)
        progress->first_epoch = marker->epoch;
    progress->copy_count = 1;
    progress->is_counting_down = false;
    progress->step_count++;
    progress->last = marker->number;
    progress->total = marker->total;
    progress->epoch = marker->epoch;
    progress->rank = marker->rank;
    progress->was_rewound = false;
    return gap;
}
