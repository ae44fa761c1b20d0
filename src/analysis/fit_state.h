/*
 * The parts of a fit: what it is made on, the solution under each guess, and how far to trust it.
 */
#ifndef JOULES_ANALYSIS_FIT_STATE_H
#define JOULES_ANALYSIS_FIT_STATE_H

#include "analysis/finding.h"
#include "analysis/normal.h"
#include "analysis/sharpen.h"

struct fit_name {
    int repeats; /* Ranges of it that begin in the fitted time. */
    int edges, chosen_edges;
    int64_t first_ns, last_ns; /* Where the first and the last of those begin. */
    uint32_t key;
    double time_s;
    int unknown; /* Its place in the equations; or -1. */
    double allowed_j;
};

struct problem {
    const struct timeline *whole;
    const struct history_copy *history;
    struct time_range range;
    struct finding *findings;
    struct fit_name *names;
    int name_count;
    int fitted_count; /* The unknowns are these names' powers, the base, and then the traits. */

    /* The samples that the model is fitted to, and the edges that they saw. */
    struct history_copy rows;
    struct timeline timeline;
    double near_s; /* The time of all the cells near an edge, of which those are some. */
    double mean_w;
    double spread_w; /* How much a name may be expected to add. */
};

struct solution {
    struct model model;
    struct normal normal;
    double squares_w2;  /* Of the samples' misfits, summed. */
    double products_w2; /* Of each with the next. */
    bool is_best;       /* Another round would not improve it. */
    double noise_w2;    /* Of a sample, for as much as it tells. */
    double score;       /* Twice the negative log likelihood. */
};

/* That of most of the chosen samples. */
static inline const struct response *fit_response(const struct problem *problem)
{
    return &problem->rows.cells[problem->rows.cell_count / 2].sample.response;
}

/* The functions that give a bool give false if out of memory. */

/* ---- fit_rows.c ---- */

/* Chooses the names and the samples. There may be none. */
bool fit_choose(struct problem *problem);

/* ---- fit_solve.c ---- */

/* The lowest value that is possible. */
double fit_least(const struct problem *problem, enum trait trait);

/* The expected traits under a guess, with no name adding anything. */
bool model_begin(const struct problem *problem, enum guess guess, struct model *model);
bool model_copy(struct model *copy, const struct model *model);
/* Adds a change to each unknown. */
void model_move(const struct problem *problem, struct model *model, const double *changes);

/* One round, which improves the powers and the first so many traits. */
bool fit_solve(const struct problem *problem, struct solution *solution, int free_traits);

/* Leaves the factorised equations of such a round in the solution, for the caller to free. */
bool fit_linearise(const struct problem *problem, struct solution *solution, int free_traits);

/* The equations for the changes to the powers under a model's traits, not yet factorised. */
bool fit_equations(const struct problem *problem, const struct model *model, double noise_w2,
                   struct normal *normal);

/* ---- fit_doubt.c ---- */

/* Attributes the range, and sets each finding's `shift_j` and `explained_j2`. `end` may be NULL. */
bool fit_attribute(const struct problem *problem, const struct model *model, bool rows_only,
                   struct finding *findings, struct headway *end);

/* Sets each name's `error_j` to what a linearised solution leaves open, given its `figures`. */
bool fit_doubt(const struct problem *problem, const struct solution *solution,
               const struct finding *figures);

/* Makes the `error_j` infinite of the names that only errors of timing seem to reveal. */
bool fit_find_hidden(const struct problem *problem, const struct model *model,
                     const struct solution *best);

enum cause fit_cause(const struct problem *problem, int name);

/* ---- fit_flaws.c ---- */

/* Sets each finding's `flaw_j`. */
bool fit_find_flaws(const struct problem *problem, const struct model *model);

#endif
