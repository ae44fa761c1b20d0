/* Instant power, or the 1 s average. Calls gather around each update, to find its time. */
#include "analysis/power.h"
#include "analysis/shape.h"

/* The phase fit needs each update's time to within this. */
#define FINE_STEP_NS (1500 * NS_PER_US)
#define USUAL_PERIOD_NS (100 * NS_PER_MS)
/* A value that has stood for this long has no updates worth looking for. */
#define QUIET_NS (2 * NS_PER_S)

struct response instant_response(const struct channel *channel, double period_s)
{
    if (channel->filter_ns)
        return (struct response){RESPONSE_FILTER, (float)period_s,
                                 (float)seconds(channel->filter_ns)};
    bool whole =
        channel->window_ns >= channel->period_ns && period_s < 1.5 * seconds(channel->period_ns);
    double window_s = whole || channel->window_ns == 0 ? period_s : seconds(channel->window_ns);
    return (struct response){RESPONSE_WINDOW, (float)period_s, (float)fmin(window_s, period_s)};
}

/* Until the period is known, a value that stays may only be waiting for a slow update. */
static int64_t longest_period_ns(const struct updates *updates)
{
    return max_ns(llround(updates->period_ns), updates->period_known ? 0 : updates->slow_period_ns);
}

static void add(struct analysis *analysis, struct moment made, double power_w)
{
    struct polled *polled = &analysis->polled;
    double period_s = polled->updates.period_ns * 1e-9;
    struct sample sample = {made.time_ns, (float)power_w,
                            instant_response(analysis->channel, period_s)};
    if (analysis->source == SOURCE_AVERAGE)
        sample.response = (struct response){RESPONSE_WINDOW, (float)period_s, 1};
    sample.response.timing_s = (float)seconds(made.deviation_ns);
    shape_add(analysis, &sample, seconds(made.deviation_ns));
    polled->sampled_ns = made.time_ns;
}

/* Updates that gave the same value again. */
static void repeat_until(struct analysis *analysis, int64_t until_ns)
{
    struct polled *polled = &analysis->polled;
    int64_t period_ns = llround(polled->updates.period_ns);
    while (polled->sampled_ns + period_ns <= until_ns)
        add(analysis, (struct moment){polled->sampled_ns + period_ns}, polled->power_w);
}

static void begin(struct analysis *analysis, const struct reading *reading)
{
    const struct channel *channel = analysis->channel;
    struct polled *polled = &analysis->polled;
    int64_t period_ns = channel->period_ns ? channel->period_ns : USUAL_PERIOD_NS;
    *polled = (struct polled){updates_new(period_ns, channel->slow_period_ns, false),
                              reading_w(reading), reading->time_ns};
    /* The value is somewhere between new and a period old. */
    struct moment made = {reading->time_ns - period_ns / 2, llround((double)period_ns / sqrt(12))};
    if (!shape_has_power(&analysis->shape)) {
        int64_t end_ns = made.time_ns - (analysis->source == SOURCE_AVERAGE ? NS_PER_S : period_ns);
        shape_gap(analysis, min_ns(end_ns, analysis->opened_ns) - period_ns);
        shape_hold(analysis, end_ns, polled->power_w);
    }
    add(analysis, made, polled->power_w);
}

/* When a value that still stands must have been made again by the update after the last sample. */
static int64_t repeat_shown_ns(const struct polled *polled)
{
    struct moment next;
    int64_t period_ns = longest_period_ns(&polled->updates);
    if (polled->updates.period_known &&
        updates_next(&polled->updates, polled->sampled_ns + period_ns / 2, &next))
        return max_ns(next.time_ns + 3 * next.deviation_ns + period_ns / 10,
                      polled->sampled_ns + period_ns);
    return polled->sampled_ns + period_ns + llround(polled->updates.period_ns);
}

void polled_take(struct analysis *analysis, const struct reading *reading, bool begins)
{
    struct polled *polled = &analysis->polled;
    if (begins) {
        begin(analysis, reading);
        return;
    }
    /* Follows the cheapest recent calls: one slow call says more of the scheduler. */
    polled->cost_ns = min_ns(reading->took_ns, polled->cost_ns * 5 / 4 + READING_TICK_NS);
    int64_t period_ns = llround(polled->updates.period_ns);
    if (reading->time_ns - max_ns(reading->previous_ns, polled->changed_ns) >
            min_ns(LONGEST_HOLE_NS, max_ns(3 * period_ns, 3 * USUAL_PERIOD_NS / 2)) ||
        reading->time_ns - polled->sampled_ns > 4 * LONGEST_HOLE_NS) {
        polled->power_w = reading_w(reading);
        polled->changed_ns = reading->time_ns;
        add(analysis, (struct moment){reading->time_ns - period_ns / 2, period_ns / 3},
            polled->power_w);
    } else if (reading_w(reading) != polled->power_w) {
        struct moment made = updates_place(&polled->updates, reading);
        repeat_until(analysis, min_ns(reading->previous_ns,
                                      made.time_ns - longest_period_ns(&polled->updates) * 3 / 4));
        polled->power_w = reading_w(reading);
        polled->changed_ns = reading->time_ns;
        add(analysis, made, polled->power_w);
    } else {
        while (repeat_shown_ns(polled) <= reading->time_ns + READING_TICK_NS)
            repeat_until(analysis, polled->sampled_ns + period_ns);
    }
}

struct request polled_plan(const struct analysis *analysis)
{
    const struct polled *polled = &analysis->polled;
    const struct updates *updates = &polled->updates;
    int64_t period_ns = updates->expected_period_ns;
    int64_t step_ns = max_ns(analysis->pace & PACE_PHASES ? 0 : period_ns / 16, FINE_STEP_NS);
    struct request request = {.report_ns = repeat_shown_ns(polled)};
    struct moment next;
    if (updates->period_known &&
        updates_next(updates, polled->sampled_ns + llround(updates->period_ns / 2), &next))
        request.from_ns = next.time_ns - max_ns(2 * next.deviation_ns, step_ns / 2);
    else if (analysis->now_ns - polled->changed_ns > QUIET_NS)
        step_ns = period_ns / 3;
    else
        step_ns = max_ns(step_ns, updates_search_ns(updates));
    /* On some boards a call spins for milliseconds. */
    request.step_ns = max_ns(step_ns, min_ns(5 * polled->cost_ns, period_ns / 3));
    return request;
}
