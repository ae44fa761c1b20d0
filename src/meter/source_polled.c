/* A power value that the sensor replaces once a period: instant power, or the 1 s average. */
#include "meter/sources.h"

#include <math.h>

/* The phase fit needs each update's time to within this. */
#define FINE_STEP_NS (1500 * NS_PER_US)

static int64_t window_ns(const struct track *track)
{
    const struct channel *channel = &track->port->channel;
    int64_t period_ns = track->polled.cadence.period_ns;
    if (track->source == SOURCE_AVERAGE)
        return NS_PER_S;
    return channel->window_ns >= channel->period_ns ? period_ns
                                                    : min_ns(channel->window_ns, period_ns);
}

/* How far behind now the next update can reach. */
static int64_t reach_ns(const struct track *track)
{
    int64_t period_ns = track->polled.cadence.period_ns;
    return period_ns + max_ns(0, window_ns(track) - period_ns) / 2;
}

void polled_reset(struct track *track, double power_w, int64_t now_ns)
{
    int64_t period_ns = track->port->channel.period_ns;
    cadence_init(&track->polled.cadence, period_ns ? period_ns : 100 * NS_PER_MS, now_ns);
    track->polled.value_w = power_w;
    track->polled.fresh = true;
}

void polled_observe(struct track *track, int64_t before_ns, int64_t after_ns, double power_w)
{
    struct cadence *cadence = &track->polled.cadence;
    double previous_w = track->polled.value_w;
    track->polled.value_w = power_w;
    if (power_w != previous_w) {
        bool next = after_ns - cadence->change_ns < 2.5 * cadence->period_ns;
        track->polled.run_length = next ? (int)min_ns(track->polled.run_length + 1, 100) : 0;
    }
    if (after_ns - reach_ns(track) - track->horizon_ns > LONGEST_HOLE_NS)
        crosscheck_bridge(track, after_ns - reach_ns(track),
                          power_w * seconds(reach_ns(track) - cadence->period_ns / 2));

    if (!cadence_observe(cadence, before_ns, after_ns, power_w != previous_w)) {
        /* With no update to go by, only the time that the next cannot reach is certain. */
        int64_t certain_ns = before_ns - reach_ns(track);
        if (!cadence->locked && (certain_ns - track->horizon_ns >= cadence->period_ns ||
                                 certain_ns >= track->run->stop_ns)) {
            trace_hold(track, certain_ns, power_w, 0);
            track->polled.fresh = true;
        }
        return;
    }

    if (track->polled.fresh)
        trace_hold(track, cadence->update_ns - reach_ns(track), previous_w, 0);
    track->polled.fresh = false;
    trace_reading(track, &(struct reading){cadence->update_ns, (float)power_w,
                                           (float)seconds(window_ns(track)),
                                           (float)seconds(cadence->period_ns),
                                           (float)seconds(max_ns(cadence->timing_ns, 1))});
}

static void schedule(struct track *track, int64_t now_ns)
{
    const struct cadence *cadence = &track->polled.cadence;
    int64_t step_ns = max_ns(track->run->has_phases ? 0 : cadence->period_ns / 16, FINE_STEP_NS);
    /* On some boards a read spins for milliseconds. */
    step_ns = max_ns(step_ns, min_ns(5 * track->polled.cost_ns, cadence->period_ns / 2));
    track->due_ns = cadence_next_ns(cadence, now_ns, step_ns);
}

static enum read_status begin(struct track *track)
{
    double power_w = 0;
    enum read_status status = track_read_power(track, track_domain(track), &power_w);
    if (status != READ_OK)
        return status;
    int64_t now_ns = track_now_ns(track);
    polled_reset(track, power_w, now_ns);
    if (isnan(track->trace.power_w)) {
        int64_t end_ns = now_ns - reach_ns(track);
        trace_gap(track, end_ns - track->polled.cadence.period_ns);
        trace_hold(track, end_ns, power_w, 0);
    }
    schedule(track, now_ns);
    return READ_OK;
}

static enum read_status poll_power(struct track *track)
{
    double power_w = 0;
    int64_t before_ns = track_now_ns(track);
    enum read_status status = track_read_power(track, track_domain(track), &power_w);
    int64_t after_ns = track_now_ns(track);
    if (status == READ_OK) {
        /* Follows the cheapest recent calls: one slow call says more of the scheduler. */
        int64_t cost_ns = track->polled.cost_ns;
        track->polled.cost_ns =
            min_ns(after_ns - before_ns, cost_ns + cost_ns / 4 + 50 * NS_PER_US);
        polled_observe(track, before_ns, after_ns, power_w);
    }
    schedule(track, after_ns);
    return status;
}

const struct source_methods polled_source = {begin, poll_power};
