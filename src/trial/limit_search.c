/*
 * A search has three stages.
 *
 * The sweep goes down from the highest limit, one span for each, and stops once lower limits can
 * only be worse. The check then alternates the most promising limit with the highest, until its
 * slowdown and its saving are known well enough. The saving comes from the check's spans alone,
 * since the span that made a limit look best was probably a lucky one. While there is time, a limit
 * that fails is followed by a safer one, and one that passes by any that promises more. The watch
 * keeps the chosen limit, and starts a new search if the steps change, or with longer spans if no
 * candidate passed.
 *
 * A board draws more as it warms. So the highest limit, the baseline, is measured again and again,
 * and every comparison with it allows for a steady drift. Figures are the logarithms of the time
 * and energy per unit of work, so a difference between two is nearly a share.
 */
#include "trial/limit_search.h"

#include "base/stats.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_STRIDES = 8,
    MOST_SPANS = 28,
    SWEPT_PER_BASELINE = 4,
    FEWEST_ROUNDS = 3, /* Of a check. Each is a span at the candidate and one at the baseline. */
    FEWEST_STEPS = 4,
    MOST_REPEATS = 2, /* Of a span with a pause in it. More would mean that pauses are the rule. */
    FEWEST_CHANGED_SPANS = 3,
};

#define SPAN_S 0.65 /* Six updates of a slow sensor. */
#define LONGEST_SPAN_S 20.0
#define WATCH_SPAN_S 5.0
#define LONGER 4            /* Spans grow by this after a search that could not decide. */
#define SPAN_ERROR 0.009    /* The standard error wanted of a span's time. */
#define SAVING_MARGIN 0.025 /* A check may end once the saving is known this well. */
#define SLOWDOWN_TOLERANCE                                                                         \
    0.01                         /* By this much at most, the slowdown may exceed what is allowed, \
                                  */
#define SLOWDOWN_CONFIDENCE 0.99 /* with this confidence. */
#define LEAST_GAIN 0.01          /* Less energy than this is not worth a lower limit. */
#define CAPPED_DROP 0.08         /* A fall in power that shows that a limit holds the board back. */
#define CHANGE 0.1               /* In time or energy, that makes the steps different ones. */
#define PAUSE_ERROR 0.05         /* A span's standard error that suggests a pause in it. */
/*
 * A board that stays at a lower power ends up cooler than it gets in a span, and so saves more. It
 * leaks 0.4% for each degree, and is about 40 degrees above idle at full power. So each share of
 * its power that a limit takes away may save up to this share more.
 */
#define COOLING_GAIN (0.004 * 40)
#define NORMAL_FREEDOM 1000.0

enum search_stage { SWEEPING, CHECKING, WATCHING };
enum cost { TIME, ENERGY, COSTS };

struct tried_span {
    double limit_w;
    double costs[COSTS], variances[COSTS];
};

struct limit_search {
    double lowest_w, highest_w, stride_w;
    double allowed; /* The logarithm of the longest time, as a share of the baseline's. */
    struct limit_choice choice;
    double next_w;
    struct moments step_variances; /* The squares of the spans' scatters. */
    double step_s, span_s;
    unsigned repeats;

    enum search_stage stage;
    struct tried_span spans[MOST_SPANS];
    size_t count;
    double candidate_w; /* In the sweep, the lowest limit so far. */
    bool swept;
    size_t check_start; /* The baseline's span with which the check began. */
    unsigned rejections;
    struct limit_choice passed; /* The best that has passed its check, or else the baseline. */
    double usual[COSTS];        /* At the chosen limit. */
    unsigned changed_spans;
};

/* ---- Comparing a limit with the baseline ---- */

struct cost_change {
    double mean;
    double error, freedom; /* Its standard error. */
};

/* The spans of one limit, against their places in the search. */
struct limit_line {
    struct moments places, costs;
    double products;
};

static struct limit_line line_of(const struct limit_search *search, double limit_w, enum cost cost,
                                 size_t first)
{
    struct limit_line line = {0};
    for (size_t i = first; i < search->count; i++) {
        if (search->spans[i].limit_w != limit_w)
            continue;
        double value = search->spans[i].costs[cost], from_old_mean = (double)i - line.places.mean;
        moments_add(&line.places, (double)i);
        moments_add(&line.costs, value);
        line.products += from_old_mean * (value - line.costs.mean);
    }
    return line;
}

/* Fits parallel lines to the two limits' spans from `first` on, and gives the gap between them. */
static struct cost_change compare(const struct limit_search *search, double limit_w, enum cost cost,
                                  size_t first)
{
    if (limit_w == search->highest_w)
        return (struct cost_change){0, 0, NORMAL_FREEDOM};
    struct limit_line base = line_of(search, search->highest_w, cost, first);
    struct limit_line own = line_of(search, limit_w, cost, first);
    /* A drift is not followed beyond the baseline's last span. */
    bool drifts = own.places.mean < base.places.max;
    double spread = drifts ? base.places.squares + own.places.squares : INFINITY;
    double slope = (base.products + own.products) / spread;
    double apart = own.places.mean - base.places.mean;
    double weight =
        1 / (double)own.costs.count + 1 / (double)base.costs.count + apart * apart / spread;

    struct moments claimed = {0};
    for (size_t i = first; i < search->count; i++)
        if (search->spans[i].limit_w == limit_w || search->spans[i].limit_w == search->highest_w)
            moments_add(&claimed, search->spans[i].variances[cost]);
    double freedom = (double)claimed.count - 2 - drifts;
    double left = base.costs.squares + own.costs.squares - slope * (base.products + own.products);
    double seen = freedom > 0 ? left / freedom : 0;
    /* Spans that differ far more than their own bounds say are all that there is to judge by. */
    return (struct cost_change){own.costs.mean - base.costs.mean - slope * apart,
                                sqrt(weight * fmax(claimed.mean, seen)),
                                seen > 2 * claimed.mean ? freedom : NORMAL_FREEDOM};
}

static double margin(struct cost_change change, double confidence)
{
    return student_critical(confidence, change.freedom) * change.error;
}

/* ---- Beginning and ending ---- */

static void begin(struct limit_search *search)
{
    search->stage = SWEEPING;
    search->count = search->rejections = 0;
    search->step_variances = (struct moments){0};
    search->next_w = search->candidate_w = search->highest_w;
    search->passed = (struct limit_choice){search->highest_w};
    search->swept = search->choice.settled = false;
}

struct limit_search *limit_search_new(double lowest_w, double highest_w, double max_slowdown)
{
    struct limit_search *search = malloc(sizeof *search);
    if (!search)
        return NULL;
    double range_w = highest_w - lowest_w, round_w = range_w < 100 ? 5 : 25;
    double stride_w = round_w * fmax(1, ceil(range_w / MOST_STRIDES / round_w));
    *search =
        (struct limit_search){lowest_w, highest_w, stride_w, log1p(max_slowdown), .span_s = SPAN_S};
    begin(search);
    return search;
}

static void settle(struct limit_search *search)
{
    search->passed.searches = search->choice.searches + 1;
    search->passed.settled = true;
    search->choice = search->passed;
    search->stage = WATCHING;
    search->next_w = search->choice.limit_w;
    search->changed_spans = 0;
    for (int cost = 0; cost < COSTS; cost++)
        search->usual[cost] = line_of(search, search->next_w, cost, 0).costs.mean;
}

/* ---- The check ---- */

/* The highest limit below this one that has been tried; or 0. */
static double tried_below(const struct limit_search *search, double limit_w)
{
    double found_w = 0;
    for (size_t i = 0; i < search->count; i++)
        if (search->spans[i].limit_w < limit_w)
            found_w = fmax(found_w, search->spans[i].limit_w);
    return found_w;
}

/*
 * Where the slowdown that is allowed falls between two limits, one between them is a candidate too.
 * It aims a little short, so that the check can pass, and shorter after each that has not. The
 * first candidate gets the benefit of the doubt, since there is time for another.
 */
static double most_promising_w(const struct limit_search *search)
{
    double aim = search->allowed * (0.9 - 0.15 * search->rejections);
    double best_w = search->passed.limit_w;
    double least = compare(search, best_w, ENERGY, 0).mean - LEAST_GAIN;
    double above_w = search->highest_w, above_time = 0, above_energy = 0, limit_w;
    while ((limit_w = tried_below(search, above_w)) > 0) {
        struct cost_change change = compare(search, limit_w, TIME, 0);
        double time = change.mean - (search->rejections == 0 ? change.error / 2 : 0);
        double energy = compare(search, limit_w, ENERGY, 0).mean;
        double part = time <= aim ? 1 : (aim - above_time) / (time - above_time);
        double reached = above_energy + part * (energy - above_energy);
        if ((time <= aim || above_time < aim) && reached < least) {
            least = reached;
            best_w =
                part == 1 ? limit_w : fmin(above_w, ceil(above_w + part * (limit_w - above_w)));
        }
        above_w = limit_w;
        above_time = time;
        above_energy = energy;
    }
    return best_w;
}

/* The latest span is the baseline's. */
static void begin_check(struct limit_search *search)
{
    search->stage = CHECKING;
    search->check_start = search->count - 1;
    search->next_w = search->candidate_w = most_promising_w(search);
    if (search->candidate_w == search->passed.limit_w ||
        search->count + 2 * FEWEST_ROUNDS > MOST_SPANS)
        settle(search);
}

static struct limit_choice choice_of(double limit_w, struct cost_change time,
                                     struct cost_change energy)
{
    double time_margin = margin(time, CONFIDENCE), energy_margin = margin(energy, CONFIDENCE);
    double cooling = COOLING_GAIN * fmax(0, 1 - exp(energy.mean - time.mean));
    return (struct limit_choice){
        limit_w,
        {1 - exp(energy.mean), 1 - exp(energy.mean + energy_margin),
         1 - exp(energy.mean - energy_margin - cooling)},
        {expm1(time.mean), expm1(time.mean - time_margin), expm1(time.mean + time_margin)}};
}

static void check(struct limit_search *search)
{
    if (search->next_w != search->highest_w) {
        search->next_w = search->highest_w;
        return;
    }
    double limit_w = search->next_w = search->candidate_w;
    struct cost_change time = compare(search, limit_w, TIME, 0);
    struct cost_change energy = compare(search, limit_w, ENERGY, search->check_start);
    size_t rounds = (search->count - search->check_start) / 2;
    size_t rounds_left = (MOST_SPANS - search->count) / 2;
    double room = log(exp(search->allowed) + SLOWDOWN_TOLERANCE) - time.mean;
    double time_margin = margin(time, SLOWDOWN_CONFIDENCE);
    bool safe = time.mean <= search->allowed && time_margin <= room;
    bool saves = energy.mean + margin(energy, CONFIDENCE) < 0;
    bool precise = margin(energy, CONFIDENCE) <= SAVING_MARGIN;

    /* While there is time to check another limit, one that is unlikely to pass gives way. */
    double final_margin = time_margin * sqrt((double)rounds / (double)(rounds + rounds_left));
    bool unlikely = time.mean > search->allowed || final_margin > room;
    bool last_chance = rounds_left == FEWEST_ROUNDS;
    if (rounds >= FEWEST_ROUNDS && safe && saves && (precise || rounds_left == 0)) {
        if (1 - exp(energy.mean) > search->passed.saving.value)
            search->passed = choice_of(limit_w, time, energy);
        if (most_promising_w(search) == limit_w)
            settle(search);
        else
            begin_check(search);
    } else if (rounds_left == 0) {
        settle(search);
    } else if (rounds_left >= FEWEST_ROUNDS && !safe && (last_chance || (rounds > 1 && unlikely))) {
        search->rejections++;
        if (most_promising_w(search) != limit_w)
            begin_check(search);
    }
}

/* ---- The sweep ---- */

/* A slow span under a limit that the board does not reach says nothing about lower ones. */
static bool lower_is_worse(const struct limit_search *search, double limit_w)
{
    struct cost_change time = compare(search, limit_w, TIME, 0);
    double energy = compare(search, limit_w, ENERGY, 0).mean, least = 0;
    for (size_t i = 0; i < search->count; i++)
        if (search->spans[i].limit_w > limit_w)
            least = fmin(least, compare(search, search->spans[i].limit_w, ENERGY, 0).mean);
    bool capped = energy - time.mean < -CAPPED_DROP;
    bool too_slow = time.mean - time.error > search->allowed;
    return capped && (too_slow || (time.mean > CHANGE && energy > least));
}

static void sweep(struct limit_search *search)
{
    bool was_baseline = search->next_w == search->highest_w;
    double strides = ceil((search->candidate_w - search->lowest_w) / search->stride_w) - 1;
    search->swept |= strides < 0 || (!was_baseline && lower_is_worse(search, search->candidate_w));
    if (was_baseline && search->swept)
        begin_check(search);
    else if (search->swept || search->count % (SWEPT_PER_BASELINE + 1) == 0)
        search->next_w = search->highest_w;
    else
        search->next_w = search->candidate_w = search->lowest_w + strides * search->stride_w;
}

/* ---- Spans ---- */

/* Each search makes the next wait twice as long, so steps that keep changing cost little. */
static void watch(struct limit_search *search, const struct tried_span *span)
{
    bool changed = false;
    for (int cost = 0; cost < COSTS; cost++)
        changed |= fabs(span->costs[cost] - search->usual[cost]) >
                   CHANGE + 2 * sqrt(span->variances[cost]);
    bool undecided = search->choice.limit_w == search->highest_w && search->rejections > 0 &&
                     search->span_s * LONGER <= LONGEST_SPAN_S;
    search->changed_spans = changed || undecided ? search->changed_spans + 1 : 0;
    if (search->changed_spans < ldexp(FEWEST_CHANGED_SPANS, (int)search->choice.searches - 1))
        return;
    if (undecided)
        search->span_s *= LONGER;
    begin(search);
}

/* An evaluation or a checkpoint makes one step far longer than the others. */
static bool has_pause(const struct limit_search *search, const struct limit_span *span)
{
    return span->scatter / sqrt(span->steps) > PAUSE_ERROR &&
           span->scatter > 3 * sqrt(search->step_variances.mean);
}

void limit_search_tell(struct limit_search *search, const struct limit_span *span)
{
    if (span->limit_w != search->next_w || !(span->energy_j > 0 && span->error_j >= 0))
        return;
    if (has_pause(search, span) && search->repeats++ < MOST_REPEATS)
        return;
    search->repeats = 0;
    double time_variance = span->scatter * span->scatter / span->steps;
    double power_error =
        span->error_j / span->energy_j / student_critical(CONFIDENCE, NORMAL_FREEDOM);
    struct tried_span tried = {span->limit_w,
                               {log(span->time_s / span->work), log(span->energy_j / span->work)},
                               {time_variance, time_variance + power_error * power_error}};
    if (search->stage == WATCHING) {
        watch(search, &tried);
        return;
    }
    moments_add(&search->step_variances, span->scatter * span->scatter);
    search->step_s = span->time_s / span->steps;
    search->spans[search->count++] = tried;
    if (search->stage == SWEEPING)
        sweep(search);
    else
        check(search);
}

struct limit_order limit_search_order(const struct limit_search *search)
{
    double steps = search->step_variances.mean / (SPAN_ERROR * SPAN_ERROR);
    steps = fmax(FEWEST_STEPS, fmin(steps, LONGEST_SPAN_S / search->step_s));
    return (struct limit_order){search->next_w, steps,
                                search->stage == WATCHING ? WATCH_SPAN_S : search->span_s};
}

struct limit_choice limit_search_choice(const struct limit_search *search)
{
    return search->choice;
}
