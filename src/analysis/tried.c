/*
 * A counter that is the best source where it works, on devices where it often does not. Whenever it
 * is in doubt (at first, and while it stands still or cannot be read) power is sampled beside it,
 * and the curve waits. The time is then filled from the counter if that proves good, and from the
 * samples if not, so a bad counter costs no energy.
 */
#include "analysis/state.h"

/* The counter moves about once a millisecond, so a shorter span would show a false peak. */
#define SHORTEST_SPAN_NS (10 * NS_PER_MS)
#define EDGE_STEP_NS (2 * NS_PER_MS)
#define RETRY_NS (10 * NS_PER_S)
/* A reading that lags a change of load can fail a good counter, but hardly this often. */
enum { MOST_FAILURES = 3 };

void tried_end(struct analysis *analysis)
{
    struct tried *tried = &analysis->tried;
    for (size_t i = 0; i < tried->sample_count; i++)
        sampled_add(analysis, tried->samples[i].time_ns, tried->samples[i].power_w);
    tried->sample_count = 0;
}

static void count_from(struct tried *tried, uint64_t ticks, int64_t time_ns)
{
    tried->last = (struct count){ticks, {time_ns}, time_ns};
    tried->sample_count = 0;
}

static enum source power_source(const struct analysis *analysis)
{
    return answers(analysis, SOURCE_INSTANT) ? SOURCE_INSTANT : SOURCE_AVERAGE;
}

static void reject(struct analysis *analysis)
{
    struct tried *tried = &analysis->tried;
    tried->failures += !tried->trusted;
    /* Only calls that worked put the blame on the counter. */
    bool read = analysis->health[SOURCE_COUNTER].failures == 0 &&
                analysis->health[power_source(analysis)].failures == 0 && tried->sample_count > 0;
    bool heard = analysis->now_ns - tried->last.made.time_ns >= TRIAL_SHORTEST_NS;
    /* The end of a run does not wait long for a slow counter's next step. */
    if (read && tried->trusted && !is_stopping(analysis))
        analysis_warn(analysis, "frozen", "had its energy counter stop; its power readings went on",
                      "");
    else if (read && !tried->trusted && heard && tried->failures == 1)
        analysis_warn(analysis, "counter",
                      "the energy counter does not agree with the power readings, which are used "
                      "instead.",
                      NULL);
    analysis_rest(analysis, SOURCE_COUNTER,
                  tried->failures < MOST_FAILURES ? analysis->now_ns + RETRY_NS : NEVER);
    analysis->status.source = power_source(analysis);
}

static void reject_if_overdue(struct analysis *analysis)
{
    const struct tried *tried = &analysis->tried;
    int64_t now_ns = analysis->now_ns;
    if (tried->sample_count == TRIED_SAMPLES ||
        (tried->doubted_ns && now_ns - tried->doubted_ns >= TRIAL_LONGEST_NS) ||
        (!tried->trusted && now_ns - 2 * SHORTEST_SPAN_NS > analysis->stop_ns))
        reject(analysis);
}

/* Takes a value that has just changed. */
static void take_change(struct analysis *analysis, uint64_t ticks, int64_t now_ns)
{
    struct tried *tried = &analysis->tried;
    double energy_j = count_advance_j(analysis, &tried->last, ticks, now_ns);
    bool unbroken = !isnan(energy_j) && !count_may_have_lapped(analysis, &tried->last, now_ns);
    struct trial_sample sample = {now_ns, tried->trial.last.power_w};
    /* A trial starts at a change, since the first value may be old; and again after a reset. */
    if (tried->sampled && (tried->seeking || (!unbroken && tried->trusted))) {
        tried_end(analysis);
        count_from(tried, ticks, now_ns);
        counter_trial_begin(&tried->trial, sample);
        tried->trusted = tried->seeking = false;
        tried->doubted_ns = now_ns;
        return;
    }
    int64_t span_ns = now_ns - tried->last.made.time_ns;
    if (!tried->trusted && !tried->seeking && tried->sampled &&
        (span_ns >= TRIAL_SHORTEST_NS || is_stopping(analysis))) {
        counter_trial_add(&tried->trial, sample);
        tried->trusted = counter_trial_agrees(&tried->trial, energy_j);
    }
    if (tried->trusted && unbroken && span_ns >= SHORTEST_SPAN_NS) {
        count_add(analysis, tried->last.made.time_ns, (struct moment){now_ns}, energy_j);
        count_from(tried, ticks, now_ns);
        tried->doubted_ns = 0;
    }
}

void tried_take_count(struct analysis *analysis, const struct reading *reading, bool begins)
{
    struct tried *tried = &analysis->tried;
    int64_t now_ns = reading_middle_ns(reading), stop_ns = analysis->stop_ns;
    uint64_t ticks = reading->value;
    if (begins) {
        *tried = (struct tried){.seen_ticks = ticks,
                                .doubted_ns = now_ns,
                                .seeking = true,
                                .failures = tried->failures};
        count_from(tried, ticks, now_ns);
        return;
    }
    /* The run ends, as it starts, at a change whose time is known. */
    if (ticks != tried->seen_ticks && (now_ns < stop_ns || tried->last.read_ns >= stop_ns))
        take_change(analysis, ticks, now_ns);
    if (tried->last.made.time_ns != now_ns && tried->doubted_ns == 0)
        tried->doubted_ns = now_ns;
    tried->sampled = false;
    tried->seen_ticks = ticks;
    tried->last.read_ns = now_ns;
    /* Some drivers keep a value for a while. Only close calls can then place its changes. */
    tried->stepped |=
        ticks == tried->last.ticks && now_ns - tried->last.made.time_ns > 1.5 * TRIAL_STEP_NS;
    reject_if_overdue(analysis);
}

void tried_take_power(struct analysis *analysis, const struct reading *reading)
{
    struct tried *tried = &analysis->tried;
    struct trial_sample sample = {reading_middle_ns(reading), reading_w(reading)};
    tried->samples[tried->sample_count++] = sample;
    tried->sampled = true;
    counter_trial_add(&tried->trial, sample);
    if (tried->doubted_ns == 0)
        tried->doubted_ns = sample.time_ns;
    reject_if_overdue(analysis);
}

void tried_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT])
{
    const struct tried *tried = &analysis->tried;
    bool failing = analysis->health[SOURCE_COUNTER].failures > 0;
    bool doubted = tried->doubted_ns != 0 || failing;
    bool at_edge = is_stopping(analysis) ||
                   (tried->seeking && tried->last.read_ns == tried->last.made.time_ns);
    int64_t step_ns = at_edge                     ? EDGE_STEP_NS
                      : doubted || tried->stepped ? TRIAL_STEP_NS
                                                  : count_step_ns(analysis);
    requests[SOURCE_COUNTER] = (struct request){tried->last.read_ns + step_ns};
    /* Each value of the counter has a sample just before it. */
    if (doubted)
        requests[power_source(analysis)] =
            (struct request){tried->sampled ? tried->trial.last.time_ns + step_ns
                                            : tried->last.read_ns + step_ns - 1};
}
