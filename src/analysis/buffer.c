/*
 * The driver adds a stamped entry to its buffer about every 20 ms, and one call (a drain) brings
 * all the new ones. Entries are kept in a ring until their times are known on our clock and the
 * buffer has been checked against instant power. They then become samples.
 *
 * Drains are usually half a second apart. They come closer for a moment (a survey) when the offset
 * between the clocks is vague, and when a caller is waiting. An idle board may doze, and make
 * entries seconds apart.
 */
#include "analysis/buffer.h"

#include "analysis/buffer_check.h"
#include "analysis/level.h"
#include "analysis/power.h"
#include "analysis/shape.h"

#define DRAIN_NS (500 * NS_PER_MS)
/* Hurried drains are many, and few of them say anything new of the clock. */
#define REPORT_NS (250 * NS_PER_MS)
/* How much of what it held before the run is of use. */
#define PROLOGUE_NS (1100 * NS_PER_MS)
#define SURVEY_STEP_NS (4 * NS_PER_MS)
#define SURVEY_EVERY_NS (10 * NS_PER_S)
/* A recorded A100's entries are points of this filter, stamped this late. */
#define FILTER_S 0.013F
#define LATE_NS (2500 * NS_PER_US)
/* An idle board may make entries 2 s apart, and takes a moment to notice a load. */
#define LONGEST_DOZE_NS (2200 * NS_PER_MS)
#define WAKING_NS (120 * NS_PER_MS)

void buffer_reset(struct buffer *buffer)
{
    *buffer = (struct buffer){.verdict = buffer->verdict};
}

static int64_t host_ns(const struct buffer *buffer, const struct power_entry *entry)
{
    return entry->stamp_ns + buffer_clock_offset_ns(&buffer->clock);
}

static bool is_dozing(const struct analysis *analysis, const struct power_entry *entry)
{
    const struct channel *channel = analysis->channel;
    return (analysis->buffer.dozes || channel->slow_period_ns) &&
           shape_is_idle(analysis, entry->power_w);
}

static bool is_awake(const struct buffer *buffer)
{
    return buffer->count > 0 && buffer_silence_ns(buffer) < SILENT_NS &&
           (buffer->count == 1 ||
            buffer_entry(buffer, 0)->stamp_ns - buffer_entry(buffer, 1)->stamp_ns < SILENT_NS);
}

static void end_drain(struct analysis *analysis)
{
    struct buffer *buffer = &analysis->buffer;
    int64_t now_ns = analysis->now_ns;
    buffer->draining = false;
    bool vague = buffer_clock_width_ns(&buffer->clock) > 2 * SURVEY_STEP_NS;
    bool awake = is_awake(buffer);
    if (buffer->survey_ns && (!vague || !awake || now_ns - buffer->survey_ns > SILENT_NS)) {
        buffer->surveyed_ns = awake ? now_ns : 0;
        buffer->survey_ns = 0;
    } else if (!buffer->survey_ns && vague && awake && analysis->start_ns != NEVER &&
               now_ns - buffer->surveyed_ns > SURVEY_EVERY_NS) {
        buffer->survey_ns = now_ns;
    }
    buffer->comparing = buffer_wants_comparison(analysis);
}

void buffer_take_drain(struct analysis *analysis, const struct reading *drain)
{
    struct buffer *buffer = &analysis->buffer;
    /* Its clock was set back. */
    if (drain->stamp_ns && buffer->count > 0 && drain->stamp_ns < buffer_entry(buffer, 0)->stamp_ns)
        buffer_reset(buffer);
    if (buffer->heard_ns == 0) {
        buffer->heard_ns = drain->time_ns;
        buffer->spacing_ns = USUAL_SPACING_NS;
    }
    buffer->drain = *drain;
    buffer->draining = buffer->fresh = drain->stamp_ns != 0;
    if (!buffer->draining)
        end_drain(analysis);
}

static void keep(struct analysis *analysis, struct power_entry entry)
{
    struct buffer *buffer = &analysis->buffer;
    int64_t gap_ns =
        buffer->count ? entry.stamp_ns - buffer_entry(buffer, 0)->stamp_ns : USUAL_SPACING_NS;
    if (gap_ns <= 0 || entry.power_w <= 0 || entry.power_w > analysis_most_w(analysis))
        return;
    /* A missing entry doubles a gap, and says nothing of the spacing. */
    if (gap_ns < buffer->spacing_ns * 3 / 2)
        buffer->spacing_ns =
            max_ns(NS_PER_MS, buffer->spacing_ns + (gap_ns - buffer->spacing_ns) / 16);
    buffer->dozes |=
        gap_ns > DRAIN_NS && gap_ns < LONGEST_DOZE_NS && buffer->heard_ns == buffer->drain.time_ns;
    buffer->entries[buffer->count++ % ENTRY_CAPACITY] = entry;
    if (buffer->count - buffer->delivered > ENTRY_CAPACITY - 1)
        buffer->delivered++;
    buffer_judge_repeats(analysis);
}

void buffer_take_entry(struct analysis *analysis, const struct reading *entry)
{
    struct buffer *buffer = &analysis->buffer;
    if (buffer->fresh)
        buffer_clock_learn(&buffer->clock, &buffer->drain, entry->stamp_ns);
    buffer->fresh = false;
    if (buffer->clock.read_ns == 0)
        return;
    /* An entry from a drain that was not reported can be little newer than the last that was. */
    if (entry->stamp_ns + buffer->clock.least_ns < analysis->now_ns + REPORT_NS + SILENT_NS)
        keep(analysis, (struct power_entry){entry->stamp_ns, reading_w(entry)});
    if (buffer->draining && entry->stamp_ns == buffer->drain.stamp_ns)
        end_drain(analysis);
}

bool buffer_serves(const struct analysis *analysis, bool others)
{
    const struct buffer *buffer = &analysis->buffer;
    if (buffer->heard_ns == 0)
        return false;
    int64_t silence_ns = buffer_silence_ns(buffer);
    if (buffer->count > 0 && is_dozing(analysis, buffer_entry(buffer, 0)))
        silence_ns -= LONGEST_DOZE_NS;
    if (!others)
        return silence_ns < LONGEST_HOLE_NS;
    /* Entries far apart are of use only for idle time. */
    if (buffer->count > 1 && !is_awake(buffer) && !is_dozing(analysis, buffer_entry(buffer, 1)) &&
        analysis->source != SOURCE_BUFFER)
        return false;
    bool checkable = answers(analysis, SOURCE_INSTANT);
    return buffer->count > 0 && silence_ns < SILENT_NS &&
           (!checkable || (buffer->proved && buffer->verdict != BUFFER_REPEATS &&
                           analysis->now_ns >= buffer->aside_until_ns));
}

static void deliver_repeat(struct analysis *analysis, const struct power_entry *entry,
                           int64_t gap_ns)
{
    int64_t time_ns = host_ns(&analysis->buffer, entry);
    struct reading instant = {READING_INSTANT, time_ns, .previous_ns = time_ns - gap_ns,
                              .value = (uint64_t)llround(entry->power_w / POWER_UNIT_W)};
    polled_take(analysis, &instant, !analysis->buffer.polling);
    analysis->buffer.polling = true;
}

static void deliver(struct analysis *analysis, const struct power_entry *entry,
                    const struct power_entry *before)
{
    const struct channel *channel = analysis->channel;
    const struct buffer *buffer = &analysis->buffer;
    int64_t gap_ns = entry->stamp_ns - before->stamp_ns;
    if (buffer->verdict == BUFFER_REPEATS) {
        deliver_repeat(analysis, entry, gap_ns);
        return;
    }
    double spacing_s = seconds(buffer->spacing_ns), late_s = 0;
    struct sample sample = {host_ns(buffer, entry) - LATE_NS,
                            (float)entry->power_w,
                            {RESPONSE_FILTER, (float)spacing_s, FILTER_S}};
    /* Once surveyed, the clock's error is a part of the lag's. */
    int64_t vague_ns = max_ns(0, buffer_clock_width_ns(&buffer->clock) - 2 * SURVEY_STEP_NS);
    double timing_s = seconds(vague_ns) / sqrt(12);
    if (channel->period_ns < 2 * USUAL_SPACING_NS) {
        /* Where instant power is as quick as the buffer, an entry may be a copy of any age. */
        sample.response = instant_response(channel, spacing_s);
        sample.time_ns -= channel->period_ns / 2 - LATE_NS;
        timing_s = hypot(timing_s, spacing_s / sqrt(12));
    } else if (buffer->verdict == BUFFER_UNKNOWN) {
        late_s = seconds(channel->period_ns) / 2;
    }
    if (gap_ns > WAKING_NS && gap_ns < LONGEST_DOZE_NS && shape_has_power(&analysis->shape) &&
        is_dozing(analysis, before))
        shape_hold(analysis, sample.time_ns - WAKING_NS, before->power_w);
    sample.response.timing_s = (float)timing_s;
    sample.response.assumed_delay_s = (float)seconds(LATE_NS);
    shape_add(analysis, &sample, late_s);
}

void buffer_deliver(struct analysis *analysis, double missed_w)
{
    struct buffer *buffer = &analysis->buffer;
    if (buffer->count == 0 || buffer->survey_ns ||
        (buffer->comparing && answers(analysis, SOURCE_INSTANT)))
        return;
    for (; buffer->delivered < buffer->count; buffer->delivered++) {
        uint64_t age = buffer->count - 1 - buffer->delivered;
        struct power_entry entry = *buffer_entry(buffer, age);
        if (host_ns(buffer, &entry) < analysis->opened_ns - PROLOGUE_NS && age > 0)
            continue;
        entry.power_w = fmax(entry.power_w + missed_w, entry.power_w / 2);
        analysis->shape.doubt_w = buffer->doubt_w;
        deliver(analysis, &entry, buffer_entry(buffer, age + (buffer->delivered > 0)));
        analysis->shape.doubt_w = 0;
    }
    /* A load would have woken the board, so it is still idle. */
    const struct power_entry *newest = buffer_entry(buffer, 0);
    if (is_dozing(analysis, newest) && buffer_silence_ns(buffer) > SILENT_NS)
        shape_hold(analysis, buffer->drain.time_ns - WAKING_NS, newest->power_w);
}

static struct request plan_drain(const struct analysis *analysis)
{
    const struct buffer *buffer = &analysis->buffer;
    int64_t drained_ns = buffer->drain.time_ns, spacing_ns = buffer->spacing_ns;
    if (buffer->heard_ns == 0)
        return (struct request){0};
    if (buffer->survey_ns)
        return (struct request){0, SURVEY_STEP_NS};
    if (analysis->source != SOURCE_BUFFER) {
        bool hopeless = buffer->verdict == BUFFER_REPEATS || is_stopping(analysis);
        bool dead = buffer_silence_ns(buffer) > BUFFER_HOLDS_NS;
        return (struct request){hopeless ? NEVER : drained_ns + DRAIN_NS * (dead ? 4 : 1)};
    }
    if (buffer->count == 0)
        return (struct request){drained_ns + spacing_ns};
    if (is_stopping(analysis) || analysis->pace & PACE_HURRY) {
        int64_t next_ns = buffer_entry(buffer, 0)->stamp_ns + buffer->clock.most_ns + spacing_ns;
        next_ns -= is_stopping(analysis)
                       ? min_ns(buffer_clock_width_ns(&buffer->clock), spacing_ns) / 2
                       : 0;
        if (buffer_silence_ns(buffer) > SILENT_NS)
            return (struct request){0, 2 * spacing_ns};
        return (struct request){next_ns, spacing_ns / (is_stopping(analysis) ? 8 : 4),
                                min_ns(drained_ns + REPORT_NS, next_ns + SILENT_NS)};
    }
    if (analysis->start_ns > drained_ns + DRAIN_NS)
        return (struct request){drained_ns + DRAIN_NS};
    /*
     * Drains come just after the times of the record's rows, so that a killed run loses the least.
     */
    int64_t grid_ns = analysis->start_ns + 2 * spacing_ns - 2 * DRAIN_NS;
    int64_t due_ns =
        drained_ns + DRAIN_NS - (drained_ns + spacing_ns - grid_ns) % DRAIN_NS + spacing_ns;
    /* The curve waits for the entries around a count. */
    int64_t counted_ns = level_awaits_ns(analysis);
    if (counted_ns < due_ns && drained_ns < counted_ns + 2 * spacing_ns)
        due_ns = min_ns(due_ns, max_ns(counted_ns + 2 * spacing_ns, drained_ns + DRAIN_NS / 5));
    return (struct request){due_ns};
}

void buffer_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT])
{
    requests[SOURCE_BUFFER] = plan_drain(analysis);
    if (analysis->buffer.comparing)
        requests[SOURCE_INSTANT] = (struct request){0};
    /* These calls show whether the board has any sensor at all. */
    for (enum source source = SOURCE_INSTANT; source < SOURCE_AUTO; source += 2)
        if (analysis->source == SOURCE_BUFFER && !answers(analysis, SOURCE_COUNTER) &&
            !analysis->health[SOURCE_INSTANT].worked && !analysis->health[source].worked)
            requests[source] = (struct request){0};
}
