/*
 * All the settled windows of one name. Their energy is the plain curve's over the time that they
 * cover, which no order of arrival can change, plus what the attribution moves in or out of it.
 */
#ifndef JOULES_METER_ACCOUNT_H
#define JOULES_METER_ACCOUNT_H

#include "analysis/finding.h"
#include "meter/state.h"

#include <math.h>

/* What the attribution makes of the name's time in a part of the run, over all the devices. */
struct adjustment {
    double shift_j;
    double error_j;  /* Without the next three terms. */
    double flaw_j;   /* What the model and the readings lack. It does not affect `separable`. */
    double doubt_j;  /* The curve's, which over many windows partly cancels. */
    double shared_j; /* What the fit shared out, which has the curve's own error. */
    double worst_j;  /* The largest term of `error_j`, and why it is no smaller. */
    enum cause cause;
};

/* The most energy that a step can have lost to a late start, and gained from a late end. */
struct late_edges {
    double start_j, end_j;
};

/* A late edge between two steps moves nothing out, so only the ends of each unbroken series count.
 */
struct step_chain {
    struct late_edges late;
    int64_t end_ns;
    double last_end_j; /* The part of `late.end_j` that a step from `end_ns` on takes away. */
};

static inline double late_error_j(struct late_edges late)
{
    return fmax(late.start_j, late.end_j);
}

struct account {
    const struct name *name;
    int number; /* Its place among the ledger's accounts. */
    /* The time of any of its windows; then, once one was for a single device, each device's. */
    struct cover *covers;
    size_t cover_count;

    uint64_t count, joined;         /* Windows, and those that began just as another ended. */
    uint64_t turns, complete_turns; /* A step window counts for the steps that it stands for. */
    int64_t start_ns, duration_ns;
    double plain_j;
    bool measured, incomplete;
    struct step_chain chain, complete_chain;

    /* Sums over windows, with overlap repeated. Their ratios share out the energy. */
    double windows_j, complete_j, with_units_j;
    double with_units_error_j;
    uint64_t with_units_turns;
    double units;
    unsigned char unit;
    bool has_mixed_units;

    struct adjustment sealed;         /* Of time that no window may be added to. */
    struct adjustment fitted;         /* From there to the latest fit. */
    struct adjustment since;          /* Of the windows that settled after that, each on its own. */
    struct adjustment summed;         /* Of windows that came too fast for any of those. */
    struct adjustment sealing, found; /* The first two, while they are being made. */
    uint64_t fitted_count;            /* `count` and `plain_j` at the latest fit. */
    double fitted_j;
};

/* Creates it if need be. NULL if out of memory. */
struct account *account_of(joules_meter *meter, struct name *name);
void account_free(struct account *account);

static inline const struct cover *account_cover(const struct account *account, size_t device)
{
    return &account->covers[account->cover_count > 1 ? 1 + device : 0];
}

/* Adds a range of a window to the covers, and what was not covered before to the two sums. */
void account_cover_window(joules_meter *meter, const joules_window *window, struct time_range range,
                          int64_t *duration_ns, double *plain_j);

/* Adds a window that has just settled. `shift_j` is how far its energy is from the curve's. */
void account_add(joules_meter *meter, const joules_window *window, double shift_j,
                 struct late_edges late);

void adjustment_add(struct adjustment *sum, struct adjustment part);

#endif
