/*
 * The search for the power limit at which a loop's steps use the least energy. It has no clock and
 * no I/O: it gives an order, is told of the span of steps that ran under it, and gives the next.
 */
#ifndef JOULES_TRIAL_LIMIT_SEARCH_H
#define JOULES_TRIAL_LIMIT_SEARCH_H

#include <stdbool.h>

/* Set this limit, and measure whole steps until there are enough of them and of their time. */
struct limit_order {
    double limit_w, steps, duration_s;
};

struct limit_span {
    double limit_w, steps;
    double work; /* The steps' units, or else their number. */
    double time_s;
    double scatter; /* The standard deviation of one step's time, as a share of the mean. */
    double energy_j, error_j;
};

/* A share, with its 95% interval. */
struct share_interval {
    double value, low, high;
};

/* Against the highest limit, for the same work. */
struct limit_choice {
    double limit_w;
    struct share_interval saving, slowdown;
    unsigned searches; /* That have ended. While it is 0, the rest is meaningless. */
    bool settled;      /* No search is under way. */
};

struct limit_search;

/* `max_slowdown` is a share, and may be infinite. NULL if out of memory; free() frees it. */
struct limit_search *limit_search_new(double lowest_w, double highest_w, double max_slowdown);

struct limit_order limit_search_order(const struct limit_search *search);

/* A span with no energy, or under another limit than was ordered, is ignored. */
void limit_search_tell(struct limit_search *search, const struct limit_span *span);

struct limit_choice limit_search_choice(const struct limit_search *search);

#endif
