/*
 * An energy counter as the curve. One that is current at every read (RAPL) is simply polled. One
 * that moves once a period may be costly to read, so it is read seldom, except to find an
 * update at each end of the run and while windows are in use.
 */
#include "meter/sources.h"

#include <math.h>

#define EXACT_POLL_NS (100 * NS_PER_MS)
#define EXACT_WINDOW_POLL_NS (20 * NS_PER_MS)
#define STEPPED_POLL_NS NS_PER_S
#define STILL_NS NS_PER_S

double counter_advance_j(const struct track *track, uint64_t ticks, int64_t now_ns)
{
    const struct channel *channel = &track->port->channel;
    uint64_t previous = track->counter.ticks;
    if (ticks < previous && (channel->counter_range == 0 || previous > channel->counter_range))
        return NAN;
    uint64_t advance =
        ticks >= previous ? ticks - previous : channel->counter_range - previous + ticks;
    double energy_j = (double)advance * channel->counter_unit_j;
    /* The slack allows for a value that was late, or a counter that is rewritten in bursts. */
    double possible_j = track_most_w(track) * (seconds(now_ns - track->counter.time_ns) + 1);
    return energy_j <= possible_j ? energy_j : NAN;
}

bool counter_may_have_lapped(const struct track *track, int64_t now_ns)
{
    const struct channel *channel = &track->port->channel;
    double plausible_w = fmin(channel->max_power_w, fmax(2 * track->ceiling_w, 500));
    double lap_j =
        fmax(channel->counter_lap_j, (double)channel->counter_range * channel->counter_unit_j);
    double unread_s = seconds(now_ns - track->counter.read_ns);
    return lap_j > 0 && unread_s > 1 && unread_s * plausible_w > lap_j;
}

static bool is_wanted(const struct run *run, int64_t now_ns)
{
    return run->has_windows || now_ns < run->hurry_until_ns;
}

int64_t counter_poll_ns(const struct track *track, int64_t now_ns)
{
    return is_wanted(track->run, now_ns) ? EXACT_WINDOW_POLL_NS : EXACT_POLL_NS;
}

static void schedule(struct track *track, int64_t now_ns, bool moved)
{
    const struct channel *channel = &track->port->channel;
    int64_t period_ns = channel->period_ns;
    bool cheap = !track->port->sensor->may_hang;
    if (period_ns == 0)
        track->due_ns = now_ns + (track_stopping(track) && !moved ? EXACT_WINDOW_POLL_NS / 4
                                                                  : counter_poll_ns(track, now_ns));
    else if (track->counter.seeking || track_stopping(track) || !moved)
        track->due_ns = now_ns + period_ns / (channel->counter_lossy ? 2 : 10);
    else if ((is_wanted(track->run, now_ns) || cheap) && !channel->counter_lossy)
        /* Drifts earlier until a read finds nothing new, and the retry places the update again. */
        track->due_ns = max_ns(now_ns + period_ns * 0.9, track->counter.time_ns + period_ns * 1.02);
    else
        track->due_ns = now_ns + STEPPED_POLL_NS;
}

static enum read_status begin(struct track *track)
{
    uint64_t ticks = 0;
    int64_t now_ns = track_now_ns(track), period_ns = track->port->channel.period_ns;
    enum read_status status = port_counter(track->port, 0, &ticks);
    if (status != READ_OK)
        return status;
    track->counter.ticks = ticks;
    track->counter.read_ns = now_ns;
    track->counter.time_ns = now_ns - period_ns / 2;
    track->counter.seeking = period_ns > 0;
    track->counter.placed = track->counter.valid = false;
    if (isnan(track->trace.power_w) || track->counter.time_ns - track->horizon_ns > LONGEST_HOLE_NS)
        trace_gap(track, track->counter.time_ns - period_ns / 2);
    schedule(track, now_ns, true);
    return READ_OK;
}

/* When the value just read was made, and how far off that may be. */
static int64_t place_ns(struct track *track, int64_t now_ns, int64_t *timing_ns)
{
    int64_t period_ns = track->port->channel.period_ns;
    int64_t low_ns = max_ns(track->counter.read_ns, now_ns - period_ns);
    *timing_ns = (now_ns - low_ns) / 2;
    if (period_ns == 0)
        return now_ns;

    int64_t middle_ns = now_ns - *timing_ns, last_ns = track->counter.time_ns;
    if (*timing_ns <= period_ns / 4) {
        track->counter.placed = true;
    } else if (track->counter.placed) {
        int64_t cycles = max_ns(1, (middle_ns - last_ns + period_ns / 2) / period_ns);
        *timing_ns = min_ns(*timing_ns, (cycles + 4) * period_ns / 50);
        return clamp_ns(last_ns + cycles * period_ns, low_ns, now_ns);
    }
    return middle_ns;
}

/* A leap back to where it stood shows that a reset was a garbled read, and is no energy. */
static bool leaps_back(struct track *track, uint64_t ticks, bool reset)
{
    uint64_t previous = track->counter.ticks, fell_from = track->counter.fell_from;
    if (ticks >= fell_from)
        track->counter.fell_from = 0;
    if (reset && ticks < previous && previous > fell_from)
        track->counter.fell_from = previous;
    return previous < fell_from / 2 && ticks >= fell_from;
}

static enum read_status poll_counter(struct track *track)
{
    uint64_t ticks = 0;
    int64_t before_ns = track_now_ns(track), period_ns = track->port->channel.period_ns;
    enum read_status status = port_counter(track->port, 0, &ticks);
    int64_t now_ns = (before_ns + track_now_ns(track)) / 2;
    bool moved = status == READ_OK && ticks != track->counter.ticks;
    if (status == READ_OK && !moved) {
        track->counter.read_ns = now_ns;
        /* A part of another channel, such as an idle integrated GPU, can really draw nothing. */
        if (track->port->channel.inside || track->port->channel.can_rest) {
            /* One that moves once a period is at rest only when an update is overdue. */
            if (now_ns - track->counter.time_ns >= 3 * period_ns) {
                track->counter.time_ns = now_ns - period_ns;
                track->counter.seeking = false;
                trace_hold(track, track->counter.time_ns, 0, 0);
            }
        } else if (now_ns - track->counter.time_ns > STILL_NS + STEPPED_POLL_NS * (period_ns > 0)) {
            track_freeze(track);
        } else if (period_ns == 0 && now_ns - track->run->stop_ns > EXACT_POLL_NS) {
            /* One that has never moved measures nothing, however short the run. */
            if (track->ceiling_w > 0)
                trace_hold(track, now_ns, 0, 0);
            else
                track_freeze(track);
        }
    }
    if (!moved) {
        schedule(track, now_ns, false);
        return status;
    }

    double energy_j = counter_advance_j(track, ticks, now_ns);
    bool lapped = counter_may_have_lapped(track, now_ns);
    int64_t timing_ns = 0, time_ns = place_ns(track, now_ns, &timing_ns);
    int64_t from_ns = track->counter.time_ns;
    if (track->counter.seeking && track->counter.placed)
        from_ns = time_ns - period_ns; /* The first value was one period old after all. */

    if (leaps_back(track, ticks, isnan(energy_j)) || isnan(energy_j) || lapped) {
        trace_gap(track, time_ns);
        track_warn(track, lapped ? "gap" : "reset",
                   lapped ? "was not read for so long that its counter may have wrapped"
                          : "had its energy counter reset, so some energy is missing",
                   "");
    } else if (time_ns > from_ns) {
        float span_s = (float)seconds(time_ns - from_ns);
        trace_reading(track, &(struct reading){time_ns, (float)(energy_j / span_s), span_s, span_s,
                                               (float)seconds(timing_ns)});
    }
    track->counter.ticks = ticks;
    track->counter.read_ns = now_ns;
    track->counter.time_ns = time_ns;
    track->counter.seeking = false;
    schedule(track, now_ns, true);
    return READ_OK;
}

const struct source_methods counter_source = {begin, poll_counter};
