/*
 * What the work of a server that batches costs, and so what one request's share is.
 *
 * No sensor can see one request of a batch, so a share is a convention. This is ours. In each span
 * of about two seconds,
 *
 *     energy = idle power x time + the sum over the kinds of work of (cost x amount) + a rest.
 *
 * The idle power is read where no request was open, and the costs are fitted to all spans, with
 * none below zero. A request is charged for its own tokens, and for each engine step in equal parts
 * with the others in that step. The rest is divided like the charges, so a span's shares add up to
 * the energy that was measured in it, less the idle draw.
 */
#ifndef JOULES_ANALYSIS_COSTS_H
#define JOULES_ANALYSIS_COSTS_H

#include "base/quantiles.h"

enum work_kind {
    WORK_PROMPT,         /* Prompt tokens that were computed, and not taken from a cache. */
    WORK_PROMPT_CONTEXT, /* The same, each times the tokens before it. */
    WORK_STEPS,          /* Engine steps that made output tokens. */
    WORK_OUTPUT,         /* Output tokens after the first, which comes with the prompt. */
    WORK_OUTPUT_CONTEXT, /* The same, each times the tokens before it. */
    WORK_KINDS
};

struct costs {
    bool fitted;         /* If not, there was too little variety, and spans are shared by time. */
    double idle_w;       /* NaN if no idle time was seen. Shares then include the idle draw. */
    double idle_error_w; /* If it is NaN, the most that it can be. */
    double cost_j[WORK_KINDS];
    double covariance_j2[WORK_KINDS][WORK_KINDS];
    double misfit; /* The rest's root mean square, as a part of that of the energy above idle. */
};

/*
 * A request's parts of the spans in which it was open, added up. Its share is linear in the costs
 * and the idle power, so these few numbers price it again by any later fit, and the shares of all
 * requests still add up exactly. A zeroed one is empty.
 */
struct share_terms {
    double measured_j;         /* Its parts of the spans' energy, */
    double time_s;             /* of their length, */
    double sensor_error_j;     /* and of their bounds. */
    double excess[WORK_KINDS]; /* Its own work, less its parts of the spans' work. */
    double open_s;             /* Its time, divided by the requests that were open with it. */
    double overlap_j;          /* Its parts above idle, each times the part that others got. */
    double at_stake_j;         /* The most by which any division of those spans can be wrong. */
    double guessed_j;          /* The part of that which no fit resolves, for want of counts. */
};

struct priced {
    double energy_j; /* Above idle. */
    double error_j;
    double idle_energy_j; /* The idle draw while it was open, in equal parts; or NaN. */
};

struct priced costs_price(const struct costs *costs, const struct share_terms *terms);

/* The energy of an amount of work by the fit alone; NaN if there is no fit. */
struct priced costs_of_work(const struct costs *costs, const double work[WORK_KINDS]);

enum { COLUMN_TIME = WORK_KINDS, COLUMN_ENERGY, COST_COLUMNS };

/* All that a fit needs of the spans so far, in constant memory. A zeroed one is empty. */
struct cost_evidence {
    double count;
    double sums[COST_COLUMNS];
    double products[COST_COLUMNS][COST_COLUMNS];
    bool was_busy;
    double lowest_busy_w;
    struct quantiles idle_w;
};

/* A span whose work is all known. */
void evidence_add_work(struct cost_evidence *evidence, const double work[WORK_KINDS], double time_s,
                       double energy_j);
/* Any span with a request in it. */
void evidence_add_busy(struct cost_evidence *evidence, double power_w);
/* A span with no request in it or near it. */
void evidence_add_idle(struct cost_evidence *evidence, double power_w);
void evidence_free(struct cost_evidence *evidence);

/* `idle_w` is the idle power if the user gave it, or else NaN. */
struct costs costs_fit(struct cost_evidence *evidence, double idle_w);

#endif
