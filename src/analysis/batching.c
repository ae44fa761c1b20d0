#include "analysis/batching.h"

#include "base/array.h"
#include "base/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A client sees only roughly when a prompt was computed, and 2 s is long beside that. */
    USUAL_SLICES = 8,
    MOST_SLICES = 16,
    MOST_PROMPT_SLOWING = 3, /* By the output of others, against a prompt at the highest power. */
    LEARNING_ROUNDS = 4,
    MOMENTS = 256, /* In a span, at which the open requests are counted. */
    /* Places the prompt of a reply that is not streamed: this many take as long as one step. */
    PROMPT_TOKENS_PER_STEP = 100,
};

/*
 * Within this part of the highest power seen, a cap may be holding the device back. On real boards
 * a cap makes work up to this much cheaper, and nothing says whether it was the prompts' or the
 * output's, so the bound covers both.
 */
#define FLAT_POWER 0.95
#define CAP_SAVING 0.4
/* A span is evidence if requests with counts have this much of its time. */
#define LEAST_COUNTED 0.75
#define LEARNING_NS (30 * NS_PER_S)

/* ---- One request ---- */

void served_count(struct served *served, int64_t time_ns, double count)
{
    size_t last = served->count_count;
    if (last > 0 && count <= served->counts[last - 1].count)
        return;
    /* Short of memory, the latest count takes the place of the one before. */
    if (ARRAY_RESERVE(served->counts, served->count_capacity, last + 1))
        served->count_count++;
    if (served->count_count > 0)
        served->counts[served->count_count - 1] = (struct token_count){time_ns, count};
}

void served_free(struct served *served)
{
    free(served->counts);
    served->counts = NULL;
    served->count_count = served->count_capacity = 0;
}

static double part_by(int64_t from_ns, int64_t to_ns, int64_t time_ns)
{
    return time_ns >= to_ns     ? 1
           : time_ns <= from_ns ? 0
                                : (double)(time_ns - from_ns) / (double)(to_ns - from_ns);
}

/* NaN if the prompt's length is unknown. */
static double computed_tokens(const struct served *served)
{
    double tokens = served->prompt_tokens - fmax(served->cached_tokens, 0);
    return tokens < 0 ? 0 : tokens;
}

/* When a request's work was done. */
struct schedule {
    int64_t prompt_ns, first_ns, last_ns;
    double computed_tokens; /* NaN if the prompt cannot be charged. */
    double output_tokens;   /* NaN if nothing is known of them. */
    bool is_streamed;
};

static struct schedule schedule_of(const struct batching *batching, const struct served *served)
{
    struct token_count seen = {served->first_ns, NAN};
    if (served->count_count > 0)
        seen = served->counts[served->count_count - 1];
    bool ended = served->end_ns != INT64_MAX;
    struct schedule plan = {served->start_ns,
                            served->first_ns,
                            ended ? seen.time_ns : INT64_MAX,
                            served->charges.prompt_is_guessed ? NAN : computed_tokens(served),
                            ended && !isnan(served->output_tokens) ? served->output_tokens
                                                                   : seen.count,
                            seen.time_ns > served->first_ns};
    if (ended && !plan.is_streamed && plan.output_tokens != 1 && !isnan(plan.output_tokens)) {
        double steps = fmax(plan.computed_tokens, 1) / PROMPT_TOKENS_PER_STEP;
        /* Tokens that were seen all at once came last, unless the server counts more. */
        plan.last_ns = seen.count >= plan.output_tokens ? served->first_ns : served->end_ns;
        plan.first_ns = served->start_ns + (int64_t)((double)(plan.last_ns - served->start_ns) *
                                                     steps / (steps + plan.output_tokens));
        plan.first_ns = min_ns(plan.first_ns, served->first_ns);
        return plan;
    }
    if (plan.first_ns == INT64_MAX && plan.output_tokens == 1)
        plan.first_ns = plan.last_ns = served->end_ns;

    /*
     * The wait for the first token may be mostly queueing. Prompts are taken in turn, so this one
     * began when the one before ended, unless that leaves it less time than its cost needs at the
     * highest power, or several times as much.
     */
    const struct costs *costs = &batching->costs;
    double prompt_j =
        plan.computed_tokens *
        (costs->cost_j[WORK_PROMPT] + costs->cost_j[WORK_PROMPT_CONTEXT] * served->prompt_tokens);
    if (plan.first_ns == INT64_MAX)
        return plan;
    double length_s = seconds(plan.first_ns - served->turn_ns);
    double least_s = prompt_j / (batching->highest_w - fmax(costs->idle_w, 0));
    if (least_s > 0)
        length_s = fmin(fmax(length_s, least_s), MOST_PROMPT_SLOWING * least_s);
    if (length_s < seconds(plan.first_ns - served->start_ns))
        plan.prompt_ns = plan.first_ns - (int64_t)(fmax(length_s, 0) * 1e9);
    return plan;
}

/* Output tokens after the first, by then. */
static double decoded_by(const struct served *served, const struct schedule *plan, int64_t time_ns)
{
    double later_tokens = fmax(plan->output_tokens - 1, 0);
    if (!plan->is_streamed)
        return later_tokens * part_by(plan->first_ns, plan->last_ns, time_ns);
    const struct token_count *counts = served->counts, *last = &counts[served->count_count - 1];
    size_t next = COUNT_UP_TO(counts, served->count_count, time_ns, time_ns);
    struct token_count before = next ? counts[next - 1] : (struct token_count){plan->first_ns, 1};
    const struct token_count *after = next < served->count_count ? &counts[next] : last;
    double count = before.count +
                   (after->count - before.count) * part_by(before.time_ns, after->time_ns, time_ns);
    return last->count > 1 ? later_tokens * (count - 1) / (last->count - 1) : 0;
}

/* Whether the counts around this time are close enough to say in which span its tokens came. */
static bool is_followed_closely(const struct served *served, int64_t time_ns)
{
    size_t next = COUNT_UP_TO(served->counts, served->count_count, time_ns, time_ns);
    next += next == 0;
    next -= next == served->count_count;
    return next == 0 || next >= served->count_count ||
           served->counts[next].time_ns - served->counts[next - 1].time_ns <=
               USUAL_SLICES * SLICE_NS;
}

/* ---- One span ---- */

/* Adds up, for each moment of a span, one over the number of requests of some kind in it. */
struct crowd {
    double changes[MOMENTS + 1];
    double inverse_sums[MOMENTS + 1];
};

struct batch_span {
    int64_t start_ns, end_ns;
    double energy_j, error_j, above_j;
    bool is_complete;
    struct crowd open, decoding;
    double work[WORK_KINDS];
    double unseen_tokens;     /* Of its output, those whose times were not seen. */
    double open_s, guessed_s; /* Over all its requests, each divided by the number open. */
};

/* What one request did in a span. */
struct portion {
    double work[WORK_KINDS];
    double open_s, guessed_s;
    bool is_streamed;
};

static int moment_of(const struct batch_span *span, int64_t time_ns, bool is_end)
{
    double moment = MOMENTS * part_by(span->start_ns, span->end_ns, time_ns);
    return is_end ? (int)fmin(floor(moment) + 1, MOMENTS) : (int)fmin(moment, MOMENTS - 1);
}

static void crowd_add(struct crowd *crowd, const struct batch_span *span, int64_t from_ns,
                      int64_t to_ns)
{
    crowd->changes[moment_of(span, from_ns, false)]++;
    crowd->changes[moment_of(span, to_ns, true)]--;
}

static void crowd_finish(struct crowd *crowd)
{
    double count = 0;
    for (int i = 0; i < MOMENTS; i++) {
        count += crowd->changes[i];
        crowd->inverse_sums[i + 1] = crowd->inverse_sums[i] + 1 / fmax(count, 1);
    }
}

/* The mean of one over the number of requests, between two times. */
static double crowd_part(const struct crowd *crowd, const struct batch_span *span, int64_t from_ns,
                         int64_t to_ns)
{
    int from = moment_of(span, from_ns, false), to = moment_of(span, to_ns, true);
    return to > from ? (crowd->inverse_sums[to] - crowd->inverse_sums[from]) / (to - from) : 1;
}

static double open_time_s(const struct batch_span *span, int64_t from_ns, int64_t to_ns)
{
    int64_t length_ns = min_ns(to_ns, span->end_ns) - max_ns(from_ns, span->start_ns);
    return seconds(max_ns(length_ns, 0)) * crowd_part(&span->open, span, from_ns, to_ns);
}

/* Work is whatever is done by the span's end and not yet charged, so a late count loses nothing. */
static struct portion portion_of(const struct batching *batching, const struct batch_span *span,
                                 const struct served *served)
{
    struct schedule plan = schedule_of(batching, served);
    struct portion portion = {.open_s = open_time_s(span, served->start_ns, served->end_ns),
                              .is_streamed =
                                  plan.is_streamed && is_followed_closely(served, span->start_ns)};
    double *work = portion.work;
    if (isnan(plan.computed_tokens) || isnan(plan.output_tokens)) {
        portion.guessed_s =
            open_time_s(span, served->start_ns, min_ns(plan.first_ns, served->end_ns));
    } else {
        double done = plan.computed_tokens * part_by(plan.prompt_ns, plan.first_ns, span->end_ns);
        work[WORK_PROMPT] = fmax(0, done - served->charges.work[WORK_PROMPT]);
        work[WORK_PROMPT_CONTEXT] =
            work[WORK_PROMPT] * (fmax(served->cached_tokens, 0) + done - work[WORK_PROMPT] / 2);
    }
    if (!isnan(plan.output_tokens)) {
        double done = decoded_by(served, &plan, span->end_ns);
        /* The earlier work of a reply that came too late to wait for has been charged by time. */
        double before = plan.is_streamed || !served->charges.prompt_is_guessed
                            ? served->charges.work[WORK_OUTPUT]
                            : decoded_by(served, &plan, span->start_ns);
        work[WORK_OUTPUT] = fmax(0, done - before);
        work[WORK_OUTPUT_CONTEXT] =
            work[WORK_OUTPUT] * (fmax(served->prompt_tokens, 0) + done - work[WORK_OUTPUT] / 2);
        work[WORK_STEPS] =
            work[WORK_OUTPUT] * crowd_part(&span->decoding, span, plan.first_ns, plan.last_ns);
    }
    return portion;
}

/* Runs a statement for each request in the span, as `served`. */
#define EACH_SERVED_IN(batching, span)                                                             \
    for (struct served *served = (batching)->first; served && served->start_ns < (span)->end_ns;   \
         served = served->next)                                                                    \
        if (served->end_ns >= (span)->start_ns)

static void survey_span(const struct batching *batching, struct batch_span *span)
{
    EACH_SERVED_IN(batching, span)
    {
        crowd_add(&span->open, span, served->start_ns, served->end_ns);
        struct schedule plan = schedule_of(batching, served);
        if (!isnan(plan.output_tokens) &&
            decoded_by(served, &plan, span->end_ns) > served->charges.work[WORK_OUTPUT])
            crowd_add(&span->decoding, span, plan.first_ns, plan.last_ns);
    }
    crowd_finish(&span->open);
    crowd_finish(&span->decoding);
    EACH_SERVED_IN(batching, span)
    {
        struct portion portion = portion_of(batching, span, served);
        span->open_s += portion.open_s;
        span->guessed_s += portion.guessed_s;
        span->unseen_tokens += portion.is_streamed ? 0 : portion.work[WORK_OUTPUT];
        for (int kind = 0; kind < WORK_KINDS; kind++)
            span->work[kind] += portion.work[kind];
    }
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

/* How much of the charge for some work is for prompts. */
static double prompt_part(const struct batching *batching, const double work[WORK_KINDS])
{
    const double prompts[WORK_KINDS] = {work[WORK_PROMPT], work[WORK_PROMPT_CONTEXT]};
    return ratio(costs_of_work(&batching->costs, prompts).energy_j,
                 costs_of_work(&batching->costs, work).energy_j);
}

static void charge(const struct batching *batching, const struct batch_span *span,
                   struct served *served)
{
    struct portion own = portion_of(batching, span, served);
    /* Those with no counts take their part by time, and the others divide what is left. */
    double guessed = ratio(span->guessed_s, span->open_s);
    double charged_j = costs_of_work(&batching->costs, span->work).energy_j;
    double among_counted = charged_j > 0
                               ? costs_of_work(&batching->costs, own.work).energy_j / charged_j
                               : ratio(own.open_s - own.guessed_s, span->open_s - span->guessed_s);
    double own_guessed = ratio(own.guessed_s, span->open_s);
    double part = own_guessed + (1 - guessed) * among_counted;

    struct share_terms *terms = &served->charges.terms;
    terms->measured_j += part * span->energy_j;
    terms->time_s += part * seconds(span->end_ns - span->start_ns);
    terms->sensor_error_j += part * span->error_j;
    terms->open_s += own.open_s;
    for (int kind = 0; kind < WORK_KINDS; kind++) {
        terms->excess[kind] += own.work[kind] - among_counted * span->work[kind];
        served->charges.work[kind] += own.work[kind];
    }
    double above_j = fabs(span->above_j);
    bool is_alone = own.open_s >= span->open_s;
    double at_stake_j = is_alone ? 0 : above_j * fmax(part, 1 - part);
    bool has_no_counts = own.guessed_s > 0 || (batching->costs.fitted && !(charged_j > 0));
    /* If its tokens were not seen to come, the time of its work is in doubt as well as the cost. */
    terms->overlap_j += is_alone ? 0 : above_j * part * (1 - part) * (own.is_streamed ? 1 : 2);
    terms->at_stake_j += at_stake_j;
    terms->guessed_j += has_no_counts ? at_stake_j : guessed * among_counted * above_j;
    /* Prompts hold up the output. Where that is not seen, the fit confuses the two as under a cap.
     */
    bool is_flat =
        span->energy_j >= FLAT_POWER * batching->highest_w * seconds(span->end_ns - span->start_ns);
    double confused = is_flat ? 1 : ratio(span->unseen_tokens, span->work[WORK_OUTPUT]);
    terms->guessed_j += confused * CAP_SAVING * part * above_j *
                        fabs(prompt_part(batching, own.work) - prompt_part(batching, span->work));
    /* If its whole prompt came from a cache, that part of the span was really the others'. */
    double prompt = part * prompt_part(batching, own.work);
    if (isnan(served->cached_tokens) && !is_alone)
        terms->guessed_j += above_j * (part - ratio(part - prompt, 1 - prompt));
    served->charges.prompt_is_guessed |= own.guessed_s > 0;
    served->charges.is_guessed |= !is_alone && (has_no_counts || !batching->costs.fitted);
    served->charges.is_incomplete |= !span->is_complete;
}

static int64_t slice_start_ns(const struct batching *batching, size_t slice)
{
    return slice ? batching->slices[slice - 1].end_ns : batching->divided_ns;
}

/* Charges the requests in these slices, and adds the span to the evidence unless that is NULL. */
static void divide(struct batching *batching, size_t first, size_t count,
                   struct cost_evidence *evidence)
{
    struct batch_span span = {slice_start_ns(batching, first),
                              slice_start_ns(batching, first + count), .is_complete = true};
    for (size_t i = first; i < first + count; i++) {
        span.energy_j += batching->slices[i].energy_j;
        span.error_j = hypot(span.error_j, batching->slices[i].error_j);
        span.is_complete &= batching->slices[i].is_complete;
    }
    survey_span(batching, &span);
    double time_s = seconds(span.end_ns - span.start_ns);
    span.above_j = span.energy_j - fmax(batching->costs.idle_w, 0) * time_s;
    EACH_SERVED_IN(batching, &span)
    {
        charge(batching, &span, served);
    }
    if (!evidence || !span.is_complete || isnan(span.energy_j))
        return;
    batching->highest_w = fmax(batching->highest_w, span.energy_j / time_s);
    double counted = 1 - ratio(span.guessed_s, span.open_s);
    (span.open_s == 0 ? evidence_add_idle : evidence_add_busy)(evidence, span.energy_j / time_s);
    if (span.open_s > 0 && counted >= LEAST_COUNTED)
        evidence_add_work(evidence, span.work, counted * time_s, counted * span.energy_j);
}

/* ---- The run ---- */

static bool is_busy(const struct batching *batching, size_t slice)
{
    int64_t start_ns = slice_start_ns(batching, slice);
    for (const struct served *served = batching->first;
         served && served->start_ns < batching->slices[slice].end_ns; served = served->next)
        if (served->end_ns >= start_ns)
            return true;
    return false;
}

/*
 * The slices of the span that begins at `first`; 0 if that depends on slices to come. A sensor
 * blurs the edges of work, so a quiet slice beside a busy one goes into the busy one's span.
 */
static size_t span_length(const struct batching *batching, size_t first, bool is_final)
{
    size_t available = batching->slice_count - first;
    bool has_work = false;
    for (size_t count = 1; count < available; count++) {
        bool last = is_busy(batching, first + count - 1), next = is_busy(batching, first + count);
        has_work |= last;
        bool before_work = !next && count + 1 < available && is_busy(batching, first + count + 1);
        if (!last && !next && (has_work || before_work))
            return count;
        if ((last == next && count >= USUAL_SLICES) || count == MOST_SLICES)
            return count;
    }
    return is_final ? available : 0;
}

/* Tokens may be told of seldom, and those that come next may have been made before `end_ns`. */
static bool awaits_counts(const struct served *served, int64_t end_ns, int64_t overdue_ns)
{
    if (served->end_ns != INT64_MAX)
        return false;
    if (!served->charges.prompt_is_guessed &&
        (served->first_ns == INT64_MAX || isnan(served->prompt_tokens)))
        return true;
    int64_t seen_ns =
        served->count_count ? served->counts[served->count_count - 1].time_ns : INT64_MAX;
    return seen_ns < end_ns && seen_ns >= overdue_ns;
}

static bool any_awaits_counts(const struct batching *batching, int64_t end_ns, int64_t overdue_ns)
{
    for (const struct served *served = batching->first; served && served->start_ns < end_ns;
         served = served->next)
        if (awaits_counts(served, end_ns, overdue_ns))
            return true;
    return false;
}

/* Moves those that ended before then to the end of a list, and returns its new end. */
static struct served **take_settled(struct batching *batching, int64_t time_ns, struct served **end)
{
    struct served **link = &batching->first, *kept = NULL;
    while (*link && (*link)->start_ns < time_ns) {
        struct served *served = *link;
        if (served->end_ns >= time_ns) {
            link = &(kept = served)->next;
            continue;
        }
        *link = served->next;
        served->next = NULL;
        *end = served;
        end = &served->next;
    }
    if (!*link)
        batching->last = kept;
    return end;
}

/* As span_length(), but also 0 if the span waits for counts. */
static size_t ready_length(const struct batching *batching, size_t first, int64_t overdue_ns)
{
    size_t count = span_length(batching, first, overdue_ns == INT64_MAX);
    bool waits = count > 0 && slice_start_ns(batching, first) >= overdue_ns &&
                 any_awaits_counts(batching, slice_start_ns(batching, first + count), overdue_ns);
    return waits ? 0 : count;
}

/*
 * Fits the first spans before they are divided, so that the first requests get the benefit. Where
 * a prompt is placed depends on the costs, hence several rounds. Returns the slices that it used.
 */
static size_t learn(struct batching *batching, int64_t overdue_ns)
{
    size_t used = 0;
    for (int round = 0; round < LEARNING_ROUNDS; round++) {
        evidence_free(&batching->evidence);
        batching->evidence = (struct cost_evidence){0};
        used = 0;
        for (size_t count; (count = ready_length(batching, used, overdue_ns)); used += count)
            divide(batching, used, count, &batching->evidence);
        batching->costs = costs_fit(&batching->evidence, batching->given_idle_w);
        for (struct served *served = batching->first; served; served = served->next)
            served->charges = (struct charges){0};
    }
    return used;
}

/* A request may be open for days, and only the last count in divided time is still needed. */
static void forget_counts(struct served *served, int64_t divided_ns)
{
    size_t old = COUNT_UP_TO(served->counts, served->count_count, time_ns, divided_ns);
    if (old < 2)
        return;
    served->count_count -= old - 1;
    memmove(served->counts, served->counts + old - 1, served->count_count * sizeof *served->counts);
}

/* If a prompt's counts change after it has been charged, the bound covers the difference. */
static void check_prompt(const struct batching *batching, struct served *served)
{
    struct charges *charges = &served->charges;
    double wrong = fabs(charges->work[WORK_PROMPT] - computed_tokens(served));
    if (served->first_ns >= batching->divided_ns || charges->prompt_is_guessed || !(wrong > 1))
        return;
    const double work[WORK_KINDS] = {wrong, wrong * served->prompt_tokens};
    charges->terms.guessed_j +=
        fmin(costs_of_work(&batching->costs, work).energy_j, charges->terms.at_stake_j);
    charges->prompt_is_guessed = charges->is_guessed = true;
}

struct served *batching_advance(struct batching *batching, int64_t overdue_ns, bool is_awaited)
{
    struct served *settled = NULL, **end = &settled;
    size_t learnt = 0, done = 0;
    int64_t turn_ns = 0;
    for (struct served *served = batching->first; served; served = served->next) {
        forget_counts(served, batching->divided_ns);
        check_prompt(batching, served);
        served->turn_ns = max_ns(served->turn_ns, turn_ns);
        turn_ns = max_ns(served->turn_ns, served->first_ns == INT64_MAX ? 0 : served->first_ns);
    }
    if (!batching->has_learnt) {
        int64_t due_ns = batching->first ? batching->first->start_ns + LEARNING_NS : 0;
        if (!is_awaited && batching->divided_ns >= overdue_ns &&
            (batching_reached_ns(batching) < due_ns ||
             any_awaits_counts(batching, due_ns, overdue_ns)))
            return NULL;
        learnt = learn(batching, overdue_ns);
        batching->has_learnt = true;
    }
    for (size_t count; (count = ready_length(batching, done, overdue_ns)); done += count) {
        divide(batching, done, count, done < learnt ? NULL : &batching->evidence);
        if (done >= learnt)
            batching->costs = costs_fit(&batching->evidence, batching->given_idle_w);
        end = take_settled(batching, slice_start_ns(batching, done + count), end);
    }
    if (done > 0) {
        batching->divided_ns = slice_start_ns(batching, done);
        batching->slice_count -= done;
        memmove(batching->slices, batching->slices + done,
                batching->slice_count * sizeof *batching->slices);
    }
    /* At the end of the run, some can be left for want of memory or of any time. */
    for (struct served *left = batching->first; overdue_ns == INT64_MAX && left; left = left->next)
        left->charges.is_incomplete |= left->end_ns > batching->divided_ns + 1;
    if (overdue_ns == INT64_MAX)
        take_settled(batching, INT64_MAX, end);
    return settled;
}

void batching_add(struct batching *batching, struct served *served)
{
    /* Threads hand requests over a little out of order. */
    if (batching->last)
        served->start_ns = max_ns(served->start_ns, batching->last->start_ns);
    *(batching->last ? &batching->last->next : &batching->first) = served;
    batching->last = served;
}

int64_t batching_reached_ns(const struct batching *batching)
{
    return batching->slice_count ? batching->slices[batching->slice_count - 1].end_ns
                                 : batching->divided_ns;
}

bool batching_add_slice(struct batching *batching, struct slice slice)
{
    if (!ARRAY_RESERVE(batching->slices, batching->slice_capacity, batching->slice_count + 1))
        return false;
    batching->slices[batching->slice_count++] = slice;
    return true;
}

/* The fit may know better by now, and the bound reaches to what it says. */
struct priced batching_share(const struct batching *batching, const struct served *served)
{
    struct priced priced = costs_price(&batching->costs, &served->charges.terms);
    double given_j = served->charges.terms.measured_j -
                     fmax(batching->costs.idle_w, 0) * served->charges.terms.time_s;
    priced.error_j += fabs(priced.energy_j - given_j);
    priced.energy_j = given_j;
    return priced;
}

void batching_free(struct batching *batching)
{
    free(batching->slices);
    evidence_free(&batching->evidence);
}
