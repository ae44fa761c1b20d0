/*
 * Running sums over a loop's steps, and the timing of a span of them. A step's time runs from the
 * end of the step before, so it includes the loading of its data.
 */
#ifndef JOULES_TRIAL_STEP_TALLY_H
#define JOULES_TRIAL_STEP_TALLY_H

#include "trial/limit_search.h"

#include <stdint.h>

/* A zeroed one is empty. */
struct step_tally {
    uint64_t steps;
    int64_t end_ns; /* Of the latest step. */
    double work;    /* The steps' units. A step without any counts as one. */
    double time_squares, work_squares, products;
};

void step_tally_add(struct step_tally *tally, int64_t end_ns, double units);

/* Waits for the span that an order asks for. */
struct span_timer {
    struct limit_order order;
    int64_t set_ns;          /* When the order's limit came into force. */
    struct step_tally start; /* Empty until the span has begun. */
};

/*
 * True once the span is over: it ran from `timer->start.end_ns` to `now->end_ns`. All but its
 * energy and that figure's bound are then in `span`.
 */
bool span_timer_poll(struct span_timer *timer, const struct step_tally *now,
                     struct limit_span *span);

#endif
