#include "probe/findings.h"

#include "base/duration.h"

#include <math.h>

/* Power that varies by less than this share is steady: the rest is the sensor's noise. */
#define STEADY_VARIATION 0.05
/* A loss is claimed only beyond the bounds and this share, and ruled out only within the next. */
#define LEAST_LOSS 0.02
#define LOOSEST_BOUND 0.1
#define UPDATE_JITTER_NS (4 * NS_PER_MS)

enum { FEWEST_INCREMENTS = 6 };

/* One pass, with the times at which its sources update. */
struct timed_pass {
    const struct probe_pass *pass;
    const struct channel *channel;
    struct probe_grid power, counter;
};

static struct timed_pass gather(const struct probe_capture *capture, int index)
{
    const struct probe_pass *pass = &capture->passes[index];
    return (struct timed_pass){pass, &capture->port->channel, series_grid(probe_power(pass)),
                               series_grid(&pass->counter)};
}

static double either(double preferred, double other)
{
    return isnan(preferred) ? other : preferred;
}

static double power_period_ns(const struct timed_pass *evidence)
{
    return either(evidence->power.period_ns, (double)evidence->channel->period_ns);
}

/* Stores when the value of a counter reading was published. False if that is in doubt. */
static bool published(const struct timed_pass *evidence, size_t reading, int64_t *time_ns)
{
    *time_ns = evidence->pass->counter.at[reading].time_ns;
    if (isnan(evidence->counter.period_ns))
        return true;
    double position = grid_position(&evidence->counter, *time_ns);
    *time_ns = grid_time_ns(&evidence->counter, floor(position));
    return fabs(position - round(position)) > 0.15;
}

static double counter_offset_ns(const struct timed_pass *evidence)
{
    const struct probe_grid *counter = &evidence->counter, *power = &evidence->power;
    if (!(fabs(counter->period_ns / power->period_ns - 1) < 0.02))
        return NAN;
    /* Compared at the counter's first updates, where it was polled fastest. */
    double position = grid_position(power, grid_time_ns(counter, 3));
    return (position - round(position)) * power->period_ns;
}

static enum verdict buffer_repeats(const struct timed_pass *evidence)
{
    const struct probe_series *entries = &evidence->pass->entries;
    double period_ns = evidence->power.period_ns;
    if (!(series_spacing_ns(entries) < 0.6 * period_ns))
        return VERDICT_UNKNOWN;
    double changes_per_period = series_change_rate_hz(entries) * period_ns / (double)NS_PER_S;
    if (changes_per_period > 1.3)
        return VERDICT_NO;
    return changes_per_period > 0.5 ? VERDICT_YES : VERDICT_UNKNOWN;
}

static struct probe_loss measure_loss(const struct timed_pass *evidence, struct probe_span span)
{
    const struct probe_series *instant = &evidence->pass->instant;
    const struct probe_reading *readings = evidence->pass->counter.at;
    int64_t start_ns = 0, end_ns = 0;
    while (span.first < span.end && !published(evidence, span.first, &start_ns))
        span.first++;
    while (span.first < span.end && !published(evidence, span.end - 1, &end_ns))
        span.end--;
    if (span.first == span.end || end_ns <= start_ns)
        return (struct probe_loss){NAN, NAN, NAN};

    /* A reading describes the window before it appears, and is then shown for a period. */
    double period_ns = power_period_ns(evidence), length_ns = (double)(end_ns - start_ns);
    double window_ns = fmin((double)evidence->channel->window_ns, period_ns);
    int64_t age_ns = llround((period_ns + window_ns) / 2);
    double power_j = series_integral_j(instant, start_ns + age_ns, end_ns + age_ns);
    double counter_j = readings[span.end - 1].value - readings[span.first].value;
    if (!(power_j > 0) || counter_j < 0)
        return (struct probe_loss){NAN, NAN, NAN};

    /* A varying load may keep step with the readings, and then no number of them averages out. */
    double variation = series_spread(instant, start_ns + age_ns, end_ns + age_ns).variation;
    double error = 2 * variation / sqrt(length_ns / period_ns) + UPDATE_JITTER_NS / length_ns;
    double overall = series_spread(instant, INT64_MIN, INT64_MAX).variation;
    if (overall > STEADY_VARIATION)
        error += 2 * overall * (1 - window_ns / period_ns);
    if (isnan(evidence->counter.period_ns) && !evidence->counter.continuous)
        error += period_ns / length_ns;

    double reads = (double)(span.end - 1 - span.first);
    return (struct probe_loss){
        reads / seconds(readings[span.end - 1].time_ns - readings[span.first].time_ns),
        1 - counter_j / power_j, error};
}

/* A loss grows with the rate of reading, whereas a difference in gain does not. */
static void judge_losses(struct probe_findings *findings, size_t route)
{
    const struct probe_loss *losses = findings->losses[route];
    const struct probe_loss *fast = &losses[PROBE_RATES - 1];
    const struct probe_loss *slow = isnan(losses[0].missing) ? &losses[1] : &losses[0];
    double growth = fast->missing - slow->missing, error = fast->error + slow->error;
    findings->loss_per_read_ns[route] = NAN;
    if (growth > error + LEAST_LOSS) {
        findings->lossy[route] = VERDICT_YES;
        /* Taken at the middle rate: at the fastest, the losses of successive reads overlap. */
        const struct probe_loss *middle = &losses[1];
        double lost = middle->missing, rate = middle->reads_per_s;
        if (slow != middle) {
            lost -= slow->missing;
            rate -= slow->reads_per_s;
        }
        if (lost > middle->error)
            findings->loss_per_read_ns[route] = lost / rate * (double)NS_PER_S;
    } else if (error < LOOSEST_BOUND && fast->reads_per_s > 2 * slow->reads_per_s) {
        findings->lossy[route] = VERDICT_NO;
    }
}

/* Sums for comparing increments, x, with what another source predicts, y. */
struct increment_sums {
    double count, x, y, xx, xy, yy;
};

static void compare(struct increment_sums *sums, double x, double y)
{
    if (!isnan(y))
        *sums = (struct increment_sums){sums->count + 1,  sums->x + x,      sums->y + y,
                                        sums->xx + x * x, sums->xy + x * y, sums->yy + y * y};
}

static double variation_of(double count, double sum, double squares)
{
    return sqrt(fmax(0, count * squares / (sum * sum) - 1));
}

/* The prediction is scaled to the same total first, so that gain and lost reads do not matter. */
static struct probe_match judge_match(const struct increment_sums *sums, double variation)
{
    if (sums->count < FEWEST_INCREMENTS || !(sums->x > 0 && sums->y > 0))
        return (struct probe_match){VERDICT_UNKNOWN, NAN, NAN};
    double gain = sums->x / sums->y;
    double squares = sums->xx - 2 * gain * sums->xy + gain * gain * sums->yy;
    struct probe_match match = {VERDICT_UNKNOWN, sqrt(fmax(0, squares) * sums->count) / sums->x,
                                gain};
    if (variation > 2 * STEADY_VARIATION && match.misfit < 0.25 * variation)
        match.verdict = VERDICT_YES;
    else if (variation > 2 * STEADY_VARIATION && match.misfit > 0.5 * variation)
        match.verdict = VERDICT_NO;
    return match;
}

int64_t probe_buffer_shift_ns(const struct probe_findings *findings)
{
    return llround(either(findings->buffer_offset_ns, 0));
}

static void judge_increments(struct probe_findings *findings, const struct timed_pass *evidence)
{
    const struct probe_pass *pass = evidence->pass;
    struct increment_sums instant = {0}, buffer = {0};
    int64_t half_period_ns = llround(power_period_ns(evidence) / 2);
    int64_t shift_ns = probe_buffer_shift_ns(findings);
    for (size_t i = pass->increments.first; i + 1 < pass->increments.end; i++) {
        int64_t start_ns, end_ns;
        if (!published(evidence, i, &start_ns) || !published(evidence, i + 1, &end_ns) ||
            !(fabs((double)(end_ns - start_ns) / evidence->counter.period_ns - 1) < 0.5))
            continue;
        double increment_j = pass->counter.at[i + 1].value - pass->counter.at[i].value;
        double instant_w = series_held(&pass->instant, end_ns + half_period_ns);
        /* Where the power updates faster than the counter, all its readings count. */
        double instant_j = end_ns - start_ns < 3 * half_period_ns
                               ? instant_w * seconds(end_ns - start_ns)
                               : series_integral_j(&pass->instant, start_ns + 2 * half_period_ns,
                                                   end_ns + 2 * half_period_ns);
        compare(&instant, increment_j, instant_j);
        compare(&buffer, increment_j,
                series_integral_j(&pass->entries, start_ns + shift_ns, end_ns + shift_ns));
    }
    const struct increment_sums *best = instant.count > 0 ? &instant : &buffer;
    findings->variation = best->count < FEWEST_INCREMENTS
                              ? NAN
                              : fmax(variation_of(best->count, best->x, best->xx),
                                     variation_of(best->count, best->y, best->yy));
    findings->sums_instant = judge_match(&instant, findings->variation);
    findings->sums_buffer = judge_match(&buffer, findings->variation);
}

struct probe_findings probe_analyse(const struct probe_capture *capture)
{
    struct timed_pass first = gather(capture, PASS_FIRST), loaded = gather(capture, PASS_LOADED);
    const struct timed_pass *last = capture->has_load ? &loaded : &first;
    const struct probe_series *entries = &last->pass->entries;
    struct probe_span drained = last->pass->drained, undrained = last->pass->undrained;
    struct probe_cadence cadence = series_cadence(entries, drained.first, drained.end);
    double first_spacing_ns = series_spacing_ns(&first.pass->entries);
    struct probe_findings findings = {
        .has_power = probe_power(first.pass)->count > 0,
        .has_instant = first.pass->instant.count > 0,
        .has_buffer = first.pass->drains.count > 0,
        .has_counter = first.pass->counter.count > 0,
        /* An idle board may repeat its values, so a pass under load says more. */
        .power_period_ns = either(loaded.power.period_ns, first.power.period_ns),
        .buffer_spacing_ns = either(cadence.spacing_ns, first_spacing_ns),
        .buffer_idle_spacing_ns = capture->has_load ? first_spacing_ns : NAN,
        .buffer_offset_ns =
            either(series_lead_ns(&loaded.pass->drains), series_lead_ns(&first.pass->drains)),
        .buffer_missing = cadence.missing,
        .buffer_undrained_missing = series_cadence(entries, undrained.first, undrained.end).missing,
        .buffer_repeats = buffer_repeats(&loaded),
        .counter_period_ns = either(first.counter.period_ns, loaded.counter.period_ns),
        .counter_continuous = first.counter.continuous,
        .counter_offset_ns = either(counter_offset_ns(&loaded), counter_offset_ns(&first)),
    };
    if (findings.buffer_repeats == VERDICT_UNKNOWN)
        findings.buffer_repeats = buffer_repeats(&first);
    for (size_t route = 0; route < PROBE_ROUTES; route++) {
        for (size_t rate = 0; rate < PROBE_RATES; rate++)
            findings.losses[route][rate] = measure_loss(&first, first.pass->losses[route][rate]);
        judge_losses(&findings, route);
    }
    judge_increments(&findings, last);
    return findings;
}
