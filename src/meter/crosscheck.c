/*
 * The energy counter beside a curve made from power readings. It is read seldom, since a read
 * costs milliseconds and on some boards loses energy. It reports disagreement, sets the level where
 * the readings see only part of the time, fills holes, and tells a frozen sensor from a steady one.
 */
#include "meter/sources.h"

#include <math.h>
#include <string.h>

#define LEVEL_EVERY_NS (10 * NS_PER_S)
#define CHECK_EVERY_NS (30 * NS_PER_S)
#define USUAL_READ_NS (5 * NS_PER_MS)
/* Healthy boards' counters and power readings have been seen up to 2.2% apart. */
#define GAIN_TOLERANCE 0.03

struct count {
    uint64_t ticks;
    int64_t read_ns;
    int64_t late_ns;  /* How long the read was held up, so how much newer the value may be. */
    int64_t time_ns;  /* Our best guess at when the value was made. */
    double timing_j;  /* The most that a wrong guess can cost. */
    struct mark mark; /* The curve at that time, with its debt. */
};

static bool sets_level(const struct track *track)
{
    const struct channel *channel = &track->port->channel;
    bool part_time = track->source == SOURCE_INSTANT ||
                     (track->source == SOURCE_BUFFER && track->buffer.verdict != BUFFER_FINE);
    return part_time && channel->window_ns < channel->period_ns && !channel->counter_lossy;
}

static enum read_status read_count(struct track *track, struct count *count)
{
    int64_t period_ns = track->port->channel.period_ns;
    count->read_ns = track_now_ns(track);
    track->counter.due_ns = count->read_ns + (sets_level(track) ? LEVEL_EVERY_NS : CHECK_EVERY_NS);
    enum read_status status = port_counter(track->port, 0, &count->ticks);
    if (status == READ_UNSUPPORTED)
        track->counter.due_ns = NEVER;
    count->late_ns = max_ns(0, track_now_ns(track) - count->read_ns - USUAL_READ_NS);

    /* The counter is taken to move with the power reading; the bound allows that it does not. */
    const struct cadence *cadence = &track->polled.cadence;
    bool placed = track->source == SOURCE_INSTANT && cadence->locked &&
                  count->read_ns - cadence->update_ns < cadence->period_ns * 0.9;
    count->time_ns = placed ? cadence->update_ns : count->read_ns - period_ns / 2;
    return status;
}

static void mark_count(struct track *track, struct count *count)
{
    int64_t period_ns = track->port->channel.period_ns;
    pthread_mutex_lock(&track->lock);
    count->mark = curve_at(&track->curve, count->time_ns);
    count->mark.energy_j += track->debt_j;
    double recent_w = curve_peak_w(&track->curve, track->horizon_ns - 2 * period_ns, NEVER);
    pthread_mutex_unlock(&track->lock);
    double beyond_s = seconds(max_ns(0, count->time_ns - track->horizon_ns));
    count->mark.energy_j += beyond_s * track->trace.power_w;
    count->timing_j = recent_w * seconds(period_ns / 2 + count->late_ns);
}

static void anchor(struct track *track, const struct count *count)
{
    track->counter.valid = true;
    track->counter.ticks = count->ticks;
    track->counter.read_ns = count->read_ns;
    track->counter.time_ns = count->time_ns;
    track->counter.timing_j = count->timing_j;
    track->counter.curve_j = count->mark.energy_j;
    track->counter.variance_j2 = count->mark.variance_j2;
}

static void begin_chain(struct track *track, const struct count *count)
{
    memset(&track->level, 0, sizeof track->level);
    track->level.first_timing_j = count->timing_j;
    anchor(track, count);
}

static void tell_disagreement(struct track *track, double counter_j, double curve_j)
{
    if (track->fault_told || atomic_exchange(&track->run->disagreement_told, true))
        return;
    notices_warn(&track->run->notices, "meter", "disagreement",
                 counter_j < curve_j
                     ? "On desktop and workstation boards, another monitor that polls the counter "
                       "makes it lose energy. `joules doctor --probe` tests this board."
                     : "`joules doctor --probe` tests this board's sensors.",
                 "%s: the energy counter (%.0f J) disagrees with the power readings (%.0f J), "
                 "which are used",
                 track->label, counter_j, curve_j);
}

/* A load in step with the sensor has far larger errors than its readings suggest. */
static void learn_inflation(struct track *track, double difference_j, double variance_j2,
                            double timing_j2)
{
    if (variance_j2 <= timing_j2)
        return;
    double excess = fmax(1, (difference_j * difference_j - timing_j2) / variance_j2);
    double wanted = fmin(track->trace.inflation * excess, 10);
    track->trace.inflation += (wanted - track->trace.inflation) / 4;
    track->trace.inflation = fmax(1, track->trace.inflation * 0.9);
}

/*
 * Moves the curve towards the counter: as far as the curve is the less certain, and at least until
 * the timing of the counter's reads can explain the rest. Returns the move.
 */
static double level(struct track *track, const struct count *count, double difference_j,
                    double variance_j2)
{
    double first_j = track->level.first_timing_j, most_j = first_j + count->timing_j;
    double timing_j2 = (first_j * first_j + count->timing_j * count->timing_j) / 12;
    learn_inflation(track, difference_j, variance_j2, timing_j2);
    track->level.difference_j += difference_j;
    track->level.variance_j2 += variance_j2;

    double kept = timing_j2 / (track->level.variance_j2 + timing_j2);
    double rest_j = fmax(-most_j, fmin(kept * track->level.difference_j, most_j));
    double taken_j = track->level.difference_j - rest_j - track->level.taken_j;
    double left_j2 = fmin(track->level.variance_j2, 4 * timing_j2) + rest_j * rest_j / 4;
    track->explained_j2 += variance_j2 - (left_j2 - track->level.left_j2);
    track->level.left_j2 = left_j2;
    track->level.taken_j += taken_j;
    track->debt_j += taken_j;
    return taken_j;
}

static void compare(struct track *track, struct count *count, double counter_j)
{
    double curve_j = count->mark.energy_j - track->counter.curve_j;
    double variance_j2 = count->mark.variance_j2 - track->counter.variance_j2;
    double difference_j = counter_j - curve_j;
    double bound_j = track->counter.timing_j + count->timing_j + 4 * sqrt(variance_j2) +
                     GAIN_TOLERANCE * curve_j;
    bool disagrees = fabs(difference_j) > bound_j;

    pthread_mutex_lock(&track->lock);
    bool levels = sets_level(track) && !track->comparison.disagrees;
    if (levels) {
        /* Reads only ever lose energy, and unseen time can hold any power that the board draws. */
        double span_s = seconds(count->time_ns - track->counter.time_ns);
        double reach_j = fmin(0.5 * curve_j, curve_j - track->floor_w * span_s);
        bool rough = sqrt(track->trace.variety.rough_w2) > 0.05 * curve_j / span_s;
        disagrees = disagrees && (difference_j > 0 ? difference_j > bound_j + 4 * curve_j
                                                   : !rough || -difference_j > reach_j);
    }
    double taken_j = 0;
    if (!track->sealed) {
        if (levels && !disagrees)
            taken_j = level(track, count, difference_j, variance_j2);
        else if (levels)
            track->explained_j2 -= pow(difference_j / 1.96, 2); /* Either could be right. */
        track->comparison.made = true;
        track->comparison.disagrees |= disagrees;
        track->comparison.counter_j += counter_j;
        track->comparison.curve_j += curve_j + taken_j;
    }
    pthread_mutex_unlock(&track->lock);

    count->mark.energy_j += taken_j;
    if (levels && !disagrees)
        anchor(track, count);
    else
        begin_chain(track, count);
    if (disagrees)
        tell_disagreement(track, counter_j, curve_j);
}

/* How long the power readings have shown the same value. */
static int64_t still_ns(const struct track *track, int64_t now_ns)
{
    if (track->source == SOURCE_BUFFER)
        return 0; /* A frozen buffer goes stale instead. */
    return now_ns - track->polled.cadence.change_ns;
}

/*
 * A sensor is suspect once its buffer has stopped, or its power has stood still while the counter
 * fell short. It is frozen if the counter then stands still too, or cannot say.
 */
static void examine_suspect(struct track *track, int64_t now_ns)
{
    int64_t waited_ns = now_ns - track->counter.suspect_ns;
    if (still_ns(track, now_ns) + track->port->channel.period_ns / 4 < waited_ns) {
        track->counter.suspect_ns = 0;
        return;
    }
    struct count count;
    bool counts = track->counter.due_ns != NEVER;
    if (counts && track->counter.suspect_ticks == 0 && read_count(track, &count) == READ_OK)
        track->counter.suspect_ticks = count.ticks;
    if (waited_ns < 3 * track->port->channel.period_ns)
        return;
    bool moving = counts && read_count(track, &count) == READ_OK &&
                  count.ticks != track->counter.suspect_ticks;
    track->counter.suspect_ns = 0;
    if (!moving)
        track_freeze(track);
    else
        track->counter.cleared_ns = now_ns;
}

/* Real readings are noisy, so one that used to move and has stopped deserves a look. */
static bool gone_still(const struct track *track, int64_t now_ns, bool last)
{
    const struct channel *channel = &track->port->channel;
    int64_t limit_ns = (last ? 5 : 15) * max_ns(channel->period_ns, 100 * NS_PER_MS);
    return track->counter.valid && !channel->counter_lossy && still_ns(track, now_ns) > limit_ns &&
           now_ns - track->counter.cleared_ns > LEVEL_EVERY_NS && track->polled.run_length >= 8;
}

void crosscheck(struct track *track, bool now)
{
    int64_t now_ns = track_now_ns(track);
    /* A counter on trial that is not in use has failed, and can check nothing. */
    if (track->source == SOURCE_COUNTER || isnan(track->trace.power_w) ||
        track->port->channel.counter_on_trial)
        return;
    if (track->counter.suspect_ns == 0)
        track->counter.suspect_ticks = 0;
    if (track->counter.suspect_ns == 0 && gone_still(track, now_ns, now))
        track->counter.suspect_ns = now_ns;
    if (track->counter.suspect_ns != 0) {
        examine_suspect(track, now_ns);
        if (track->counter.suspect_ns != 0 || track->state != TRACK_LIVE)
            return;
    }

    struct count count;
    bool fresh = now_ns - track->horizon_ns < track->port->channel.period_ns / 4 ||
                 now_ns - track->counter.due_ns > NS_PER_S || !track->counter.valid;
    if (track->counter.due_ns == NEVER || !(now || (fresh && now_ns >= track->counter.due_ns)) ||
        read_count(track, &count) != READ_OK)
        return;
    mark_count(track, &count);
    if (!track->counter.valid) {
        begin_chain(track, &count);
        return;
    }

    double counter_j = counter_advance_j(track, count.ticks, count.read_ns);
    double short_j = count.mark.energy_j - track->counter.curve_j - counter_j;
    if (isnan(counter_j)) {
        track_warn(track, "reset", "had its energy counter reset; its power readings went on", "");
        begin_chain(track, &count);
    } else if (short_j > 4 * count.timing_j && !track->port->channel.counter_lossy &&
               still_ns(track, now_ns) > 5 * track->port->channel.period_ns &&
               now_ns - track->counter.cleared_ns > NS_PER_S) {
        track->counter.suspect_ns = now_ns;
        track->counter.suspect_ticks = count.ticks;
    } else {
        compare(track, &count, counter_j);
    }
}

void crosscheck_bridge(struct track *track, int64_t end_ns, double later_j)
{
    struct count count;
    double hole_s = seconds(end_ns - track->horizon_ns), power_w = NAN;
    if (track->counter.valid && !track->comparison.disagrees &&
        read_count(track, &count) == READ_OK) {
        pthread_mutex_lock(&track->lock);
        double traced_j = curve_last(&track->curve)->energy_j + track->debt_j;
        pthread_mutex_unlock(&track->lock);
        power_w = (counter_advance_j(track, count.ticks, count.read_ns) - later_j -
                   (traced_j - track->counter.curve_j)) /
                  hole_s;
    }
    if (power_w > 0.25 * track->floor_w && power_w <= track_most_w(track)) {
        double timing_j =
            fmax(power_w, track->trace.power_w) * seconds(track->port->channel.period_ns) / 2;
        trace_hold(track, end_ns, power_w, timing_j * timing_j);
        return;
    }
    trace_hole(track, end_ns);
    track->counter.valid = false;
    if (track->counter.due_ns != NEVER)
        track->counter.due_ns = 0;
}
