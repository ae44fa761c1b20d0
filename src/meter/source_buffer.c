/*
 * The driver's buffer of stamped power readings. It is the finest source, but is trusted only as
 * far as it proves itself: some repeat the polled reading, and some hold a guess.
 */
#include "meter/sources.h"

#include <math.h>
#include <stdlib.h>

#define DRAIN_NS (500 * NS_PER_MS)
#define USUAL_SPACING_NS (20 * NS_PER_MS)
#define STALE_NS (600 * NS_PER_MS)
#define CLOCK_STEP_NS (5 * NS_PER_MS)
/* Long enough for the entries from before a step of the wall clock to leave the buffer. */
#define SET_ASIDE_NS (3 * NS_PER_S)
#define COMPARE_NS (5 * NS_PER_S)
/* Stamps are whole microseconds, and the clocks' offset is read with some error. */
#define STAMP_SLACK_NS (2 * NS_PER_MS)

enum { CHANGES_TO_JUDGE = 6, AGREEMENTS_TO_TRUST = 4, STRIKES_TO_REFUSE = 3 };

/* Entries with their stamps on the monotonic clock. */
struct batch {
    int64_t times_ns[BUFFER_CAPACITY];
    double powers_w[BUFFER_CAPACITY];
    size_t count;
};

static int64_t clock_offset_ns(const struct track *track)
{
    int64_t best_ns = NEVER, offset_ns = 0;
    /* Being descheduled between the reads would look like a step of the wall clock. */
    for (int i = 0; i < 5 && best_ns > 100 * NS_PER_US; i++) {
        int64_t before_ns = track_now_ns(track);
        int64_t wall_ns = track->run->clock->wall_ns();
        int64_t took_ns = track_now_ns(track) - before_ns;
        if (took_ns < best_ns) {
            best_ns = took_ns;
            offset_ns = before_ns - wall_ns;
        }
    }
    return offset_ns;
}

static enum read_status read_batch(struct track *track, struct batch *batch)
{
    struct buffer_entry entries[BUFFER_CAPACITY];
    size_t count = 0;
    int64_t newest_ns = track->buffer.newest_ns, offset_ns = track->buffer.offset_ns;
    enum read_status status = port_buffer(track->port, newest_ns - offset_ns, entries, &count);
    int64_t now_ns = track_now_ns(track);

    batch->count = 0;
    for (size_t i = 0; status == READ_OK && i < count; i++) {
        int64_t time_ns = entries[i].wall_ns + offset_ns;
        double power_w = entries[i].power_w;
        if (time_ns <= newest_ns + STAMP_SLACK_NS || time_ns > now_ns + STAMP_SLACK_NS ||
            !(power_w > 0 && power_w <= track_most_w(track)))
            continue;
        batch->times_ns[batch->count] = newest_ns = time_ns;
        batch->powers_w[batch->count++] = power_w;
    }
    return status;
}

/* A buffer that only repeats the polled reading changes a whole number of its periods apart. */
static void judge(struct track *track, int64_t time_ns, double power_w)
{
    int64_t period_ns = track->port->channel.period_ns;
    if (track->buffer.verdict != BUFFER_UNKNOWN || power_w == track->buffer.value_w)
        return;
    int64_t gap_ns = time_ns - track->buffer.change_ns;
    bool has_gap = track->buffer.change_ns != 0 && gap_ns < 10 * period_ns;
    if (!isnan(track->buffer.value_w))
        track->buffer.change_ns = time_ns;
    track->buffer.value_w = power_w;
    if (!has_gap)
        return;

    int64_t cycles = (gap_ns + period_ns / 2) / period_ns;
    int64_t slack_ns = track->buffer.spacing_ns * 5 / 4 + gap_ns / 50;
    if (gap_ns < track->buffer.spacing_ns * 1.5)
        track->buffer.verdict = BUFFER_FINE;
    else if (cycles <= 1 || llabs(gap_ns - cycles * period_ns) <= slack_ns)
        track->buffer.changes++;
    else
        track->buffer.changes = 0;
    if (track->buffer.changes >= CHANGES_TO_JUDGE)
        track->buffer.verdict = BUFFER_REPEATS;
}

/* False if the instant reading lies well outside what the newest entries say. */
static bool agrees(struct track *track, const struct batch *batch, int64_t now_ns)
{
    bool trusted = track->buffer.agreements >= AGREEMENTS_TO_TRUST && track->buffer.strikes == 0;
    double instant_w = 0;
    if (track->run->source == SOURCE_BUFFER || batch->count == 0 ||
        now_ns - batch->times_ns[0] < 2 * track->port->channel.period_ns ||
        (trusted && now_ns - track->buffer.compared_ns < COMPARE_NS))
        return true;
    track->buffer.compared_ns = now_ns;
    if (track_read_power(track, POWER_INSTANT, &instant_w) != READ_OK)
        return true;

    double low_w = INFINITY, high_w = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (now_ns - batch->times_ns[i] < NS_PER_S) {
            low_w = fmin(low_w, batch->powers_w[i]);
            high_w = fmax(high_w, batch->powers_w[i]);
        }
    if (instant_w < low_w * 0.9 - 4 || instant_w > high_w * 1.1 + 4)
        return false;
    track->buffer.agreements += !trusted;
    track->buffer.strikes = 0;
    return true;
}

static enum read_status refuse(struct track *track)
{
    track_warn(track, "buffer", "has a power buffer that disagrees with its power reading",
               "None is needed: the power reading is used instead.");
    track->buffer_refused = true;
    return READ_UNSUPPORTED;
}

static void learn(struct track *track, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        int64_t *spacing_ns = &track->buffer.spacing_ns;
        if (i > 0)
            *spacing_ns += (min_ns(batch->times_ns[i] - batch->times_ns[i - 1], 2 * *spacing_ns) -
                            *spacing_ns) /
                           8;
        judge(track, batch->times_ns[i], batch->powers_w[i]);
    }
}

static void trace_entry(struct track *track, int64_t time_ns, double power_w)
{
    int64_t spacing_ns = track->buffer.spacing_ns, length_ns = time_ns - track->horizon_ns;
    float span_s = (float)seconds(length_ns < spacing_ns * 1.5 ? length_ns : spacing_ns);
    trace_reading(track, &(struct reading){time_ns, (float)power_w, span_s, span_s, 0.0005F});
}

static void trace_batch(struct track *track, const struct batch *batch, bool repeats)
{
    int64_t first_ns = batch->times_ns[0] - track->buffer.spacing_ns;
    if (isnan(track->trace.power_w)) {
        trace_gap(track, first_ns);
    } else if (first_ns - track->horizon_ns > LONGEST_HOLE_NS) {
        int64_t counted_ns = track_now_ns(track) - track->port->channel.period_ns / 2;
        double later_j = 0;
        for (size_t i = 0; i < batch->count; i++)
            later_j += batch->powers_w[i] *
                       seconds(max_ns(0, min_ns(batch->times_ns[i], counted_ns) -
                                             (i ? batch->times_ns[i - 1] : first_ns)));
        crosscheck_bridge(track, first_ns, later_j);
    }
    for (size_t i = 0; i < batch->count; i++)
        if (repeats)
            polled_observe(track, batch->times_ns[i], batch->times_ns[i], batch->powers_w[i]);
        else
            trace_entry(track, batch->times_ns[i], batch->powers_w[i]);
    track->buffer.newest_ns = batch->times_ns[batch->count - 1];
}

/* Returns READ_UNSUPPORTED if the batch shows that polling the power would do better. */
static enum read_status take(struct track *track, const struct batch *batch)
{
    bool repeated = track->buffer.verdict == BUFFER_REPEATS;
    learn(track, batch);
    trace_batch(track, batch, repeated);
    if (repeated || track->buffer.verdict != BUFFER_REPEATS)
        return READ_OK;

    double power_w = 0;
    if (track->run->source != SOURCE_BUFFER &&
        track_read_power(track, POWER_INSTANT, &power_w) == READ_OK)
        return READ_UNSUPPORTED;
    polled_reset(track, batch->powers_w[batch->count - 1], track->buffer.newest_ns);
    return READ_OK;
}

static void schedule(struct track *track, int64_t now_ns)
{
    int64_t spacing_ns = track->buffer.spacing_ns, start_ns = track->run->start_ns;
    if (track_stopping(track) || now_ns < track->run->hurry_until_ns) {
        int64_t expected_ns = track->buffer.newest_ns + spacing_ns + NS_PER_MS / 2;
        int64_t late_ns = min_ns(now_ns - expected_ns, spacing_ns);
        track->due_ns = max_ns(expected_ns, now_ns + max_ns(2 * NS_PER_MS, late_ns));
    } else if (start_ns > now_ns) {
        track->due_ns = now_ns + DRAIN_NS;
    } else {
        /* Just after the times of the record's rows, so that a killed run loses the least. */
        int64_t grid_ns = start_ns + spacing_ns + STAMP_SLACK_NS - DRAIN_NS;
        track->due_ns = now_ns + DRAIN_NS - (now_ns - grid_ns) % DRAIN_NS;
    }
}

static enum read_status begin(struct track *track)
{
    int64_t now_ns = track_now_ns(track);
    track->buffer.offset_ns = clock_offset_ns(track);
    track->buffer.newest_ns = track->horizon_ns;
    track->buffer.spacing_ns = USUAL_SPACING_NS;
    track->buffer.value_w = NAN;
    track->buffer.change_ns = track->buffer.strikes = 0;
    /* Where power is polled as often as the buffer is filled, repeating it loses nothing. */
    bool fast = track->port->channel.period_ns < 2 * USUAL_SPACING_NS;
    track->buffer.verdict = fast ? BUFFER_FINE : BUFFER_UNKNOWN;

    struct batch batch;
    enum read_status status = read_batch(track, &batch);
    if (status != READ_OK)
        return status;
    /* A driver that has just started may have nothing yet. */
    if (batch.count == 0 && isnan(track->trace.power_w))
        track->buffer.newest_ns = now_ns - USUAL_SPACING_NS;
    if (!agrees(track, &batch, now_ns)) {
        track->buffer.strikes = 1;
        track->due_ns = now_ns;
        return READ_OK;
    }
    status = batch.count ? take(track, &batch) : READ_OK;
    schedule(track, now_ns);
    return status;
}

static enum read_status poll_buffer(struct track *track)
{
    struct batch batch;
    enum read_status status = read_batch(track, &batch);
    int64_t now_ns = track_now_ns(track);
    if (status == READ_OK && !agrees(track, &batch, now_ns)) {
        if (++track->buffer.strikes >= STRIKES_TO_REFUSE)
            return refuse(track);
        /* The entries stay in the driver until the next instant reading has had its say. */
        track->due_ns = now_ns + track->port->channel.period_ns;
        return READ_OK;
    }
    if (batch.count > 0)
        status = take(track, &batch);
    schedule(track, now_ns);
    if (status != READ_OK)
        return status;

    bool stepped = llabs(clock_offset_ns(track) - track->buffer.offset_ns) > CLOCK_STEP_NS;
    bool stale = now_ns - track->buffer.newest_ns > STALE_NS + 2 * track->buffer.spacing_ns;
    if (stepped || stale) {
        track->retry_ns = now_ns + (stepped ? SET_ASIDE_NS : 10 * SET_ASIDE_NS);
        if (!stepped)
            track->counter.suspect_ns = now_ns;
        return READ_UNSUPPORTED;
    }
    if (batch.count == 0 || now_ns - track->buffer.newest_ns > 4 * track->buffer.spacing_ns)
        track->due_ns = min_ns(track->due_ns, now_ns + DRAIN_NS / 5);
    return READ_OK;
}

const struct source_methods buffer_source = {begin, poll_buffer};
