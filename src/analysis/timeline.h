/* Which windows were open when. A state is one combination of open names; state 0 is none. */
#ifndef JOULES_ANALYSIS_TIMELINE_H
#define JOULES_ANALYSIS_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TIMELINE_NAME_LIMIT = 64, TIMELINE_STATE_LIMIT = 128 };

struct stretch {
    int64_t start_ns;
    int state;
};

struct timeline {
    uint64_t names[TIMELINE_STATE_LIMIT]; /* Of each state, a bit for each name. */
    int state_count;
    struct stretch *stretches; /* Before the first, the state is `first_state`. */
    size_t count;
    size_t capacity;
    int first_state;
    int64_t known_from_ns;
};

/* How a span of time divides among the states. */
struct mix {
    int count;
    int changes; /* Of state, inside the span. */
    int states[TIMELINE_STATE_LIMIT];
    double parts[TIMELINE_STATE_LIMIT]; /* They add up to 1. */
};

void timeline_init(struct timeline *timeline);
void timeline_free(struct timeline *timeline);

/* Times must not decrease. False if there are too many states, or memory is short. */
bool timeline_add(struct timeline *timeline, int64_t time_ns, uint64_t names);

/* Unless `filter_s` is 0, time counts for less the earlier it is, as in a filter with that
 * constant. */
void timeline_mix(const struct timeline *timeline, int64_t start_ns, int64_t end_ns,
                  double filter_s, struct mix *mix);

void timeline_forget(struct timeline *timeline, int64_t before_ns);

#endif
