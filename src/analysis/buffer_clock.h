/* Places the buffer's stamps on the meter's clock. They may be on any clock, and it may drift. */
#ifndef JOULES_ANALYSIS_BUFFER_CLOCK_H
#define JOULES_ANALYSIS_BUFFER_CLOCK_H

#include "acquire/reading.h"

/* Long enough for every entry to leave the buffer. */
#define BUFFER_HOLDS_NS (3 * NS_PER_S)
#define USUAL_SPACING_NS (20 * NS_PER_MS)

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

#endif
