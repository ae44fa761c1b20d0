/* Power that has no updates worth following. It is sampled at uneven times. */
#include "analysis/power.h"
#include "analysis/shape.h"

/* A reading that is said to average nothing still stands for a moment. */
#define LEAST_WINDOW_NS NS_PER_MS
#define TIMING_S 0.0005F
#define LEAST_STEP_NS (2 * NS_PER_MS)
/* A read can cost transfers on a slow bus, so what no total needs is read less often. */
#define ASIDE_STEP_NS (100 * NS_PER_MS)
/* How far back the first reading is taken to hold, for the record's first row. */
#define PROLOGUE_NS (200 * NS_PER_MS)

void sampled_add(struct analysis *analysis, int64_t time_ns, double power_w)
{
    struct shape *shape = &analysis->shape;
    int64_t window_ns = max_ns(analysis->channel->window_ns, LEAST_WINDOW_NS);
    int64_t period_ns = time_ns - max_ns(analysis->sampled.time_ns, shape_end_ns(shape));
    analysis->sampled.time_ns = time_ns;
    if (!shape_has_power(shape)) {
        shape_gap(analysis, time_ns - window_ns / 2 - PROLOGUE_NS);
        shape_hold(analysis, time_ns - window_ns / 2, power_w);
        return;
    }
    if (period_ns > max_ns(LONGEST_HOLE_NS, 2 * window_ns))
        period_ns = window_ns;
    struct response response = {RESPONSE_WINDOW, (float)seconds(period_ns),
                                (float)seconds(window_ns), TIMING_S};
    if (period_ns > 0)
        shape_add(analysis, &(struct sample){time_ns, (float)power_w, response}, 0);
}

void sampled_take(struct analysis *analysis, const struct reading *reading)
{
    sampled_add(analysis, reading_middle_ns(reading), reading_w(reading));
}

struct request sampled_plan(const struct analysis *analysis)
{
    int64_t step_ns = analysis->channel->sample_ns, now_ns = analysis->now_ns;
    if (analysis->pace & PACE_ASIDE)
        step_ns = max_ns(step_ns, ASIDE_STEP_NS);
    else if (analysis->pace & PACE_PHASES)
        step_ns /= 2;
    /* A job's power rises just after the start, and a brief job needs samples too. */
    if (analysis->start_ns != NEVER || now_ns - analysis->opened_ns < step_ns)
        step_ns =
            clamp_ns((now_ns - min_ns(analysis->start_ns, now_ns)) / 4, LEAST_STEP_NS, step_ns);
    bool hurried = is_stopping(analysis) && analysis->sampled.time_ns < analysis->stop_ns;
    return (struct request){0, hurried ? 0 : step_ns, .uneven = true};
}
