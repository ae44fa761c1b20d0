#include "analysis/updates.h"

#include <math.h>
#include <stdlib.h>

/* A recorded A100 fits a beat to 1 ms over 10 s, and to 4 or 5 ms over 200 s. */
#define JITTER_NS 1e6
#define WANDER_NS2_PER_NS 250.0
/* Boards of one family have periods from 99 to 102 ms. */
#define PERIOD_DEVIATION 0.01
/* A bracket that the prediction gave less chance than this shows that the beat was lost. */
#define LEAST_CHANCE 0.001

enum { MOST_MISSES = 3 };

struct updates updates_new(int64_t period_ns, int64_t slow_period_ns, bool aimed)
{
    return (struct updates){period_ns, slow_period_ns, aimed, (double)period_ns,
                            .period_ns2 = pow(PERIOD_DEVIATION * (double)period_ns, 2)};
}

static struct updates advanced(struct updates updates, double cycles)
{
    updates.beat_ns += llround(cycles * updates.period_ns);
    updates.beat_ns2 += cycles * (2 * updates.covariance_ns2 + cycles * updates.period_ns2) +
                        cycles * updates.period_ns * WANDER_NS2_PER_NS;
    updates.covariance_ns2 += cycles * updates.period_ns2;
    return updates;
}

static double update_deviation_ns(const struct updates *updates)
{
    return sqrt(updates->beat_ns2 + JITTER_NS * JITTER_NS);
}

/* Three deviations must stay within half a period, or one update could pass for the next. */
static bool is_sharp(const struct updates *updates)
{
    return update_deviation_ns(updates) < updates->period_ns / 6;
}

bool updates_next(const struct updates *updates, int64_t after_ns, struct moment *next)
{
    double cycles = floor((double)(after_ns - updates->beat_ns) / updates->period_ns) + 1;
    struct updates then = advanced(*updates, fmax(1, cycles));
    *next = (struct moment){then.beat_ns, llround(update_deviation_ns(&then))};
    return updates->locked && is_sharp(&then);
}

struct request updates_request(const struct updates *updates, int64_t after_ns, bool costly)
{
    struct moment next;
    if (!updates->period_known || !updates_next(updates, after_ns, &next))
        return (struct request){after_ns, updates_search_ns(updates), NEVER};
    int64_t deviation_ns = next.deviation_ns, fine_ns = updates->expected_period_ns / 20;
    if (costly && deviation_ns < updates->expected_period_ns / 17)
        return (struct request){next.time_ns + updates->expected_period_ns * 2 / 5, fine_ns, NEVER};
    return (struct request){next.time_ns - deviation_ns * 3 - fine_ns / 2,
                            max_ns(deviation_ns, fine_ns), NEVER};
}

void updates_doubt(struct updates *updates)
{
    updates->beat_ns2 = fmax(updates->beat_ns2, pow(updates->period_ns / 10, 2));
}

/* A normal distribution cut down to a bracket, in deviations from its mean. */
struct truncated {
    double chance, mean, variance;
};

static struct truncated truncate_to(const struct updates *then, int64_t low_ns, int64_t high_ns)
{
    double low = (double)(low_ns - then->beat_ns) / update_deviation_ns(then);
    double high = (double)(high_ns - then->beat_ns) / update_deviation_ns(then);
    double chance = (erf(high * M_SQRT1_2) - erf(low * M_SQRT1_2)) / 2;
    double at_low = exp(-low * low / 2) / sqrt(2 * M_PI) / chance;
    double at_high = exp(-high * high / 2) / sqrt(2 * M_PI) / chance;
    double mean = at_low - at_high;
    return (struct truncated){chance, mean,
                              fmax(0, 1 + low * at_low - high * at_high - mean * mean)};
}

static struct moment correct(struct updates *updates, struct truncated update)
{
    double deviation_ns = update_deviation_ns(updates), shrink = 1 - update.variance;
    struct moment moment = {updates->beat_ns + llround(update.mean * deviation_ns),
                            llround(sqrt(update.variance) * deviation_ns)};
    double beat_gain_ns = updates->beat_ns2 / deviation_ns;
    double period_gain_ns = updates->covariance_ns2 / deviation_ns;
    updates->beat_ns += llround(beat_gain_ns * update.mean);
    updates->period_ns += period_gain_ns * update.mean;
    updates->beat_ns2 -= shrink * beat_gain_ns * beat_gain_ns;
    updates->covariance_ns2 -= shrink * beat_gain_ns * period_gain_ns;
    updates->period_ns2 -= shrink * period_gain_ns * period_gain_ns;
    return moment;
}

static bool is_near(int64_t gap_ns, double period_ns, int64_t slack_ns)
{
    return fabs((double)gap_ns - period_ns) <= 0.03 * period_ns + (double)slack_ns;
}

/* A gap longer than the period may only be updates that repeated the value. */
static void survey(struct updates *updates, struct moment change)
{
    int64_t gap_ns = change.time_ns - updates->change.time_ns, last_gap_ns = updates->gap_ns;
    int64_t slack_ns = 2 * (change.deviation_ns + updates->change.deviation_ns);
    updates->gap_ns = gap_ns;
    if (updates->change.time_ns == 0 || updates->period_known ||
        !is_near(gap_ns, (double)last_gap_ns, slack_ns))
        return;
    gap_ns = (gap_ns + last_gap_ns) / 2;
    if (gap_ns < updates_search_ns(updates))
        return;
    if (is_near(gap_ns, updates->period_ns, slack_ns / 3)) {
        updates->period_known = true;
    } else if (gap_ns < updates->expected_period_ns * 3 / 2 ||
               is_near(gap_ns, (double)updates->slow_period_ns, slack_ns)) {
        updates->period_ns = (double)gap_ns;
        updates->period_ns2 = pow((double)slack_ns / 4, 2);
        updates->period_known = true;
        updates->locked = false;
    }
}

static void forget(struct updates *updates)
{
    int64_t gap_ns = updates->gap_ns;
    *updates = updates_new(updates->expected_period_ns, updates->slow_period_ns, updates->aimed);
    updates->gap_ns = gap_ns;
}

/*
 * Returns false, and leaves the filter as it was, unless the bracket holds exactly one predicted
 * update.
 */
static bool follow(struct updates *updates, int64_t low_ns, int64_t high_ns, struct moment *moment)
{
    double cycles = fmax(1, round((double)(high_ns - updates->beat_ns) / updates->period_ns) - 1);
    struct updates earlier = advanced(*updates, cycles), later = advanced(*updates, cycles + 1);
    struct truncated first = truncate_to(&earlier, low_ns, high_ns);
    struct truncated second = truncate_to(&later, low_ns, high_ns);
    bool is_later = second.chance > first.chance;
    double best = fmax(first.chance, second.chance);
    if (!is_sharp(is_later ? &later : &earlier)) {
        updates->locked = false;
    } else if (best < LEAST_CHANCE) {
        forget(updates);
    } else if (fmin(first.chance, second.chance) < 2 * LEAST_CHANCE * best) {
        *updates = is_later ? later : earlier;
        /* After many updates, a wide bracket could only teach the filter to miscount them. */
        bool telling =
            (double)(high_ns - low_ns) < updates->period_ns / 2 || cycles + is_later == 1;
        *moment = telling ? correct(updates, is_later ? second : first)
                          : (struct moment){min_ns(updates->beat_ns, high_ns),
                                            llround(update_deviation_ns(updates))};
        return true;
    }
    return false;
}

struct moment updates_place(struct updates *updates, const struct reading *reading)
{
    int64_t high_ns = reading_end_ns(reading);
    int64_t low_ns = max_ns(reading->previous_ns, reading->time_ns - llround(updates->period_ns));
    struct moment moment = {(low_ns + high_ns) / 2, llround((double)(high_ns - low_ns) / sqrt(12))};
    bool narrow = (double)(high_ns - low_ns) < updates->period_ns / 2;
    updates->misses = narrow || updates->aimed ? 0 : updates->misses + 1;
    if (narrow)
        survey(updates, moment);
    else if (updates->misses == MOST_MISSES)
        forget(updates);
    struct moment bracket = moment;
    /* A slow call's answer may date from either end of it, and so from either of two updates. */
    bool slow = (double)reading->took_ns > updates->period_ns / 2;
    if (!(updates->locked && !slow && follow(updates, low_ns, high_ns, &moment)) && narrow) {
        updates->locked = true;
        updates->beat_ns = moment.time_ns;
        updates->beat_ns2 = pow((double)moment.deviation_ns, 2);
        updates->covariance_ns2 = 0;
    }
    updates->change = narrow ? bracket : (struct moment){0};
    return moment;
}
