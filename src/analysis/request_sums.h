/*
 * Adds up a server's requests, and finds the energy per token. A meter and a report both do it this
 * way.
 *
 * Only requests that are complete and have both their counts say what a token costs, since the
 * energy of the others would make it too high. Their prompts cost what the fit says, and all the
 * rest of their energy is the output's.
 */
#ifndef JOULES_ANALYSIS_REQUEST_SUMS_H
#define JOULES_ANALYSIS_REQUEST_SUMS_H

#include "analysis/costs.h"
#include "joules.h"

/* A zeroed one is empty. */
struct request_sums {
    double count, prompt_tokens, output_tokens;
    bool has_prompt_count, has_output_count; /* Some request has. */
    bool is_incomplete;
    double counted_prompt_tokens, counted_output_tokens;
    double prompt_work[WORK_KINDS];
    struct share_terms counted, others;
};

/* Only the share's counts and `complete` are used. */
void request_sums_add(struct request_sums *sums, const joules_share *share,
                      const struct share_terms *terms);

/* The energy of all the requests. */
struct priced request_sums_price(const struct request_sums *sums, const struct costs *costs);

/* The counted requests of one or more servers. A zeroed one is empty. */
struct token_energy {
    double prompt_tokens, output_tokens;
    double energy_j, error_j;
    double idle_energy_j;     /* While they were open; 0 if `energy_j` includes it. */
    double with_idle_error_j; /* Of the two together. */
    double prompt_energy_j;   /* NaN unless every server has a fit. */
    double split_error_j;     /* How much of it may be the output's, or the other way round. */
};

/*
 * Adds one server's. If they are `only_some` of its requests, the bound covers the energy that may
 * belong to the rest.
 */
void token_energy_add(struct token_energy *tokens, const struct request_sums *sums,
                      const struct costs *costs, bool only_some);

struct bounded {
    double energy_j, error_j;
};

struct per_token {
    struct bounded prompt, output; /* NaN without a fit. */
    struct bounded whole;          /* The energy of both, over the output tokens. */
};

/* The idle draw is divided between prompts and output like the energy above it. */
struct per_token token_energy_each(const struct token_energy *tokens, bool with_idle);

#endif
