/*
 * An energy counter that says up to when its value is complete. It may be current at every read,
 * or come in batches seconds apart. Either way the curve goes from stamp to stamp, so a value that
 * has not moved yet is never taken for 0 J.
 */
#include "meter/sources.h"

/* Reads are costly, and the stamps make up for their being few. */
#define POLL_NS (250 * NS_PER_MS)
#define WINDOW_POLL_NS (50 * NS_PER_MS)
/* A job's power rises as the run starts and falls as it ends, so readings there must be short. */
#define EDGE_POLL_NS (20 * NS_PER_MS)
/* A value that was found unchanged this long after its stamp is waiting for a batch. */
#define FRESH_NS (200 * NS_PER_MS)

/* On a grid, so that a back end's channels can share one sample. */
static void schedule(struct track *track, int64_t now_ns)
{
    const struct run *run = track->run;
    bool wanted = run->has_windows || now_ns < run->hurry_until_ns || track->counter.seeking;
    bool at_edge = now_ns - EDGE_POLL_NS <= run->start_ns || track_stopping(track);
    int64_t step_ns = at_edge ? EDGE_POLL_NS : wanted ? WINDOW_POLL_NS : POLL_NS;
    track->due_ns = (now_ns / step_ns + 1) * step_ns;
}

static enum read_status read_stamped(const struct track *track, struct stamped *value)
{
    const struct port *port = track->port;
    return port->sensor->read_stamped(port->state, port->channel.handle, value);
}

static enum read_status begin(struct track *track)
{
    struct stamped value = {0};
    enum read_status status = read_stamped(track, &value);
    if (status != READ_OK)
        return status;
    int64_t now_ns = track_now_ns(track);
    track->counter.read_ns = now_ns;
    track->counter.ticks = value.ticks;
    track->counter.time_ns = value.made_ns ? value.made_ns : value.seen_ns;
    track->counter.seeking = value.made_ns == 0;
    track->counter.found_ns = 0;
    trace_gap(track, track->counter.time_ns);
    schedule(track, now_ns);
    return READ_OK;
}

/*
 * The first value had no stamp, so it was either current or a whole batch old. Whether the first
 * update is soon followed by another tells which. False until that is known.
 */
static bool date_first_value(struct track *track, int64_t made_ns, int64_t now_ns)
{
    if (track->counter.found_ns == 0)
        track->counter.found_ns = made_ns;
    bool batched = made_ns == track->counter.found_ns;
    if (batched && now_ns - made_ns <= FRESH_NS)
        return false;
    if (batched)
        track->counter.time_ns =
            min_ns(track->counter.time_ns, made_ns - track->port->channel.window_ns);
    else
        track->counter.read_ns = track->counter.time_ns;
    return true;
}

static void trace_update(struct track *track, uint64_t ticks, int64_t made_ns)
{
    double energy_j = counter_advance_j(track, ticks, made_ns);
    float span_s = (float)seconds(made_ns - track->counter.time_ns);
    /* A batch's energy may lie anywhere in it, so a cut through it is as good as untimed. */
    bool batched = track->counter.read_ns - track->counter.time_ns > FRESH_NS;
    if (isnan(energy_j)) {
        trace_gap(track, made_ns);
        track_warn(track, "reset", "had its energy counter reset, so some energy is missing", "");
    } else {
        trace_reading(track, &(struct reading){made_ns, (float)(energy_j / span_s), span_s, span_s,
                                               batched ? span_s / 2 : 0});
    }
    track->counter.ticks = ticks;
    track->counter.time_ns = made_ns;
    track->counter.seeking = false;
}

static enum read_status poll_stamped(struct track *track)
{
    const struct channel *channel = &track->port->channel;
    struct stamped value = {0};
    int64_t asked_ns = track_now_ns(track);
    enum read_status status = read_stamped(track, &value);
    int64_t now_ns = track_now_ns(track);
    if (status == READ_OK && value.made_ns > track->counter.time_ns) {
        if (!track->counter.seeking || date_first_value(track, value.made_ns, asked_ns))
            trace_update(track, value.ticks, value.made_ns);
    } else if (status == READ_OK && asked_ns - track->counter.time_ns > channel->batch_ns) {
        /* The whole has its warning, and may have dozens of parts. */
        if (channel->inside)
            track->fault_told = true;
        track_warn(track, "frozen", "is not being updated by the system, so its energy is missing",
                   "");
        track_freeze(track);
    }
    if (status == READ_OK)
        track->counter.read_ns = asked_ns;
    schedule(track, now_ns);
    return status;
}

const struct source_methods stamped_source = {begin, poll_stamped};
