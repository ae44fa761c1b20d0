/*
 * What follows a step in a board's power: the true power's own lag and overshoot, and the sensors'
 * first-order filters of it. Each is kept as a difference from the steady power of heat.h, which
 * moves too slowly for a filter to delay it noticeably. All have a closed form.
 */
#ifndef NVSIM_TRANSIENT_H
#define NVSIM_TRANSIENT_H

enum filter { FILTER_INSTANT, FILTER_BUFFER, FILTERS };

/* A time constant of 0 follows at once. */
struct dynamics {
    double rise_s, fall_s, overshoot_share;
    double filter_s[FILTERS];
};

struct transient {
    double overshoot_w, overshoot_left_s;
    double extra_w, extra_j; /* Of the true power. */
    double filtered_w[FILTERS];
};

/* The steady power steps from one level to another. */
void transient_step(const struct dynamics *dynamics, struct transient *transient, double from_w,
                    double to_w);
void transient_advance(const struct dynamics *dynamics, struct transient *transient,
                       double duration_s);

#endif
