#include "analysis/request_sums.h"

#include "analysis/response.h"

#include <math.h>

static void add_terms(struct share_terms *sum, const struct share_terms *terms)
{
    sum->measured_j += terms->measured_j;
    sum->time_s += terms->time_s;
    sum->sensor_error_j += terms->sensor_error_j;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        sum->excess[kind] += terms->excess[kind];
    sum->open_s += terms->open_s;
    sum->overlap_j += terms->overlap_j;
    sum->at_stake_j += terms->at_stake_j;
    sum->guessed_j += terms->guessed_j;
}

void request_sums_add(struct request_sums *sums, const joules_share *share,
                      const struct share_terms *terms)
{
    sums->count++;
    sums->is_incomplete |= !share->complete;
    sums->prompt_tokens += fmax(share->prompt_tokens, 0);
    sums->output_tokens += fmax(share->output_tokens, 0);
    sums->has_prompt_count |= !isnan(share->prompt_tokens);
    sums->has_output_count |= !isnan(share->output_tokens);
    if (isnan(terms->measured_j))
        return;
    if (!share->complete || isnan(share->prompt_tokens + share->output_tokens)) {
        add_terms(&sums->others, terms);
        return;
    }
    add_terms(&sums->counted, terms);
    sums->counted_prompt_tokens += share->prompt_tokens;
    sums->counted_output_tokens += share->output_tokens;
    double cached = fmax(share->cached_tokens, 0), computed = share->prompt_tokens - cached;
    sums->prompt_work[WORK_PROMPT] += computed;
    sums->prompt_work[WORK_PROMPT_CONTEXT] += computed * (cached + computed / 2);
}

/* The part of a bound that does not merely move energy from one request to another. */
static double measuring_error_j(const struct costs *costs, const struct share_terms *terms)
{
    return terms->sensor_error_j + costs->idle_error_w * terms->time_s;
}

static double moving_error_j(const struct costs *costs, const struct share_terms *terms)
{
    return costs_price(costs, terms).error_j - measuring_error_j(costs, terms);
}

struct priced request_sums_price(const struct request_sums *sums, const struct costs *costs)
{
    struct share_terms all = sums->counted;
    add_terms(&all, &sums->others);
    struct priced priced = costs_price(costs, &all);
    priced.error_j = measuring_error_j(costs, &all);
    bool is_unmeasured = sums->is_incomplete && all.measured_j == 0;
    return is_unmeasured ? (struct priced){NAN, NAN, NAN} : priced;
}

void token_energy_add(struct token_energy *tokens, const struct request_sums *sums,
                      const struct costs *costs, bool only_some)
{
    if (sums->counted_prompt_tokens + sums->counted_output_tokens == 0)
        return;
    const struct share_terms *terms = &sums->counted;
    struct priced priced = costs_price(costs, terms);
    struct priced prompts = costs_of_work(costs, sums->prompt_work);
    double moved_j = fmin(moving_error_j(costs, terms),
                          only_some ? INFINITY : moving_error_j(costs, &sums->others));
    tokens->prompt_tokens += sums->counted_prompt_tokens;
    tokens->output_tokens += sums->counted_output_tokens;
    tokens->energy_j += priced.energy_j;
    tokens->error_j += measuring_error_j(costs, terms) + moved_j;
    tokens->idle_energy_j += fmax(priced.idle_energy_j, 0);
    tokens->with_idle_error_j +=
        terms->sensor_error_j + moved_j + costs->idle_error_w * fabs(terms->time_s - terms->open_s);
    tokens->prompt_energy_j += prompts.energy_j;
    /* What the fit leaves unexplained may be all the prompts', or all the output's. */
    tokens->split_error_j += hypot(prompts.error_j, Z95 * costs->misfit * priced.energy_j);
}

static struct bounded each_of(double energy_j, double error_j, double count)
{
    return count > 0 && !isnan(energy_j) ? (struct bounded){energy_j / count, error_j / count}
                                         : (struct bounded){NAN, NAN};
}

struct per_token token_energy_each(const struct token_energy *tokens, bool with_idle)
{
    double energy_j = tokens->energy_j + (with_idle ? tokens->idle_energy_j : 0);
    double error_j = with_idle ? tokens->with_idle_error_j : tokens->error_j;
    double part = tokens->prompt_energy_j / tokens->energy_j;
    part = part > 1 ? 1 : part;
    double split_j = fabs(energy_j * tokens->split_error_j / tokens->energy_j);
    return (struct per_token){
        each_of(part * energy_j, part * error_j + split_j, tokens->prompt_tokens),
        each_of((1 - part) * energy_j, (1 - part) * error_j + split_j, tokens->output_tokens),
        each_of(energy_j, error_j, tokens->output_tokens)};
}
