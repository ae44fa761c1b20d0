/*
 * Decides when to read the energy counter beside a curve of power readings, and whether to believe
 * it. correction.c then moves the curve.
 *
 * Each value (a count) is dated by the counter's regular updates (its beat), and waits until the
 * curve has reached that time. It is then compared with the curve since the count before (the
 * anchor). Counts that can be compared form a chain, which a reset or a gap breaks. A counter that
 * falls far below the readings is losing energy, and is not followed.
 */
#include "analysis/level.h"

#include "analysis/correction.h"
#include "analysis/counter.h"
#include "analysis/shape.h"
#include "analysis/stillness.h"

#include <stdio.h>
#include <string.h>

#define HELD_UP_NS (5 * COUNTER_PERIOD_NS)
#define LAZY_NS (20 * NS_PER_S)
#define LOSSY_NS (30 * NS_PER_S)
#define CLOSE_NS (5 * NS_PER_S)
/* The curve waits no longer than this for a count. */
#define LONGEST_WAIT_NS (2 * NS_PER_S)
/* Outside these lengths of run, finding the last update costs more than it is worth. */
#define BRIEF_RUN_NS (200 * NS_PER_MS)
#define LONG_RUN_NS (12 * NS_PER_S)
/* The least disagreement that makes every update worth its cost. */
#define WORTH_FOLLOWING 0.012
/* A beat of the readings can cancel between checks, so one that is suspected is looked into. */
#define PROBE_NS (700 * NS_PER_MS)
#define PROBE_EVERY_NS (8 * NS_PER_S)

/* Counts to spend on finding the beat before a check does without. */
enum { MOST_SOUGHT = 6 };

void level_init(struct level *level, const struct channel *channel)
{
    *level = (struct level){updates_new(max_ns(channel->period_ns, COUNTER_PERIOD_NS), 0, true),
                            .lossy = channel->counter_lossy};
    /* Where power is updated faster, the counter may keep either period. */
    level->updates.period_known = channel->period_ns >= COUNTER_PERIOD_NS;
}

static int64_t period_ns(const struct level *level)
{
    return level->quick_ns ? level->quick_ns : llround(level->updates.period_ns);
}

static bool is_close(const struct analysis *analysis)
{
    return is_watched(analysis) && analysis->now_ns < analysis->level.close_until_ns;
}

/* Gives up on the power readings until they move again. */
static void freeze_readings(struct analysis *analysis)
{
    struct stillness *stillness = &analysis->stillness;
    analysis_warn(analysis, "frozen",
                  "has readings that stopped changing, so some energy is missing",
                  "If it does not recover, the device may need a reset.");
    if (stillness->since_ns < analysis->status.settled_ns && !stillness->frozen) {
        stillness->stale_from_ns = stillness->since_ns;
        stillness->stale_until_ns = analysis->status.settled_ns;
    }
    shape_discard(analysis, stillness->since_ns);
    stillness->frozen = true;
    stillness->changes = 0;
}

/* ---- The chain of counts ---- */

static void break_chain(struct analysis *analysis)
{
    struct level *level = &analysis->level;
    if (level->hole_ns) {
        shape_discard(analysis, level->hole_ns);
        analysis_warn(analysis, "gap", "could not be read for a while, so some energy is missing",
                      "");
    }
    level->anchored = false;
    level->hole_ns = analysis->stillness.asked_ns = 0;
    level->pending_count = 0;
}

static void tell_disagreement(struct analysis *analysis)
{
    const struct counter_comparison *comparison = &analysis->status.comparison;
    bool followed = level_is_lossless(analysis);
    char what[160];
    snprintf(what, sizeof what,
             "the energy counter (%.0f J) disagrees with the power readings (%.0f J)%s",
             comparison->counter_j, comparison->readings_j,
             followed ? "; the counter is used, and the bound covers both" : ", which are used");
    analysis_warn(analysis, "disagreement", what,
                  "`joules doctor --probe` tests this board's sensors.");
}

static void compare(struct analysis *analysis, const struct count_interval *interval)
{
    const struct level *level = &analysis->level;
    struct counter_comparison *comparison = &analysis->status.comparison;
    comparison->made = true;
    comparison->counter_j += interval->counter_j;
    comparison->readings_j += interval->readings_j;
    /* A load in step with the sensor makes the two drift apart and back. */
    bool early = analysis->now_ns - analysis->opened_ns < LAZY_NS && !is_stopping(analysis);
    double noise_j = sqrt(level->always.variance_j2 + interval->variance_j2 +
                          level->first_timing_j2 + interval->timing_j2);
    /* A moving average has yet to show the latest changes. */
    if (analysis->source == SOURCE_AVERAGE)
        noise_j +=
            shape_swing_w(analysis, analysis->shape.power_w) * analysis->shape.response.width_s / 8;
    if (comparison->disagrees || (early && !level->lossy) ||
        fabs(comparison->counter_j - comparison->readings_j) <=
            GAIN_TOLERANCE * comparison->readings_j + 4 * noise_j)
        return;
    comparison->disagrees = true;
    tell_disagreement(analysis);
}

/* Even a load in step with the sensor cannot make the readings higher than this allows. */
static bool is_impossibly_low(const struct analysis *analysis,
                              const struct count_interval *interval, double noise_j)
{
    double floor_j = shape_floor_w(analysis) * interval->length_s;
    double weight = response_most_weight(&analysis->shape.response);
    double least_j = floor_j + (interval->readings_j - floor_j) / weight;
    return interval->counter_j < 0.75 * least_j - 4 * noise_j;
}

static bool is_drifting(const struct analysis *analysis)
{
    return analysis->shape.variation.drift_w > GAIN_TOLERANCE * analysis->shape.power_w;
}

/* `earlier_j2` is the variance that the counts' times add, besides the last one's. */
static bool is_worth_following(const struct analysis *analysis,
                               const struct count_interval *interval, double earlier_j2)
{
    const struct level *level = &analysis->level;
    const struct count_totals *lately = &level->lately;
    double gain = level->recently.difference_j / level->recently.readings_j;
    gain = fmax(-GAIN_TOLERANCE, fmin(gain, GAIN_TOLERANCE));
    double excess_j = fabs(lately->difference_j - gain * lately->readings_j);
    double allowed_j =
        WORTH_FOLLOWING * lately->readings_j + 2.5 * sqrt(earlier_j2 + interval->timing_j2);
    double unseen_j = fmin(2 * sqrt(lately->variance_j2), 3 * GAIN_TOLERANCE * lately->readings_j);
    /* Coarse readings that agree by chance still leave short spans uncertain. */
    if (interval->mark.detail.blur_s > seconds(COUNTER_PERIOD_NS / 2))
        return fmax(excess_j, unseen_j) > allowed_j;
    return excess_j > allowed_j + (is_drifting(analysis) ? 0 : unseen_j / 2);
}

/* After a reset, no count can confirm the readings since the count before. */
static void take_reset(struct analysis *analysis, const struct count_interval *interval)
{
    const struct response *response = &analysis->shape.response;
    if (readings_are_still(analysis) && analysis->stillness.noisy)
        freeze_readings(analysis);
    analysis_warn(analysis, "reset", "had its energy counter reset; its power readings went on",
                  "");
    double swing_w = shape_swing_w(analysis, interval->readings_j / interval->length_s);
    if (!analysis->level.lossy && response->period_s > 0)
        analysis->level.disputed_j += swing_w * interval->length_s *
                                      response_unseen_s(response, response->period_s) /
                                      response->period_s;
}

static void apply(struct analysis *analysis, const struct count *count)
{
    struct level *level = &analysis->level;
    struct count_interval interval = level_interval(analysis, count);
    bool fills = level->hole_ns && count->made.time_ns >= level->hole_end_ns;
    if (isnan(interval.counter_j)) {
        if (level->anchored &&
            isnan(count_advance_j(analysis, &level->anchor, count->ticks, count->read_ns)))
            take_reset(analysis, &interval);
        size_t pending = level->pending_count;
        break_chain(analysis);
        level->pending_count = pending;
        level_correct(analysis, &interval, false);
        return;
    }
    bool still = readings_are_still(analysis) && !fills;
    double noise_j = sqrt(level->timing_j2 + interval.timing_j2 + interval.zero_j2 +
                          (still ? 0 : interval.variance_j2));
    double difference_j = interval.counter_j - interval.readings_j;
    bool differs = fabs(difference_j) > GAIN_TOLERANCE * interval.readings_j + 3 * noise_j;
    level->surprised |= fabs(difference_j) > 1.8 * noise_j;
    /* Unless the board is known to lose energy, whatever made it do so may have stopped. */
    if (level->lossy && !differs && !analysis->channel->counter_lossy)
        level->lossy = false;
    /* One short interval may only have been misdated. */
    bool low = !still && !fills && is_impossibly_low(analysis, &interval, noise_j);
    level->lossy |= low && (level->was_low || interval.length_s > 5 * seconds(COUNTER_PERIOD_NS));
    level->was_low = low;
    bool unlike = analysis->stillness.noisy || fabs(difference_j) > interval.readings_j / 4;
    if (still && differs && unlike && !level->lossy)
        analysis_warn(analysis, "frozen",
                      "has power readings that stopped changing; its energy counter is used",
                      "If it does not recover, the device may need a reset.");
    else if (still && differs && level->lossy && difference_j > interval.readings_j / 4)
        freeze_readings(analysis);
    else if (!fills)
        compare(analysis, &interval);
    if (fills && level->lossy)
        break_chain(analysis);
    else if (fills)
        level->hole_ns = 0;
    /* Reads only ever lose energy. */
    if (level->lossy && differs && difference_j > 0)
        level->disputed_j += difference_j;
    double zero_j2 = level->timing_j2 + interval.zero_j2;
    level_correct(analysis, &interval, !level->lossy && !low);
    if (level->lossy || !is_worth_following(analysis, &interval, zero_j2))
        return;
    /* One difference may be an accident, such as entries missing at a change of load. */
    bool again = analysis->now_ns < level->close_until_ns + CLOSE_NS / 2;
    level->close_until_ns =
        max_ns(level->close_until_ns, analysis->now_ns + (again ? CLOSE_NS : PROBE_NS));
    if (!again) {
        level->lately = (struct count_totals){0};
        updates_doubt(&level->updates);
    }
}

/* ---- Reads ---- */

static bool has_beat(const struct level *level)
{
    return level->quick_ns == 0;
}

static bool is_sharp(const struct level *level, const struct count *count)
{
    return count->made.deviation_ns < period_ns(level) / 8 || !has_beat(level);
}

/* Whether counts must be dated by finding the counter's updates, at several calls each. */
static bool needs_beat(const struct analysis *analysis)
{
    const struct level *level = &analysis->level;
    int64_t length_ns =
        min_ns(analysis->now_ns, analysis->stop_ns) - min_ns(analysis->start_ns, analysis->now_ns);
    if (level->lossy || !has_beat(level))
        return false;
    /* Readings that see little of the time leave the total to the counter. */
    bool sparse = analysis->source == SOURCE_INSTANT &&
                  analysis->shape.response.width_s < analysis->shape.response.period_s / 2;
    /* An undated count is too vague to confirm so short a job. */
    bool short_job =
        length_ns < LONG_RUN_NS / 8 && !shape_is_idle(analysis, analysis->shape.highest_w);
    if (is_stopping(analysis))
        return length_ns > BRIEF_RUN_NS &&
               (is_watched(analysis) ||
                (length_ns < LONG_RUN_NS && (sparse || level->surprised || short_job)));
    return is_watched(analysis) ||
           (sparse && !level->updates.locked && length_ns < 5 * COUNTER_PERIOD_NS);
}

/*
 * Checks come about once a second, at uneven times, so that no slow cycle of the load can hide
 * between them.
 */
static int64_t next_check_ns(const struct analysis *analysis, int64_t after_ns)
{
    const struct level *level = &analysis->level;
    int64_t start_ns = min_ns(analysis->start_ns, after_ns);
    int64_t second = (after_ns + NS_PER_S * 3 / 5 - start_ns) / NS_PER_S;
    second += start_ns + second * NS_PER_S < after_ns + COUNTER_PERIOD_NS;
    int64_t due_ns =
        start_ns + second * NS_PER_S + nanoseconds(0.3 * fmod((double)second * 0.618034, 1));
    /* While the period is known only roughly, the beat would be lost by then. */
    struct moment next;
    while (has_beat(level) && level->updates.locked && due_ns - after_ns > 4 * COUNTER_PERIOD_NS &&
           (!updates_next(&level->updates, due_ns, &next) ||
            next.deviation_ns > period_ns(level) / 10))
        due_ns -= COUNTER_PERIOD_NS;
    return due_ns;
}

static struct moment date(struct analysis *analysis, const struct reading *reading)
{
    struct level *level = &analysis->level;
    if (!has_beat(level))
        return (struct moment){reading_middle_ns(reading) - level->quick_ns / 2,
                               llround((double)(level->quick_ns + reading->took_ns) / sqrt(12))};
    struct moment made = updates_place(&level->updates, reading);
    if (period_ns(level) < COUNTER_PERIOD_NS / 2 &&
        analysis->channel->period_ns < COUNTER_PERIOD_NS / 2)
        level->quick_ns = analysis->channel->period_ns;
    return made;
}

static void take_same(struct analysis *analysis, const struct reading *reading)
{
    struct level *level = &analysis->level;
    level->latest.read_ns = reading->time_ns;
    if (reading->time_ns - level->changed_ns < 3 * level->updates.expected_period_ns)
        return;
    /* The counter has stopped. Whether the readings have too decides who is believed. */
    if (readings_have_paused(analysis))
        freeze_readings(analysis);
    else if (!analysis->stillness.frozen && analysis->stillness.noisy)
        analysis_warn(analysis, "frozen", "had its energy counter stop; its power readings went on",
                      "");
    break_chain(analysis);
    source_rest(analysis, SOURCE_COUNTER, analysis->now_ns + LAZY_NS / 4);
    level->latest = (struct count){0};
}

void level_take(struct analysis *analysis, const struct reading *reading)
{
    struct level *level = &analysis->level;
    /* A call that was stopped, as by Ctrl-Z, has no date. One that is always so slow must do. */
    level->was_held_up = reading->took_ns > HELD_UP_NS && !level->was_held_up;
    if (level->was_held_up)
        return;
    bool first = level->latest.read_ns == 0;
    if (!first && reading->value == level->latest.ticks) {
        take_same(analysis, reading);
        return;
    }
    struct count count = {reading->value, date(analysis, reading), reading->time_ns};
    /* A value that was just replaced was made a period before its successor. */
    struct count *before = level->pending_count ? &level->pending[level->pending_count - 1] : NULL;
    int64_t made_ns = count.made.time_ns - period_ns(level);
    if (before && count.made.deviation_ns < before->made.deviation_ns / 2 &&
        reading->time_ns - reading->previous_ns < period_ns(level) / 2 && has_beat(level) &&
        level->updates.period_known && made_ns < before->read_ns + before->made.deviation_ns)
        before->made = (struct moment){made_ns, count.made.deviation_ns + period_ns(level) / 100};
    level->pending_count -= level->pending_count == PENDING_COUNTS;
    level->pending[level->pending_count++] = level->latest = count;
    level->changed_ns = reading_end_ns(reading);
    bool dated = !has_beat(level) ||
                 (count.made.deviation_ns < period_ns(level) / 16 && level->updates.period_known);
    level->sought = dated || !needs_beat(analysis) ? 0 : (level->sought + 1) % MOST_SOUGHT;
    if (count.made.time_ns >= level->due_ns - period_ns(level) / 4 &&
        (dated || (level->sought == 0 && needs_beat(analysis))))
        level->due_ns = next_check_ns(analysis, count.made.time_ns);
    stillness_hear_counter(analysis, reading->time_ns);
}

/* The next count wanted is the first made after this; or, if it need not be dated, read after. */
static int64_t wanted_after_ns(const struct analysis *analysis)
{
    const struct level *level = &analysis->level;
    const struct count *latest = &level->latest;
    if (level->hole_ns && latest->made.time_ns < level->hole_end_ns)
        return level->hole_end_ns;
    if (is_stopping(analysis)) {
        bool brief = !needs_beat(analysis);
        bool over = brief
                        ? latest->read_ns + READING_TICK_NS >= analysis->stop_ns
                        : (latest->made.time_ns >= analysis->stop_ns && is_sharp(level, latest)) ||
                              latest->read_ns > analysis->stop_ns + 2 * period_ns(level);
        return over ? NEVER : analysis->stop_ns;
    }
    if (level->lossy)
        return latest->read_ns + (analysis->channel->counter_lossy ? LOSSY_NS : CLOSE_NS);
    if (!needs_beat(analysis) && !is_watched(analysis))
        return latest->read_ns + LAZY_NS;
    if (!is_watched(analysis))
        return latest->read_ns;
    if (is_close(analysis))
        return latest->made.time_ns + (has_beat(level) ? period_ns(level) / 2 : COUNTER_PERIOD_NS);
    return max_ns(level->due_ns, latest->made.time_ns + period_ns(level) / 2);
}

struct request level_plan(const struct analysis *analysis)
{
    const struct level *level = &analysis->level;
    const struct count *latest = &level->latest;
    if (analysis->source == SOURCE_COUNTER || analysis->channel->counter_on_trial)
        return (struct request){NEVER};
    if (latest->read_ns == 0)
        return (struct request){is_stopping(analysis) && !has_counter(analysis) ? NEVER : 0};
    int64_t overdue_ns = level->changed_ns + 3 * level->updates.expected_period_ns;
    if (stillness_needs_count(analysis))
        return (struct request){
            analysis->stillness.asked_ns || latest->read_ns > level->changed_ns ? overdue_ns : 0};
    int64_t after_ns = wanted_after_ns(analysis);
    if (after_ns == NEVER || !needs_beat(analysis))
        return (struct request){after_ns, level->hole_ns ? period_ns(level) / 2 : 0};
    /* A count that could not be dated shows that the prediction is of no use. */
    struct request request =
        !is_sharp(level, latest) && level->sought > 0
            ? (struct request){min_ns(after_ns, level->due_ns), updates_search_ns(&level->updates)}
            : updates_request(&level->updates, after_ns, true);
    request.report_ns = overdue_ns;
    return request;
}

/* ---- Settling ---- */

int64_t level_awaits_ns(const struct analysis *analysis)
{
    const struct level *level = &analysis->level;
    bool awaited = level->pending_count > 0 && is_watched(analysis) && !is_close(analysis) &&
                   level->latest.made.time_ns < level->due_ns - NS_PER_S / 4;
    return awaited ? level->latest.made.time_ns : NEVER;
}

bool level_is_done(const struct analysis *analysis)
{
    return !has_counter(analysis) ||
           (level_plan(analysis).from_ns == NEVER && analysis->level.pending_count == 0) ||
           analysis->now_ns > analysis->stop_ns + NS_PER_S;
}

static void apply_pending(struct analysis *analysis, int64_t until_ns, bool may_wait)
{
    struct level *level = &analysis->level;
    while (level->pending_count > 0 && level->pending[0].made.time_ns <= until_ns) {
        struct count count = level->pending[0];
        /* The next count may yet give this one a better date. */
        if (may_wait && level->pending_count == 1 && !is_sharp(level, &count) &&
            needs_beat(analysis) && analysis->now_ns - count.read_ns < 2 * period_ns(level))
            return;
        memmove(level->pending, level->pending + 1, --level->pending_count * sizeof count);
        bool in_hole = level->hole_ns && count.made.time_ns > level->hole_ns &&
                       count.made.time_ns < level->hole_end_ns;
        if (!in_hole && (!level->anchored || count.made.time_ns > level->anchor.made.time_ns))
            apply(analysis, &count);
    }
}

void level_advance(struct analysis *analysis)
{
    struct level *level = &analysis->level;
    struct shape *shape = &analysis->shape;
    if (readings_are_frozen(analysis))
        freeze_readings(analysis);
    if (!has_counter(analysis))
        break_chain(analysis);
    if (is_drifting(analysis) && is_watched(analysis) &&
        analysis->now_ns - level->probed_ns > PROBE_EVERY_NS) {
        level->probed_ns = analysis->now_ns;
        level->close_until_ns = max_ns(level->close_until_ns, analysis->now_ns + PROBE_NS);
    }

    int64_t end_ns = shape_end_ns(shape), until_ns = end_ns,
            still_ns = analysis->stillness.since_ns;
    bool asking = stillness_needs_count(analysis) && has_counter(analysis);
    bool wary = readings_may_be_frozen(analysis) &&
                (has_counter(analysis) || !shape_is_idle(analysis, shape->power_w));
    apply_pending(analysis, wary || asking ? still_ns : end_ns, true);
    bool hurried = analysis->pace & PACE_HURRY && !is_close(analysis) && !is_stopping(analysis);
    if (wary && (!hurried || asking))
        until_ns = still_ns;
    bool awaited =
        is_stopping(analysis) ? !level_is_done(analysis) : is_watched(analysis) && !hurried;
    if (awaited && level_is_lossless(analysis))
        until_ns = level->anchored ? min_ns(until_ns, level->anchor.made.time_ns) : 0;
    until_ns = max_ns(until_ns, end_ns - LONGEST_WAIT_NS);
    level_settle(analysis, level->hole_ns ? min_ns(until_ns, level->hole_ns) : until_ns);
}

void level_flush(struct analysis *analysis)
{
    struct level *level = &analysis->level;
    apply_pending(analysis, shape_end_ns(&analysis->shape), false);
    bool anchored = level->anchored && !level->hole_ns && is_stopping(analysis);
    break_chain(analysis);
    level->anchored = anchored;
    level->latest = (struct count){0};
    level_settle(analysis, shape_end_ns(&analysis->shape));
}
