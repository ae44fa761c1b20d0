/* The parts of a track: one file for each source, and the tracing and checking that they share. */
#ifndef JOULES_METER_SOURCES_H
#define JOULES_METER_SOURCES_H

#include "base/duration.h"
#include "meter/track.h"

#include <math.h>

/* A source's poll sets the track's `due_ns`. READ_UNSUPPORTED asks for the next best source. */
struct source_methods {
    enum read_status (*begin)(struct track *track);
    enum read_status (*poll)(struct track *track);
};

extern const struct source_methods buffer_source, polled_source, sampled_source, counter_source,
    stamped_source, tried_source;

static inline int64_t track_now_ns(const struct track *track)
{
    return track->run->clock->now_ns();
}

static inline bool track_stopping(const struct track *track)
{
    return track->run->stop_ns != NEVER;
}

static inline enum power_domain track_domain(const struct track *track)
{
    return track->source == SOURCE_AVERAGE ? POWER_AVERAGE : POWER_INSTANT;
}

/*
 * A reading above this is nonsense. A GPU that has just woken gives wild ones; after that a high
 * reading is believed more readily than the limit that the board states.
 */
static inline double track_most_w(const struct track *track)
{
    const struct channel *channel = &track->port->channel;
    bool awake = channel->kind == JOULES_KIND_GPU && !isnan(track->trace.power_w);
    return channel->max_power_w * (awake ? 4 : 1);
}

/* A power read that counts absurd values as failures, and zeros unless the channel can rest. */
enum read_status track_read_power(struct track *track, enum power_domain domain, double *power_w);

/* Gives up on a channel whose values have stopped moving. */
void track_freeze(struct track *track);

/* ---- source_polled.c: also used for a buffer that only repeats the polled reading ---- */

void polled_reset(struct track *track, double power_w, int64_t now_ns);
void polled_observe(struct track *track, int64_t before_ns, int64_t after_ns, double power_w);

/* ---- source_sampled.c: also used while a counter is in doubt ---- */

void sampled_start(struct track *track, struct trial_sample sample);
void sampled_observe(struct track *track, struct trial_sample sample);

/* ---- source_counter.c ---- */

/* The time between reads of a counter that is current at each. */
int64_t counter_poll_ns(const struct track *track, int64_t now_ns);

/* Whether the counter may have gone all the way round unseen. */
bool counter_may_have_lapped(const struct track *track, int64_t now_ns);

/* The energy between the last read and `ticks`; NaN if the counter was reset. */
double counter_advance_j(const struct track *track, uint64_t ticks, int64_t now_ns);

/* ---- trace.c: readings into curve ---- */

/* Extends the curve with a reading. Time that it did not see is filled in, with a variance. */
void trace_reading(struct track *track, const struct reading *reading);

/* Extends the curve at a given power, for time that no single reading describes. */
void trace_hold(struct track *track, int64_t end_ns, double power_w, double variance_j2);

void trace_gap(struct track *track, int64_t end_ns);

/* A gap between two good readings, with its warning. */
void trace_hole(struct track *track, int64_t end_ns);

/* Longer than this without a reading, and the time is filled from the counter or not at all. */
#define LONGEST_HOLE_NS (700 * NS_PER_MS)

/* ---- crosscheck.c: the counter beside a curve made from power ---- */

/* Reads the counter if that is due, or if `now`. */
void crosscheck(struct track *track, bool now);

/*
 * Fills the time up to `end_ns` from the counter, or else leaves a gap. `later_j` is the energy
 * known to lie between then and the counter's latest update.
 */
void crosscheck_bridge(struct track *track, int64_t end_ns, double later_j);

#endif
