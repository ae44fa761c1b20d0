/*
 * Power that has no updates worth following: it is fresh at every read, or is cached by the read
 * itself. It is sampled at uneven times, so that no periodic load keeps step with the samples.
 */
#include "meter/sources.h"

#include <math.h>

/* A reading that is said to average nothing still stands for a moment. */
#define LEAST_WINDOW_NS NS_PER_MS
/* Not 0, so that the phase fit finds out how much a reading really averages. */
#define TIMING_S 0.0005F
#define LEAST_STEP_NS (2 * NS_PER_MS)
/* A read can cost transfers on a slow bus, so what no total needs is read less often. */
#define ASIDE_STEP_NS (100 * NS_PER_MS)
/* How far back the first reading is taken to hold, for the record's first row. */
#define PROLOGUE_NS (200 * NS_PER_MS)

static int64_t window_ns(const struct track *track)
{
    return max_ns(track->port->channel.window_ns, LEAST_WINDOW_NS);
}

void sampled_start(struct track *track, struct trial_sample sample)
{
    if (!isnan(track->trace.power_w)) {
        sampled_observe(track, sample);
        return;
    }
    int64_t end_ns = sample.time_ns - window_ns(track) / 2;
    trace_gap(track, end_ns - PROLOGUE_NS);
    trace_hold(track, end_ns, sample.power_w, 0);
    track->sampled.time_ns = sample.time_ns;
}

void sampled_observe(struct track *track, struct trial_sample sample)
{
    int64_t period_ns = sample.time_ns - max_ns(track->sampled.time_ns, track->horizon_ns);
    track->sampled.time_ns = sample.time_ns;
    if (period_ns > max_ns(LONGEST_HOLE_NS, 2 * window_ns(track))) {
        trace_hole(track, sample.time_ns - window_ns(track));
        period_ns = window_ns(track);
    }
    if (period_ns > 0)
        trace_reading(track, &(struct reading){sample.time_ns, (float)sample.power_w,
                                               (float)seconds(window_ns(track)),
                                               (float)seconds(period_ns), TIMING_S});
}

static void schedule(struct track *track, int64_t now_ns)
{
    int64_t step_ns = track->port->channel.sample_ns, start_ns = track->run->start_ns;
    if (track->aside)
        step_ns = max_ns(step_ns, ASIDE_STEP_NS);
    else if (track->run->has_phases)
        step_ns /= 2;
    /* A job's power rises just after the start, and a brief job needs samples too. */
    if (start_ns != NEVER || now_ns - track->sampled.began_ns < step_ns)
        step_ns = clamp_ns((now_ns - min_ns(start_ns, now_ns)) / 4, LEAST_STEP_NS, step_ns);
    /* Multiples of the golden ratio fall evenly, and never repeat. */
    double part = fmod((double)track->sampled.count++ * 0.6180339887498949, 1);
    track->due_ns = now_ns + (int64_t)((double)step_ns * (0.6 + 0.8 * part));
}

static enum read_status take(struct track *track,
                             void (*use)(struct track *track, struct trial_sample sample))
{
    double power_w = 0;
    int64_t before_ns = track_now_ns(track);
    enum read_status status = track_read_power(track, track_domain(track), &power_w);
    int64_t after_ns = track_now_ns(track);
    if (status == READ_OK)
        use(track, (struct trial_sample){(before_ns + after_ns) / 2, power_w});
    schedule(track, after_ns);
    return status;
}

static enum read_status begin(struct track *track)
{
    track->sampled.began_ns = track_now_ns(track);
    return take(track, sampled_start);
}

static enum read_status poll_power(struct track *track)
{
    return take(track, sampled_observe);
}

const struct source_methods sampled_source = {begin, poll_power};
