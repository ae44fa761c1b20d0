/*
 * A counter that is the best source where it works, on devices where it often does not. Whenever it
 * is in doubt (at first, and while it stands still or cannot be read) power is sampled beside it,
 * and the curve waits. The time is then filled from the counter if that proves good, and from the
 * samples if not, so a bad counter costs no energy.
 */
#include "analysis/counter.h"
#include "analysis/power.h"

/* The counter moves about once a millisecond, so a shorter span would show a false peak. */
#define SHORTEST_SPAN_NS (10 * NS_PER_MS)
#define EDGE_STEP_NS (2 * NS_PER_MS)
#define RETRY_NS (10 * NS_PER_S)
/* A reading that lags a change of load can fail a good counter, but hardly this often. */
enum { MOST_FAILURES = 3 };

void unproven_end(struct analysis *analysis)
{
    struct unproven *unproven = &analysis->unproven;
    for (size_t i = 0; i < unproven->sample_count; i++)
        sampled_add(analysis, unproven->samples[i].time_ns, unproven->samples[i].power_w);
    unproven->sample_count = 0;
}

static void count_from(struct unproven *unproven, uint64_t ticks, int64_t time_ns)
{
    unproven->last = (struct count){ticks, {time_ns}, time_ns};
    unproven->sample_count = 0;
}

static enum source power_source(const struct analysis *analysis)
{
    return answers(analysis, SOURCE_INSTANT) ? SOURCE_INSTANT : SOURCE_AVERAGE;
}

static void reject(struct analysis *analysis)
{
    struct unproven *unproven = &analysis->unproven;
    unproven->failures += !unproven->trusted;
    /* The counter is blamed only if the calls themselves worked. */
    bool read = analysis->health[SOURCE_COUNTER].failures == 0 &&
                analysis->health[power_source(analysis)].failures == 0 &&
                unproven->sample_count > 0;
    bool heard = analysis->now_ns - unproven->last.made.time_ns >= TRIAL_SHORTEST_NS;
    /* The end of a run does not wait long for a slow counter's next step. */
    if (read && unproven->trusted && !is_stopping(analysis))
        analysis_warn(analysis, "frozen", "had its energy counter stop; its power readings went on",
                      "");
    else if (read && !unproven->trusted && heard && unproven->failures == 1)
        analysis_warn(analysis, "counter",
                      "the energy counter does not agree with the power readings, which are used "
                      "instead.",
                      NULL);
    unproven_end(analysis);
    source_rest(analysis, SOURCE_COUNTER,
                unproven->failures < MOST_FAILURES ? analysis->now_ns + RETRY_NS : NEVER);
    analysis->status.source = power_source(analysis);
}

static void reject_if_overdue(struct analysis *analysis)
{
    const struct unproven *unproven = &analysis->unproven;
    int64_t now_ns = analysis->now_ns;
    if (unproven->sample_count == UNPROVEN_SAMPLES ||
        (unproven->doubted_ns && now_ns - unproven->doubted_ns >= TRIAL_LONGEST_NS) ||
        (!unproven->trusted && now_ns - 2 * SHORTEST_SPAN_NS > analysis->stop_ns))
        reject(analysis);
}

/* Takes a value that has just changed. */
static void take_change(struct analysis *analysis, uint64_t ticks, int64_t now_ns)
{
    struct unproven *unproven = &analysis->unproven;
    double energy_j = count_advance_j(analysis, &unproven->last, ticks, now_ns);
    bool unbroken = !isnan(energy_j) && !count_may_have_lapped(analysis, &unproven->last, now_ns);
    struct trial_sample sample = {now_ns, unproven->trial.last.power_w};
    /* A trial starts at a change, since the first value may be old; and again after a reset. */
    if (unproven->sampled && (unproven->seeking || (!unbroken && unproven->trusted))) {
        unproven_end(analysis);
        count_from(unproven, ticks, now_ns);
        counter_trial_begin(&unproven->trial, sample);
        unproven->trusted = unproven->seeking = false;
        unproven->doubted_ns = now_ns;
        return;
    }
    int64_t span_ns = now_ns - unproven->last.made.time_ns;
    if (!unproven->trusted && !unproven->seeking && unproven->sampled &&
        (span_ns >= TRIAL_SHORTEST_NS || is_stopping(analysis))) {
        counter_trial_add(&unproven->trial, sample);
        unproven->trusted = counter_trial_agrees(&unproven->trial, energy_j);
    }
    if (unproven->trusted && unbroken && span_ns >= SHORTEST_SPAN_NS) {
        count_add(analysis, unproven->last.made.time_ns, (struct moment){now_ns}, energy_j);
        count_from(unproven, ticks, now_ns);
        unproven->doubted_ns = 0;
    }
}

void unproven_take_count(struct analysis *analysis, const struct reading *reading, bool begins)
{
    struct unproven *unproven = &analysis->unproven;
    int64_t now_ns = reading_middle_ns(reading), stop_ns = analysis->stop_ns;
    uint64_t ticks = reading->value;
    if (begins) {
        *unproven = (struct unproven){.seen_ticks = ticks,
                                      .doubted_ns = now_ns,
                                      .seeking = true,
                                      .failures = unproven->failures};
        count_from(unproven, ticks, now_ns);
        return;
    }
    if (count_must_reread(analysis, reading))
        return;
    /* The run must end, as it starts, at a change whose time is known. */
    if (ticks != unproven->seen_ticks && (now_ns < stop_ns || unproven->last.read_ns >= stop_ns))
        take_change(analysis, ticks, now_ns);
    if (unproven->last.made.time_ns != now_ns && unproven->doubted_ns == 0)
        unproven->doubted_ns = now_ns;
    unproven->sampled = false;
    unproven->seen_ticks = ticks;
    unproven->last.read_ns = now_ns;
    /* Some drivers keep a value for a while. Only close calls can then place its changes. */
    unproven->stepped |=
        ticks == unproven->last.ticks && now_ns - unproven->last.made.time_ns > 1.5 * TRIAL_STEP_NS;
    reject_if_overdue(analysis);
}

void unproven_take_power(struct analysis *analysis, const struct reading *reading)
{
    struct unproven *unproven = &analysis->unproven;
    struct trial_sample sample = {reading_middle_ns(reading), reading_w(reading)};
    unproven->samples[unproven->sample_count++] = sample;
    unproven->sampled = true;
    counter_trial_add(&unproven->trial, sample);
    if (unproven->doubted_ns == 0)
        unproven->doubted_ns = sample.time_ns;
    reject_if_overdue(analysis);
}

void unproven_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT])
{
    const struct unproven *unproven = &analysis->unproven;
    bool failing = analysis->health[SOURCE_COUNTER].failures > 0;
    bool doubted = unproven->doubted_ns != 0 || failing;
    bool at_edge = is_stopping(analysis) ||
                   (unproven->seeking && unproven->last.read_ns == unproven->last.made.time_ns);
    int64_t step_ns = at_edge                        ? EDGE_STEP_NS
                      : doubted || unproven->stepped ? TRIAL_STEP_NS
                                                     : count_step_ns(analysis);
    requests[SOURCE_COUNTER] =
        (struct request){analysis->counter.rereads > 0 ? 0 : unproven->last.read_ns + step_ns};
    /* Each value of the counter has a sample just before it. */
    if (doubted)
        requests[power_source(analysis)] =
            (struct request){unproven->sampled ? unproven->trial.last.time_ns + step_ns
                                               : unproven->last.read_ns + step_ns - 1};
}
