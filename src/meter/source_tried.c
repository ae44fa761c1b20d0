/*
 * A counter that is the best source where it works, on devices where it often does not. Whenever it
 * is in doubt (at first, and while it stands still or cannot be read) power is sampled beside it,
 * and the curve waits. The time is then filled from the counter if that proves good, and from the
 * samples if not, so a bad counter costs no energy.
 */
#include "meter/sources.h"

#include <math.h>

/* The counter moves about once a millisecond, so a shorter span would show a false peak. */
#define SHORTEST_SPAN_NS (10 * NS_PER_MS)
#define EDGE_STEP_NS (2 * NS_PER_MS)
#define RETRY_NS (10 * NS_PER_S)
/* A reading that lags a change of load can fail a good counter, but hardly this often. */
enum { MOST_FAILURES = 3 };

static void count_from(struct track *track, uint64_t ticks, int64_t time_ns)
{
    track->counter.ticks = ticks;
    track->counter.time_ns = time_ns;
    track->tried.sample_count = 0;
}

static void fill_from_samples(struct track *track)
{
    for (size_t i = 0; i < track->tried.sample_count; i++)
        sampled_observe(track, track->tried.samples[i]);
    track->tried.sample_count = 0;
}

static void fill_from_counter(struct track *track, uint64_t ticks, int64_t now_ns, double energy_j)
{
    float span_s = (float)seconds(now_ns - track->counter.time_ns);
    trace_reading(track, &(struct reading){now_ns, (float)(energy_j / span_s), span_s, span_s, 0});
    count_from(track, ticks, now_ns);
}

/* Hands the curve over to the power readings. Only a READ_OK puts the blame on the counter. */
static enum read_status reject(struct track *track, enum read_status status, int64_t now_ns)
{
    fill_from_samples(track);
    if (!track->tried.trusted)
        track->tried.failures++;
    if (track->tried.failures < MOST_FAILURES)
        track->retry_ns = now_ns + RETRY_NS;

    bool heard = now_ns - track->counter.time_ns >= TRIAL_SHORTEST_NS;
    /* The end of a run does not wait long for a slow counter's next step. */
    if (status == READ_OK && track->tried.trusted && !track_stopping(track))
        track_warn(track, "frozen", "had its energy counter stop; its power readings went on", "");
    else if (status == READ_OK && !track->tried.trusted && heard && track->tried.failures == 1)
        notices_note(&track->run->notices, track->port->sensor->name, "counter", "",
                     "%s: the energy counter does not agree with the power readings, which are "
                     "used instead.",
                     track->label);
    return status == READ_LOST ? READ_LOST : READ_UNSUPPORTED;
}

static enum read_status begin(struct track *track)
{
    uint64_t ticks = 0;
    struct trial_sample sample = {0};
    enum read_status status = port_counter(track->port, 0, &ticks);
    sample.time_ns = track_now_ns(track);
    if (status == READ_OK)
        status = port_any_power(track->port, &sample.power_w);
    if (status != READ_OK)
        return status;
    sampled_start(track, sample);
    count_from(track, ticks, sample.time_ns);
    counter_trial_begin(&track->tried.trial, sample);
    track->tried.seen_ticks = ticks;
    track->tried.trusted = track->tried.stepped = false;
    track->counter.read_ns = sample.time_ns;
    track->counter.seeking = true;
    track->due_ns = sample.time_ns + EDGE_STEP_NS;
    return READ_OK;
}

/* Takes a value that has just changed. `sample` is NULL if power was not read with it. */
static void take_count(struct track *track, uint64_t ticks, int64_t now_ns,
                       const struct trial_sample *sample)
{
    double energy_j = counter_advance_j(track, ticks, now_ns);
    bool unbroken = !isnan(energy_j) && !counter_may_have_lapped(track, now_ns);
    /* A trial starts at a change, since the first value may be old; and again after a reset. */
    if (sample && (track->counter.seeking || (!unbroken && track->tried.trusted))) {
        fill_from_samples(track);
        count_from(track, ticks, now_ns);
        counter_trial_begin(&track->tried.trial, *sample);
        track->tried.trusted = track->counter.seeking = false;
        return;
    }
    int64_t span_ns = now_ns - track->counter.time_ns;
    if (sample && (span_ns >= TRIAL_SHORTEST_NS || track_stopping(track)))
        track->tried.trusted |= counter_trial_agrees(&track->tried.trial, energy_j);
    if (track->tried.trusted && unbroken && span_ns >= SHORTEST_SPAN_NS)
        fill_from_counter(track, ticks, now_ns, energy_j);
}

static enum read_status poll_counter(struct track *track)
{
    uint64_t ticks = 0;
    int64_t before_ns = track_now_ns(track), stop_ns = track->run->stop_ns;
    enum read_status status = port_counter(track->port, 0, &ticks);
    int64_t now_ns = (before_ns + track_now_ns(track)) / 2;
    /* The run ends, as it starts, at a change whose time is known. */
    bool moved = status == READ_OK && ticks != track->tried.seen_ticks &&
                 (now_ns < stop_ns || track->counter.read_ns >= stop_ns);
    if (moved && track->tried.trusted)
        take_count(track, ticks, now_ns, NULL);

    struct trial_sample sample = {now_ns};
    bool waiting = track->counter.time_ns != now_ns;
    enum read_status sampled = waiting ? port_any_power(track->port, &sample.power_w) : READ_OK;
    if (waiting && sampled == READ_OK) {
        track->tried.samples[track->tried.sample_count++] = sample;
        counter_trial_add(&track->tried.trial, sample);
        if (moved)
            take_count(track, ticks, now_ns, &sample);
    }
    if (status == READ_OK) {
        track->tried.seen_ticks = ticks;
        track->counter.read_ns = now_ns;
    }

    /* Some drivers keep a value for a while. Only close polls can then place its changes. */
    track->tried.stepped |= status == READ_OK && ticks == track->counter.ticks &&
                            now_ns - track->counter.time_ns > 1.5 * TRIAL_STEP_NS;
    bool settled =
        track->tried.trusted && !track->tried.stepped && track->counter.time_ns == now_ns;
    track->due_ns = settled                 ? now_ns + counter_poll_ns(track, now_ns)
                    : track_stopping(track) ? now_ns + EDGE_STEP_NS
                                            : now_ns + TRIAL_STEP_NS;
    size_t count = track->tried.sample_count;
    bool overdue = count == TRIED_SAMPLES ||
                   (count > 0 && now_ns - track->tried.samples[0].time_ns >= TRIAL_LONGEST_NS) ||
                   (!track->tried.trusted && now_ns - 2 * SHORTEST_SPAN_NS > stop_ns);
    if (status == READ_LOST || overdue)
        return reject(track, status == READ_OK ? sampled : status, now_ns);
    /* A counter in doubt is of no use alone, however well it reads. */
    return sampled == READ_OK ? READ_OK : READ_FAILED;
}

const struct source_methods tried_source = {begin, poll_counter};
