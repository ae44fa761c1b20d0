#include "analysis/buffer_check.h"

#include <stdlib.h>

#define COMPARE_NS (5 * NS_PER_S)
#define CLOSE_COMPARE_NS (400 * NS_PER_MS)
#define ASIDE_NS (5 * NS_PER_S)
/* NVIDIA states its readings to within 5 W or 5%, so two of them can be twice that apart. */
#define GROSS_PART 0.1
#define GROSS_W 4.0

enum { CHANGES_TO_JUDGE = 6, STRIKES_TO_WARN = 3, MOST_STRIKES = 60 };

/* A buffer that only repeats instant power changes a whole number of its periods apart. */
void buffer_judge_repeats(struct analysis *analysis)
{
    struct buffer *buffer = &analysis->buffer;
    int64_t period_ns = analysis->channel->period_ns;
    /* Where power is updated as often as the buffer is filled, repeating it loses nothing. */
    if (period_ns < 2 * USUAL_SPACING_NS)
        buffer->verdict = BUFFER_FINE;
    if (buffer->verdict != BUFFER_UNKNOWN || buffer->count < 2 ||
        buffer_entry(buffer, 0)->power_w == buffer_entry(buffer, 1)->power_w)
        return;
    int64_t stamp_ns = buffer_entry(buffer, 0)->stamp_ns, gap_ns = stamp_ns - buffer->change_ns;
    int64_t last_gap_ns = stamp_ns - buffer_entry(buffer, 1)->stamp_ns;
    buffer->change_ns = stamp_ns;
    if (gap_ns > 10 * period_ns || last_gap_ns >= period_ns)
        return;

    int64_t cycles = (gap_ns + period_ns / 2) / period_ns;
    if (gap_ns < period_ns / 3)
        buffer->verdict = BUFFER_FINE;
    else if (cycles <= 1 || llabs(gap_ns - cycles * period_ns) <= last_gap_ns * 5 / 4 + gap_ns / 50)
        buffer->changes++;
    else
        buffer->changes = 0;
    if (buffer->changes >= CHANGES_TO_JUDGE)
        buffer->verdict = BUFFER_REPEATS;
}

/* Instant power that sees all the time can show up a load in step with the buffer. */
static bool instant_is_level(const struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    return channel->window_ns >= channel->period_ns && !level_is_lossless(analysis);
}

bool buffer_wants_comparison(const struct analysis *analysis)
{
    const struct buffer *buffer = &analysis->buffer;
    if (analysis->setup.source == SOURCE_BUFFER || buffer->count == 0 ||
        buffer->verdict == BUFFER_REPEATS)
        return false;
    bool busy = !shape_is_idle(analysis, buffer_entry(buffer, 0)->power_w);
    bool closely = !buffer->proved || buffer->strikes > 0 || buffer_has_stopped(buffer) ||
                   (instant_is_level(analysis) &&
                    (is_watched(analysis) || busy || analysis->source != SOURCE_BUFFER));
    return analysis->now_ns - buffer->compared_ns > (closely ? CLOSE_COMPARE_NS : COMPARE_NS);
}

/* What the recent entries allow an instant reading to be. */
struct power_range {
    double low_w, high_w;
    double mean_w;
    double jump_w; /* The mean change from one entry to the next. */
    double most_jump_w;
};

/* Of the means of `width` entries, over the entries within `reach_ns` of the newest. */
static struct power_range recent_range(const struct buffer *buffer, uint64_t width,
                                       int64_t reach_ns)
{
    struct power_range range = {INFINITY, 0};
    uint64_t held = buffer->count < ENTRY_CAPACITY ? buffer->count : ENTRY_CAPACITY, age = 0;
    int64_t from_ns = buffer_entry(buffer, 0)->stamp_ns - reach_ns;
    width = width < held ? width : held;
    for (; age + width <= held && (age < 2 || buffer_entry(buffer, age - 1)->stamp_ns > from_ns);
         age++) {
        double mean_w = 0;
        for (uint64_t i = age; i < age + width; i++)
            mean_w += buffer_entry(buffer, i)->power_w / (double)width;
        range.low_w = fmin(range.low_w, mean_w);
        range.high_w = fmax(range.high_w, mean_w);
        double jump_w = fabs(buffer_entry(buffer, age)->power_w -
                             buffer_entry(buffer, age + (age + 1 < held))->power_w);
        range.mean_w += buffer_entry(buffer, age)->power_w;
        range.jump_w += jump_w;
        range.most_jump_w = fmax(range.most_jump_w, jump_w);
    }
    range.mean_w /= (double)age;
    range.jump_w /= (double)age;
    return range;
}

static int64_t oldest_ns(const struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    return max_ns(channel->period_ns, channel->slow_period_ns) + USUAL_SPACING_NS;
}

static bool agrees_roughly(const struct analysis *analysis, double instant_w)
{
    struct power_range range =
        recent_range(&analysis->buffer, 1, oldest_ns(analysis) + NS_PER_S / 2);
    return instant_w >= range.low_w * (1 - GROSS_PART) - GROSS_W &&
           instant_w <= range.high_w * (1 + GROSS_PART) + GROSS_W;
}

bool buffer_is_proved_by(const struct analysis *analysis, const struct reading *instant)
{
    const struct buffer *buffer = &analysis->buffer;
    return buffer->comparing && !buffer->proved && buffer->strikes <= 1 &&
           buffer_silence_ns(buffer) <= 0 && agrees_roughly(analysis, reading_w(instant));
}

/*
 * A load nearly in step with the buffer makes its entries drift around the true power. If
 * instant power lies clearly outside them all, it takes over. Short of that, the difference is
 * doubt.
 */
static double check_level(struct analysis *analysis, double instant_w)
{
    struct buffer *buffer = &analysis->buffer;
    /* Recorded windows are as short as four fifths of the expected one. */
    uint64_t width = (uint64_t)llround(0.8 * seconds(analysis->channel->window_ns) /
                                       seconds(buffer->spacing_ns));
    struct power_range range = recent_range(buffer, width, oldest_ns(analysis));
    double excess_w = instant_w - fmax(range.low_w, fmin(instant_w, range.high_w));
    double missed_w = instant_w - range.mean_w;
    bool smooth = is_smooth(range.most_jump_w, range.jump_w, range.mean_w);
    bool outside = fabs(excess_w) > GAIN_TOLERANCE * instant_w + GROSS_W;
    /*
     * Entries that mostly agree with one another may have a few spikes, where they meet the load's
     * edge.
     */
    bool level = smooth || (outside && range.jump_w < fabs(missed_w) / 2);
    outside &= level;
    buffer->doubt_w = fmax(level ? fabs(missed_w) : 0, buffer->doubt_w / 2);
    /* Once, it may be a change of load that the entries have yet to show. */
    buffer->misses = outside ? buffer->misses + 1 : 0;
    if (buffer->misses < 2 && !(outside && analysis->source != SOURCE_BUFFER))
        return NAN;
    buffer->aside_until_ns = analysis->now_ns + ASIDE_NS;
    return analysis->source == SOURCE_BUFFER ? missed_w : NAN;
}

double buffer_compare(struct analysis *analysis, const struct reading *instant)
{
    struct buffer *buffer = &analysis->buffer;
    if (!buffer->comparing)
        return NAN;
    buffer->comparing = false;
    buffer->compared_ns = analysis->now_ns;
    double instant_w = reading_w(instant);
    bool current = buffer->proved && buffer_silence_ns(buffer) < 3 * USUAL_SPACING_NS;
    if (current && instant_is_level(analysis))
        return check_level(analysis, instant_w);
    if (agrees_roughly(analysis, instant_w)) {
        buffer->strikes -= buffer->strikes > 0;
        buffer->proved = buffer->strikes == 0;
    } else if (!(current && level_is_lossless(analysis))) {
        /* With a counter to set the level, a buffer that has once agreed need not again. */
        buffer->proved = false;
        buffer->strikes += buffer->strikes < MOST_STRIKES;
        if (buffer->strikes == STRIKES_TO_WARN)
            analysis_warn(analysis, "buffer",
                          "has a power buffer that disagrees with its power reading",
                          "None is needed: the power reading is used instead.");
    }
    return NAN;
}
