/*
 * Finds out when a sensor updates, from nothing but whether its value changed between polls.
 *
 * Until the first change, polls are evenly spaced. From then on the next update is predicted and
 * polled for from just before; each change brackets the true time and corrects phase and period.
 * The first few changes are also surveyed with even polls, in case the expected period is wrong.
 */
#ifndef JOULES_METER_CADENCE_H
#define JOULES_METER_CADENCE_H

#include <stdbool.h>
#include <stdint.h>

enum { SURVEY_GAPS = 6 };

struct cadence {
    int64_t period_ns;
    int64_t update_ns; /* The latest update. */
    int64_t timing_ns; /* How far off that may be. */
    bool locked;       /* The next update can be predicted. */

    int64_t spread_ns; /* The usual error of a prediction. */
    int64_t poll_ns;   /* When the latest poll began. */
    int64_t change_ns; /* When a change was last seen. */
    int64_t base_ns;   /* The period is the time since this, over `base_cycles`. */
    int64_t base_cycles;
    int early_count;
    int gap_count;
    int64_t gaps_ns[SURVEY_GAPS];
};

void cadence_init(struct cadence *cadence, int64_t period_ns, int64_t now_ns);

/*
 * Takes a poll that ran from `before_ns` to `after_ns`. True if an update has happened since the
 * last, even one that left the value as it was; its time is then in `update_ns`.
 */
bool cadence_observe(struct cadence *cadence, int64_t before_ns, int64_t after_ns, bool changed);

/* When to poll next, to place updates to within `step_ns`. */
int64_t cadence_next_ns(const struct cadence *cadence, int64_t now_ns, int64_t step_ns);

#endif
