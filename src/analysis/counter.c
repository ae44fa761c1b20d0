/*
 * An energy counter as the curve. One that is current at every read (RAPL) is simply polled. One
 * that moves once a period may be costly to read, so it is read seldom, except to find an update at
 * each end of the run and while windows are in use.
 */
#include "analysis/counter.h"

#include "analysis/shape.h"
#include "analysis/unwrap.h"

#define EXACT_STEP_NS (100 * NS_PER_MS)
#define EXACT_WATCHED_STEP_NS (20 * NS_PER_MS)
#define STEPPED_STEP_NS NS_PER_S
/* What a read a second, and those that find an update, take from a counter that loses energy. */
#define OWN_LOSS 0.05
#define STILL_NS NS_PER_S
/* A read is held up if it takes this much longer than a few of the one before. */
#define HELD_UP_NS NS_PER_MS

enum { MOST_REREADS = 2 };

/* The most that the device is likely to draw, going by what it has drawn. */
static double plausible_w(const struct analysis *analysis)
{
    return fmin(analysis->channel->max_power_w, fmax(2 * analysis->shape.highest_w, 500));
}

double count_advance_j(const struct analysis *analysis, const struct count *from, uint64_t ticks,
                       int64_t time_ns)
{
    const struct channel *channel = analysis->channel;
    /* A reset near the top of the range differs from a wrap only by the power that it implies. */
    bool wrapped = ticks < from->ticks && channel->period_ns == 0;
    return unwrap_j(channel, from->ticks, ticks, time_ns - from->made.time_ns,
                    wrapped ? plausible_w(analysis) : analysis_most_w(analysis));
}

bool count_may_have_lapped(const struct analysis *analysis, const struct count *from,
                           int64_t time_ns)
{
    const struct channel *channel = analysis->channel;
    double lap_j =
        fmax(channel->counter_lap_j, (double)channel->counter_range * channel->counter_unit_j);
    double unread_s = seconds(time_ns - from->read_ns);
    return lap_j > 0 && unread_s > 1 && unread_s * plausible_w(analysis) > lap_j;
}

void count_add(struct analysis *analysis, int64_t from_ns, struct moment to, double energy_j)
{
    float span_s = (float)seconds(to.time_ns - from_ns);
    struct response response = {RESPONSE_COUNTER, span_s, span_s, (float)seconds(to.deviation_ns)};
    if (to.time_ns > from_ns)
        shape_add(analysis, &(struct sample){to.time_ns, (float)(energy_j / span_s), response}, 0);
}

bool count_must_reread(struct analysis *analysis, const struct reading *reading)
{
    struct counter_source *counter = &analysis->counter;
    bool is_dated_by_read =
        analysis->channel->period_ns == 0 || analysis->channel->counter_on_trial;
    if (is_dated_by_read && counter->rereads < MOST_REREADS &&
        reading->took_ns > HELD_UP_NS + 3 * counter->took_ns) {
        counter->rereads++;
        return true;
    }
    counter->rereads = 0;
    counter->took_ns = reading->took_ns;
    return false;
}

int64_t count_step_ns(const struct analysis *analysis)
{
    return is_watched(analysis) ? EXACT_WATCHED_STEP_NS : EXACT_STEP_NS;
}

/* The standard deviation of the time of a value that is current at every read. */
static int64_t unsure_ns(const struct reading *reading)
{
    return llround((double)reading->took_ns / sqrt(12));
}

static void begin(struct analysis *analysis, const struct reading *reading)
{
    int64_t period_ns = analysis->channel->period_ns, now_ns = reading->time_ns;
    if (analysis->channel->counter_lossy)
        analysis_warn(analysis, "lossy",
                      "is measured by a counter that loses energy whenever any program reads it",
                      "Leave the source on auto, if the board has another.");
    analysis->counter = (struct counter_source){{reading->value, {now_ns - period_ns / 2}, now_ns},
                                                updates_new(period_ns, 0, true),
                                                .seeking = period_ns > 0};
}

/* A leap back to where it stood shows that a reset was a garbled read, and is no energy. */
static bool leaps_back(struct counter_source *counter, uint64_t ticks, bool reset)
{
    uint64_t previous = counter->last.ticks, fell_from = counter->fell_from;
    if (ticks >= fell_from)
        counter->fell_from = 0;
    if (reset && ticks < previous && previous > fell_from)
        counter->fell_from = previous;
    return unwrap_leaps_back(fell_from, previous, ticks);
}

static void take_same(struct analysis *analysis, int64_t now_ns)
{
    const struct channel *channel = analysis->channel;
    struct counter_source *counter = &analysis->counter;
    int64_t period_ns = channel->period_ns, still_ns = now_ns - counter->last.made.time_ns;
    counter->last.read_ns = now_ns;
    if (channel->can_rest) {
        /* One that moves once a period is at rest only when an update is overdue. */
        if (still_ns < 3 * period_ns)
            return;
        if (!shape_has_power(&analysis->shape))
            shape_gap(analysis, counter->last.made.time_ns - period_ns / 2);
        counter->last.made.time_ns = now_ns - period_ns;
        counter->seeking = false;
        shape_hold(analysis, now_ns - period_ns, 0);
        return;
    }
    bool over = period_ns == 0 && now_ns - analysis->stop_ns > EXACT_STEP_NS;
    /* One that has never moved measures nothing, however short the run. */
    counter->frozen |= still_ns > STILL_NS + STEPPED_STEP_NS * (period_ns > 0) ||
                       (over && analysis->shape.highest_w == 0);
    if (counter->frozen) {
        analysis_warn(analysis, "frozen",
                      "has readings that stopped changing, so some energy is missing",
                      "If it does not recover, the device may need a reset.");
        shape_gap(analysis, now_ns);
    } else if (over) {
        shape_hold(analysis, now_ns, 0);
    }
}

void counter_take(struct analysis *analysis, const struct reading *reading, bool begins)
{
    struct counter_source *counter = &analysis->counter;
    int64_t now_ns = reading_middle_ns(reading), period_ns = analysis->channel->period_ns;
    if (begins || (counter->frozen && reading->value != counter->last.ticks)) {
        begin(analysis, reading);
        count_must_reread(analysis, reading);
        return;
    }
    /* Before the run, a first value that was held up can simply be replaced. */
    bool replaces = counter->rereads > 0 && counter->took_ns == 0 && now_ns < analysis->start_ns;
    if (count_must_reread(analysis, reading))
        return;
    if (replaces) {
        counter->last = (struct count){
            reading->value, {reading->time_ns, unsure_ns(reading)}, reading->time_ns};
        return;
    }
    if (reading->value == counter->last.ticks) {
        take_same(analysis, now_ns);
        return;
    }

    double energy_j = count_advance_j(analysis, &counter->last, reading->value, now_ns);
    bool lapped = count_may_have_lapped(analysis, &counter->last, now_ns);
    struct moment made = period_ns ? updates_place(&counter->updates, reading)
                                   : (struct moment){now_ns, unsure_ns(reading)};
    int64_t from_ns = counter->last.made.time_ns;
    if (made.time_ns <= from_ns && period_ns == 0)
        return;
    /* The first value was a whole period older than the second, if no update came between. */
    if (counter->seeking && made.deviation_ns < period_ns / 6)
        from_ns = min_ns(made.time_ns - period_ns, counter->last.read_ns);

    if (leaps_back(counter, reading->value, isnan(energy_j)) || isnan(energy_j) || lapped) {
        shape_gap(analysis, made.time_ns);
        analysis_warn(analysis, lapped ? "gap" : "reset",
                      lapped ? "was not read for so long that its counter may have wrapped"
                             : "had its energy counter reset or jump, so some energy is missing",
                      "");
    } else {
        if (analysis->channel->counter_lossy)
            analysis->shape.doubt_w =
                OWN_LOSS * energy_j / seconds(max_ns(1, made.time_ns - from_ns));
        struct moment to = made;
        if (period_ns == 0)
            to.deviation_ns = max_ns(to.deviation_ns, counter->last.made.deviation_ns);
        count_add(analysis, from_ns, to, energy_j);
        analysis->shape.doubt_w = 0;
    }
    counter->last = (struct count){reading->value, made, now_ns};
    counter->seeking = false;
}

struct request counter_plan(const struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    const struct counter_source *counter = &analysis->counter;
    const struct count *last = &counter->last;
    int64_t period_ns = channel->period_ns;
    if (counter->rereads > 0 || (is_stopping(analysis) && last->read_ns < analysis->stop_ns))
        return (struct request){0};
    if (counter->frozen)
        return (struct request){0, is_stopping(analysis) ? 0 : STEPPED_STEP_NS};
    if (period_ns == 0)
        return (struct request){0, is_stopping(analysis) ? EXACT_WATCHED_STEP_NS / 4
                                                         : count_step_ns(analysis)};
    struct request request = {0, period_ns / (channel->counter_lossy ? 2 : 10)};
    if (!counter->seeking && !is_stopping(analysis)) {
        if ((is_watched(analysis) || !analysis->setup.costly) && !channel->counter_lossy)
            request = updates_request(&counter->updates, last->made.time_ns + period_ns / 2,
                                      analysis->setup.costly);
        else
            request.from_ns = last->made.time_ns + STEPPED_STEP_NS;
    }
    request.report_ns = max_ns(last->made.time_ns + 3 * period_ns, last->read_ns + period_ns);
    return request;
}
