#include "analysis/state.h"

void analysis_warn(struct analysis *analysis, const char *code, const char *what, const char *fix)
{
    analysis->setup.notify(analysis->setup.context, code, what, fix);
}

/*
 * A GPU that has just woken gives wild readings. Once it has given a sound one, readings above its
 * stated limit are believed.
 */
double analysis_most_w(const struct analysis *analysis)
{
    const struct channel *channel = analysis->channel;
    bool outranks = channel->kind == JOULES_KIND_GPU && channel->power_limit_w > 0 &&
                    shape_has_power(&analysis->shape);
    return channel->max_power_w * (outranks ? 4 : 1);
}

void source_rest(struct analysis *analysis, enum source source, int64_t until_ns)
{
    if (analysis->source == source)
        analysis->source = SOURCE_AUTO;
    analysis->health[source].resting = true;
    analysis->health[source].retry_ns = until_ns;
}

/* A counter on trial that is not in use has failed, and can check nothing. */
bool has_counter(const struct analysis *analysis)
{
    return analysis->source != SOURCE_COUNTER && !analysis->channel->counter_on_trial &&
           answers(analysis, SOURCE_COUNTER);
}

bool level_is_lossless(const struct analysis *analysis)
{
    return has_counter(analysis) && !analysis->level.lossy;
}

int64_t buffer_silence_ns(const struct buffer *buffer)
{
    if (buffer->count == 0)
        return buffer->drain.time_ns - buffer->heard_ns;
    return buffer->drain.time_ns - (buffer_entry(buffer, 0)->stamp_ns + buffer->clock.most_ns) -
           buffer->spacing_ns;
}

bool buffer_has_stopped(const struct buffer *buffer)
{
    return buffer->count > 0 && buffer_silence_ns(buffer) > SILENT_NS;
}

double shape_ceiling_w(const struct analysis *analysis)
{
    double limit_w = analysis->channel->power_limit_w, highest_w = analysis->shape.highest_w;
    return limit_w > 0 ? fmax(limit_w, highest_w) : 1.5 * highest_w;
}

double shape_floor_w(const struct analysis *analysis)
{
    return fmin(analysis->shape.lowest_w, 0.15 * shape_ceiling_w(analysis));
}

double shape_swing_w(const struct analysis *analysis, double power_w)
{
    return fmax(shape_ceiling_w(analysis) - power_w, power_w - shape_floor_w(analysis));
}

bool shape_is_idle(const struct analysis *analysis, double power_w)
{
    double limit_w = analysis->channel->power_limit_w;
    return power_w < (limit_w > 0 ? limit_w / 3 : 1.5 * analysis->shape.lowest_w);
}
