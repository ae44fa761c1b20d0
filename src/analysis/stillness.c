#include "analysis/stillness.h"

/* Real readings have been seen to repeat 14 times at idle, and never under load. */
#define WARY_NS (300 * NS_PER_MS)
#define STILL_NS (500 * NS_PER_MS)
#define IDLE_STILL_NS (1500 * NS_PER_MS)
/* After this, the usual checks of the counter are often enough. */
#define LONGEST_ASKING_NS (5 * NS_PER_S)

enum { WARY_SAMPLES = 3, STILL_SAMPLES = 8, USUAL_RUNS = 8 };
/* How many times the usual length of a run is unusual, and how many rules out chance. */
enum { UNUSUAL_RUNS = 10, IMPOSSIBLE_RUNS = 25 };
/* Of the last 32 samples. White noise reverses in two of three. */
enum { REVERSALS_OF_NOISE = 8 };
/* One change may only be a move to another frozen source. */
enum { CHANGES_TO_THAW = 3 };

void stillness_watch(struct analysis *analysis, double power_w, int64_t end_ns)
{
    const struct shape *shape = &analysis->shape;
    struct stillness *stillness = &analysis->stillness;
    double jump_w = power_w - shape->power_w, before_w = shape->power_w - shape->earlier_w;
    bool wavers =
        jump_w * before_w < 0 && fmax(fabs(jump_w), fabs(before_w)) < MOST_NOISE * power_w;
    stillness->reversals = stillness->reversals << 1 | wavers;
    if (jump_w == 0) {
        stillness->count += stillness->count < INT32_MAX;
        stillness->changes = 0;
        return;
    }
    stillness->noisy |= __builtin_popcount(stillness->reversals) >= REVERSALS_OF_NOISE;
    if (fabs(jump_w) < 5 * MOST_NOISE * power_w) {
        stillness->runs += stillness->runs < USUAL_RUNS;
        stillness->run_length += (stillness->count - stillness->run_length) / stillness->runs;
    } else if (!shape_is_idle(analysis, power_w) && stillness->noisy) {
        /* Under load, every power wavers. */
        stillness->runs = USUAL_RUNS;
        stillness->run_length = fmin(stillness->run_length + 1, 2);
    } else {
        stillness->runs = 0;
    }
    stillness->since_ns = end_ns;
    stillness->count = 1;
    stillness->changes += stillness->changes < CHANGES_TO_THAW;
    stillness->frozen &= stillness->changes < CHANGES_TO_THAW;
}

static bool has_stood(const struct analysis *analysis, int samples, int64_t length_ns)
{
    const struct stillness *stillness = &analysis->stillness;
    return analysis->source != SOURCE_COUNTER && !analysis->channel->sample_ns &&
           !analysis->channel->logged_ns && !stillness->frozen &&
           shape_has_power(&analysis->shape) && stillness->count >= samples &&
           shape_end_ns(&analysis->shape) - stillness->since_ns >= length_ns;
}

static bool is_cleared(const struct stillness *stillness)
{
    return stillness->cleared_ns > stillness->since_ns;
}

static bool has_outlasted(const struct analysis *analysis, int runs, int64_t length_ns)
{
    const struct stillness *stillness = &analysis->stillness;
    return stillness->runs == USUAL_RUNS && has_stood(analysis, 1, length_ns) &&
           stillness->count > runs * stillness->run_length;
}

bool readings_are_unusually_still(const struct analysis *analysis)
{
    return analysis->stillness.noisy && has_outlasted(analysis, UNUSUAL_RUNS, 0);
}

bool readings_have_paused(const struct analysis *analysis)
{
    return has_stood(analysis, 2, 0) || buffer_has_stopped(&analysis->buffer);
}

bool readings_may_be_frozen(const struct analysis *analysis)
{
    return has_stood(analysis, WARY_SAMPLES, WARY_NS) && !is_cleared(&analysis->stillness) &&
           (analysis->stillness.noisy || buffer_has_stopped(&analysis->buffer));
}

bool readings_are_still(const struct analysis *analysis)
{
    return has_stood(analysis, STILL_SAMPLES, STILL_NS);
}

bool stillness_needs_count(const struct analysis *analysis)
{
    const struct stillness *stillness = &analysis->stillness;
    if (!is_cleared(stillness))
        return readings_are_still(analysis) ||
               (is_stopping(analysis) && readings_may_be_frozen(analysis));
    /* The longer the counter has confirmed the readings, the less often it is asked. */
    int64_t confirmed_ns = stillness->cleared_ns - stillness->since_ns;
    return readings_are_still(analysis) && !is_stopping(analysis) &&
           confirmed_ns < LONGEST_ASKING_NS &&
           analysis->now_ns - stillness->cleared_ns > confirmed_ns;
}

void stillness_hear_counter(struct analysis *analysis, int64_t time_ns)
{
    struct stillness *stillness = &analysis->stillness;
    if (!stillness_needs_count(analysis)) {
        stillness->asked_ns = 0;
    } else if (stillness->asked_ns == 0) {
        stillness->asked_ns = time_ns;
    } else if (time_ns - stillness->asked_ns > 2 * COUNTER_PERIOD_NS) {
        stillness->asked_ns = 0;
        stillness->cleared_ns = time_ns;
    }
}

bool readings_are_frozen(const struct analysis *analysis)
{
    const struct stillness *stillness = &analysis->stillness;
    if (level_is_lossless(analysis))
        return false;
    bool idle = shape_is_idle(analysis, analysis->shape.power_w);
    /* A buffer that does not doze has no reason to stop. */
    bool stopped = buffer_has_stopped(&analysis->buffer) && !analysis->channel->slow_period_ns &&
                   !analysis->buffer.dozes;
    return has_outlasted(analysis, IMPOSSIBLE_RUNS, IDLE_STILL_NS) ||
           (stillness_needs_count(analysis) &&
            ((stillness->noisy && !idle) || (stopped && stillness->runs > 0)));
}
