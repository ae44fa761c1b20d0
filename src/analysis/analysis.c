/*
 * Chooses among a device's sources, and hands each reading to the part that it concerns.
 *
 * The sources rank in the order of `enum source`. The best one that answers is in use, and better
 * ones are tried beside it. A source that keeps failing is left alone for a while. With none left
 * the device is down, and its curve has a gap until one answers again.
 */
#include "analysis/analysis.h"

#include "analysis/buffer.h"
#include "analysis/buffer_check.h"
#include "analysis/counter.h"
#include "analysis/level.h"
#include "analysis/power.h"
#include "analysis/shape.h"

#include <stdlib.h>

#define FAILING_NS NS_PER_S
#define DOWN_RETRY_NS NS_PER_S
#define REST_NS (10 * NS_PER_S)
#define LONGEST_BACKOFF_NS (50 * NS_PER_MS)

enum { FIRST_TRIES = 3 };

struct analysis *analysis_new(const struct analysis_setup *setup)
{
    struct analysis *analysis = calloc(1, sizeof *analysis);
    if (!analysis || !shape_init(&analysis->shape, setup->origin_ns, setup->history_ns)) {
        free(analysis);
        return NULL;
    }
    analysis->setup = *setup;
    analysis->channel = setup->channel;
    analysis->source = analysis->status.source = SOURCE_AUTO;
    analysis->status.settled_ns = setup->origin_ns;
    analysis->start_ns = analysis->stop_ns = NEVER;
    if (setup->channel->kind != JOULES_KIND_GPU)
        analysis->setup.source = SOURCE_AUTO;
    level_init(&analysis->level, setup->channel);
    return analysis;
}

void analysis_free(struct analysis *analysis)
{
    if (analysis)
        shape_free(&analysis->shape);
    free(analysis);
}

const struct analysis_status *analysis_status(const struct analysis *analysis)
{
    return &analysis->status;
}

const struct histogram *analysis_histogram(const struct analysis *analysis)
{
    return &analysis->histogram;
}

const struct curve *analysis_curve(const struct analysis *analysis)
{
    return &analysis->shape.curve;
}

void analysis_pin(struct analysis *analysis, int64_t from_ns)
{
    analysis->shape.curve.pinned_ns = from_ns;
}

bool analysis_copy_history(const struct analysis *analysis, struct time_range range,
                           const struct cover *blind, struct history_copy *history)
{
    const struct shape *shape = &analysis->shape;
    struct history_copy whole = {shape->curve, shape->cells, shape->cell_count};
    return history_copy_take(history, &whole, range, blind);
}

bool analysis_is_part_time(const struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    const struct response *response = &analysis->shape.response;
    enum source source = analysis->status.source;
    bool glimpses = channel->window_ns < channel->period_ns ||
                    (source == SOURCE_INSTANT && response->width_s < response->period_s / 2);
    return glimpses && source <= SOURCE_INSTANT && !channel->sample_ns &&
           !level_is_lossless(analysis);
}

static bool is_allowed(const struct analysis *analysis, enum source source)
{
    if (source == SOURCE_BUFFER && analysis->channel->counter_on_trial)
        return false;
    return analysis->setup.source == SOURCE_AUTO || analysis->setup.source == source;
}

static bool is_better(const struct analysis *analysis, enum source source)
{
    /* A counter on trial is the best, but only beside the power readings that it is tried on. */
    if (analysis->channel->counter_on_trial && source == SOURCE_COUNTER)
        return analysis->source != SOURCE_AUTO || analysis->setup.source == SOURCE_COUNTER;
    if (analysis->channel->counter_on_trial && analysis->source == SOURCE_COUNTER)
        return false;
    return source < analysis->source;
}

static void rest(struct analysis *analysis, enum source source, int64_t until_ns)
{
    if (source == SOURCE_COUNTER && analysis->source == source &&
        analysis->channel->counter_on_trial)
        unproven_end(analysis);
    if (source == SOURCE_BUFFER)
        buffer_reset(&analysis->buffer);
    source_rest(analysis, source, until_ns);
}

static void use(struct analysis *analysis, enum source source)
{
    /* Windows in the time that it was down have been settled as missing. */
    if (analysis->status.state == ANALYSIS_DOWN)
        shape_gap(analysis, analysis->now_ns - NS_PER_MS);
    analysis->status.state = ANALYSIS_LIVE;
    analysis->status.source = analysis->source = source;
}

static void go_down(struct analysis *analysis, int64_t retry_ns)
{
    for (enum source source = 0; source < SOURCE_AUTO; source++)
        if (analysis->health[source].retry_ns != NEVER)
            rest(analysis, source, retry_ns);
    level_flush(analysis);
    shape_gap(analysis, analysis->now_ns);
    analysis->status.state = ANALYSIS_DOWN;
}

static int64_t rest_ns(const struct analysis *analysis)
{
    return analysis->status.state == ANALYSIS_DOWN ? DOWN_RETRY_NS : REST_NS;
}

static void take_failure(struct analysis *analysis, enum source source)
{
    struct health *health = &analysis->health[source];
    int64_t now_ns = analysis->now_ns;
    /* A log's polls cannot be tried again. */
    if (analysis->channel->logged_ns) {
        analysis_warn(analysis, "gap", "has time without readings, so some energy is missing", "");
        go_down(analysis, now_ns);
        return;
    }
    if (health->failing_ns == 0)
        health->failing_ns = now_ns;
    health->failures += health->failures < INT32_MAX;
    /* A prompt retry can still date an update. A batch has a stamp for that, and costs more. */
    int64_t backoff_ns = analysis->channel->batch_ns
                             ? LONGEST_BACKOFF_NS
                             : min_ns(NS_PER_MS * health->failures, LONGEST_BACKOFF_NS);
    if (now_ns - health->failing_ns > FAILING_NS ||
        (!health->worked && health->failures >= FIRST_TRIES))
        rest(analysis, source, now_ns + rest_ns(analysis));
    else if (health->worked)
        health->retry_ns = now_ns + backoff_ns;
}

static void take_sleep(struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    /* Sleep is no fault, and does not matter before the run begins or after it ends. */
    if (analysis->now_ns >= analysis->start_ns && !is_stopping(analysis) && !channel->inside &&
        !channel->spare)
        analysis_warn(analysis, "asleep",
                      "was powered down for some or all of the run, and that time is not measured",
                      "It draws little then. To keep it awake, write `on` to its power/control "
                      "file in sysfs.");
    go_down(analysis, analysis->now_ns);
}

static void take_fault(struct analysis *analysis, enum source source, enum fault fault)
{
    int64_t now_ns = analysis->now_ns;
    if (fault == FAULT_UNSUPPORTED) {
        rest(analysis, source,
             analysis->health[source].worked ? now_ns + rest_ns(analysis) : NEVER);
    } else if (fault == FAULT_FAILED) {
        take_failure(analysis, source);
    } else if (fault == FAULT_LOST) {
        analysis_warn(analysis, "lost", "was lost, so its energy since its last reading is missing",
                      "See `dmesg` for the cause; the device may need a reset.");
        go_down(analysis, now_ns + DOWN_RETRY_NS);
    } else if (fault == FAULT_ASLEEP) {
        take_sleep(analysis);
    } else {
        /* The driver may have moved its last entries' stamps along with the clock. */
        if (analysis->source == SOURCE_BUFFER)
            analysis->level.disputed_j +=
                shape_swing_w(analysis, analysis->shape.power_w) * seconds(USUAL_SPACING_NS);
        rest(analysis, source, now_ns + BUFFER_HOLDS_NS);
    }
}

static void take_power(struct analysis *analysis, const struct reading *reading, bool begins)
{
    enum source source = (enum source)reading->kind;
    if (analysis->channel->counter_on_trial && analysis->source == SOURCE_COUNTER)
        unproven_take_power(analysis, reading);
    else if (analysis->channel->logged_ns)
        logged_take(analysis, reading, begins);
    else if (analysis->channel->sample_ns && analysis->source == source)
        sampled_take(analysis, reading);
    else if (analysis->source == source)
        polled_take(analysis, reading, begins);
    double missed_w = source == SOURCE_INSTANT ? buffer_compare(analysis, reading) : NAN;
    if (!isnan(missed_w))
        buffer_deliver(analysis, missed_w);
}

static void take_count(struct analysis *analysis, const struct reading *reading, bool begins)
{
    if (analysis->source != SOURCE_COUNTER && analysis->channel->counter_on_trial)
        return;
    if (analysis->source != SOURCE_COUNTER)
        level_take(analysis, reading);
    else if (analysis->channel->batch_ns)
        stamped_take(analysis, reading, begins);
    else if (analysis->channel->counter_on_trial)
        unproven_take_count(analysis, reading, begins);
    else
        counter_take(analysis, reading, begins);
}

static void take_answer(struct analysis *analysis, const struct reading *reading)
{
    enum source source = (enum source)reading->kind;
    double power_w = reading_w(reading);
    if ((source == SOURCE_INSTANT || source == SOURCE_AVERAGE) &&
        (power_w > analysis_most_w(analysis) || (power_w == 0 && !analysis->channel->can_rest))) {
        take_failure(analysis, source);
        return;
    }
    analysis->health[source] = (struct health){.worked = true};
    if (source == SOURCE_BUFFER) {
        buffer_take_drain(analysis, reading);
        return;
    }
    /* The first instant reading may be all that the buffer still needs. */
    bool begins = source != analysis->source && is_allowed(analysis, source) &&
                  is_better(analysis, source) &&
                  !(source == SOURCE_INSTANT && buffer_is_proved_by(analysis, reading));
    if (begins)
        use(analysis, source);
    (source == SOURCE_COUNTER ? take_count : take_power)(analysis, reading, begins);
}

static bool is_absent(const struct analysis *analysis, enum source source)
{
    return analysis->health[source].retry_ns == NEVER;
}

static bool may_begin(const struct analysis *analysis, enum source source)
{
    return source != analysis->source && is_allowed(analysis, source) &&
           is_better(analysis, source) && !is_absent(analysis, source);
}

/* With no source in use, and none left to try. */
static void give_up(struct analysis *analysis)
{
    bool absent = true;
    for (enum source source = 0; source < SOURCE_AUTO; source++)
        absent &= !may_begin(analysis, source);
    if (absent && analysis->status.state == ANALYSIS_NEW) {
        analysis->status.state = ANALYSIS_ABSENT;
        return;
    }
    analysis_warn(analysis, "gap", "stopped giving readings, so some energy is missing", "");
    go_down(analysis, analysis->now_ns + DOWN_RETRY_NS);
}

static void choose(struct analysis *analysis)
{
    bool others = false;
    for (enum source source = SOURCE_INSTANT; source < SOURCE_AUTO; source++)
        others |= is_allowed(analysis, source) && answers(analysis, source) &&
                  (source != SOURCE_COUNTER || is_better(analysis, source) ||
                   !analysis->channel->counter_on_trial);
    bool has_buffer = is_allowed(analysis, SOURCE_BUFFER) && answers(analysis, SOURCE_BUFFER);
    if (has_buffer && buffer_serves(analysis, others))
        use(analysis, SOURCE_BUFFER);
    else if (analysis->source == SOURCE_BUFFER)
        analysis->source = SOURCE_AUTO;

    bool unread = has_buffer && !analysis->health[SOURCE_BUFFER].worked;
    if (analysis->source == SOURCE_AUTO && !others && !unread &&
        analysis->status.state != ANALYSIS_DOWN)
        give_up(analysis);
    /* A board that refuses every other read has no sensor, and its buffer holds a guess. */
    analysis->status.estimate =
        analysis->status.source == SOURCE_BUFFER && !analysis->channel->on_module &&
        is_absent(analysis, SOURCE_INSTANT) && is_absent(analysis, SOURCE_COUNTER) &&
        is_absent(analysis, SOURCE_AVERAGE);
}

static void dispatch(struct analysis *analysis, const struct reading *reading)
{
    if (reading->kind <= READING_AVERAGE)
        take_answer(analysis, reading);
    else if (reading->kind == READING_ENTRY)
        buffer_take_entry(analysis, reading);
    else if (reading->kind == READING_FAULT)
        take_fault(analysis, reading->value % SOURCE_COUNT, reading->value / SOURCE_COUNT);
    else if (reading->kind == READING_PACE)
        analysis->pace = (unsigned)reading->value;
    else if (reading->kind == READING_START)
        analysis->shape.curve.kept_ns = analysis->start_ns = (int64_t)reading->value;
    else if (reading->kind == READING_STOP)
        analysis->stop_ns = (int64_t)reading->value;
    if (reading->kind == READING_STOP && analysis->channel->logged_ns)
        logged_stop(analysis);
}

void analysis_take(struct analysis *analysis, const struct reading *reading)
{
    struct analysis_status *status = &analysis->status;
    if (status->state > ANALYSIS_DOWN)
        return;
    analysis->now_ns = max_ns(analysis->now_ns, reading_end_ns(reading));
    if (analysis->opened_ns == 0)
        analysis->opened_ns = analysis->now_ns;
    dispatch(analysis, reading);
    if (analysis->buffer.draining && reading->kind != READING_END)
        return;
    choose(analysis);
    if (analysis->source == SOURCE_BUFFER)
        buffer_deliver(analysis, 0);
    level_advance(analysis);

    bool passed = status->settled_ns >= analysis->stop_ns && level_is_done(analysis);
    if (reading->kind == READING_END || passed ||
        (status->state == ANALYSIS_DOWN && is_stopping(analysis))) {
        level_flush(analysis);
        status->state = ANALYSIS_DONE;
    }
    if (analysis->channel->kind == JOULES_KIND_GPU)
        histogram_follow(
            &analysis->histogram, &analysis->shape.curve,
            (struct time_range){analysis->start_ns, min_ns(status->settled_ns, analysis->stop_ns)});
    if (status->state == ANALYSIS_DONE)
        histogram_flush(&analysis->histogram);
}

static void plan_source(const struct analysis *analysis, struct request *requests)
{
    enum source source = analysis->source;
    if (source == SOURCE_COUNTER && analysis->channel->batch_ns)
        want(&requests[source], stamped_plan(analysis));
    else if (source == SOURCE_COUNTER && analysis->channel->counter_on_trial)
        unproven_plan(analysis, requests);
    else if (source == SOURCE_COUNTER)
        want(&requests[source], counter_plan(analysis));
    else if (source == SOURCE_INSTANT || source == SOURCE_AVERAGE)
        want(&requests[source],
             analysis->channel->sample_ns ? sampled_plan(analysis) : polled_plan(analysis));
    if (source != SOURCE_AUTO)
        want(&requests[SOURCE_COUNTER], level_plan(analysis));
}

void analysis_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT])
{
    for (enum source source = 0; source < SOURCE_AUTO; source++)
        requests[source] = (struct request){NEVER};
    if (analysis->status.state > ANALYSIS_DOWN)
        return;
    plan_source(analysis, requests);
    if (is_allowed(analysis, SOURCE_BUFFER))
        buffer_plan(analysis, requests);

    /* Better sources are tried beside the one in use, the best first. */
    for (enum source source = SOURCE_INSTANT; source < SOURCE_AUTO; source++) {
        if (!may_begin(analysis, source) ||
            (is_stopping(analysis) && analysis->source != SOURCE_AUTO))
            continue;
        requests[source] = (struct request){0};
        if (answers(analysis, source))
            break;
    }
    for (enum source source = 0; source < SOURCE_AUTO; source++) {
        const struct health *health = &analysis->health[source];
        requests[source].from_ns = max_ns(requests[source].from_ns, health->retry_ns);
        if (health->failures > 0)
            requests[source].report_ns = 0;
    }
}
