/*
 * An entry cannot be stamped later than the drain that brought it, nor earlier than the drain
 * before, which did not. Each drain so narrows the offset between the two clocks, and drift widens
 * it again. The first limit is certain. The second fails if entries are slow to appear.
 */
#include "analysis/buffer_clock.h"

#include <math.h>

/* GPUs' own timers drift by up to 100 ppm. */
#define MOST_DRIFT 1e-4
#define SLACK_NS (5 * NS_PER_MS)

enum { CONFLICTS_TO_RESET = 3 };

void buffer_clock_learn(struct buffer_clock *clock, const struct reading *drain, int64_t first_ns)
{
    int64_t most_ns = reading_end_ns(drain) + READING_TICK_NS - drain->stamp_ns;
    int64_t least_ns = max_ns(drain->previous_ns - first_ns, most_ns - BUFFER_HOLDS_NS);
    /* A first drain may follow a reset, and bring entries that the one before had too. */
    if (clock->read_ns == 0)
        least_ns = most_ns - BUFFER_HOLDS_NS;
    int64_t drift_ns = llround(MOST_DRIFT * (double)(drain->time_ns - clock->read_ns));
    clock->conflicts = least_ns > clock->most_ns + SLACK_NS ? clock->conflicts + 1 : 0;
    if (clock->read_ns != 0 && clock->conflicts < CONFLICTS_TO_RESET &&
        most_ns > clock->least_ns - SLACK_NS) {
        most_ns = min_ns(most_ns, clock->most_ns + drift_ns);
        least_ns = max_ns(least_ns, clock->least_ns - drift_ns);
    }
    clock->most_ns = most_ns;
    clock->least_ns = min_ns(least_ns, most_ns);
    clock->read_ns = drain->time_ns;
}

int64_t buffer_clock_offset_ns(const struct buffer_clock *clock)
{
    return clock->most_ns - min_ns(buffer_clock_width_ns(clock), USUAL_SPACING_NS) / 2;
}
