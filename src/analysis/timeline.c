#include "analysis/timeline.h"

#include "base/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void timeline_init(struct timeline *timeline)
{
    *timeline = (struct timeline){.state_count = 1};
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->stretches);
    timeline_init(timeline);
}

/* The number of stretches that start at or before `time_ns`. */
static size_t count_started(const struct timeline *timeline, int64_t time_ns)
{
    size_t low = 0, high = timeline->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (timeline->stretches[middle].start_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int state_before(const struct timeline *timeline, size_t index)
{
    return index == 0 ? timeline->first_state : timeline->stretches[index - 1].state;
}

bool timeline_add(struct timeline *timeline, int64_t time_ns, uint64_t names)
{
    int state = 0;
    while (state < timeline->state_count && timeline->names[state] != names)
        state++;
    if (state == TIMELINE_STATE_LIMIT)
        return false;
    if (state == timeline->state_count)
        timeline->names[timeline->state_count++] = names;
    if (state == state_before(timeline, timeline->count))
        return true;

    if (timeline->count == timeline->capacity) {
        size_t capacity = 2 * timeline->capacity + 64;
        struct stretch *stretches = realloc(timeline->stretches, capacity * sizeof *stretches);
        if (!stretches)
            return false;
        timeline->stretches = stretches;
        timeline->capacity = capacity;
    }
    timeline->stretches[timeline->count++] = (struct stretch){time_ns, state};
    return true;
}

static double weight_until(int64_t time_ns, double filter_s)
{
    return filter_s > 0 ? exp(seconds(time_ns) / filter_s) : (double)time_ns;
}

void timeline_mix(const struct timeline *timeline, int64_t start_ns, int64_t end_ns,
                  double filter_s, struct mix *mix)
{
    unsigned char places[TIMELINE_STATE_LIMIT] = {0}; /* In the mix, from 1. */
    double from = weight_until(start_ns - end_ns, filter_s),
           whole = weight_until(0, filter_s) - from;
    mix->count = 0;
    mix->changes = -1;
    for (size_t next = count_started(timeline, start_ns); start_ns < end_ns; next++) {
        int state = state_before(timeline, next);
        int64_t until_ns =
            next < timeline->count ? min_ns(end_ns, timeline->stretches[next].start_ns) : end_ns;
        if (places[state] == 0) {
            mix->states[mix->count] = state;
            mix->parts[mix->count++] = 0;
            places[state] = (unsigned char)mix->count;
        }
        double until = weight_until(until_ns - end_ns, filter_s);
        mix->parts[places[state] - 1] += (until - from) / whole;
        from = until;
        /* The instant between one window's end and the next one's start is not a change. */
        mix->changes += until_ns - start_ns > 100 * NS_PER_US || until_ns == end_ns;
        start_ns = until_ns;
    }
}

void timeline_forget(struct timeline *timeline, int64_t before_ns)
{
    size_t old = count_started(timeline, before_ns);
    if (old == 0)
        return;
    timeline->first_state = state_before(timeline, old);
    timeline->known_from_ns = timeline->stretches[old - 1].start_ns;
    timeline->count -= old;
    memmove(timeline->stretches, timeline->stretches + old,
            timeline->count * sizeof *timeline->stretches);
}
