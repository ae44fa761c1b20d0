#include "meter/sources.h"

#include <math.h>

/* Corrections from the counter are spread over about this long, to keep each window's share low. */
#define REPAYMENT_S 4.0
/* Readings that differ by more than this part of their power show the load, not the sensor. */
#define MOST_NOISE 0.01
/* Even RAPL moves only once a millisecond: the standard deviation of its value's age. */
#define COUNTER_AGE_S 0.0003

/* What is known of a segment's power, which decides how it is split at an end of the run. */
enum split {
    SPLIT_EVEN,
    SPLIT_MEAN,  /* A reading of the whole segment. */
    SPLIT_GUESS, /* Halfway between the readings on either side. */
};

static void append(struct track *track, struct segment segment)
{
    if (track->sealed)
        return;
    double length_s = seconds(segment.end_ns - curve_last(&track->curve)->time_ns);
    if (length_s > 0 && segment.power_w > 0 && track->debt_j != 0) {
        double limit_w = segment.power_w / 2;
        double extra_w = track->debt_j / fmax(REPAYMENT_S, length_s);
        extra_w = fmax(-limit_w, fmin(extra_w, limit_w));
        segment.power_w += extra_w;
        track->debt_j -= extra_w * length_s;
    }
    track->curve.anchor_ns = track->run->start_ns;
    curve_append(&track->curve, &segment);
    track->horizon_ns = curve_last(&track->curve)->time_ns;
}

/*
 * A job's power rises as the run starts and falls as it ends. A reading that straddles either and
 * differs clearly from the one before is therefore split as a step: the earlier part goes on at
 * the earlier power, as far as that leaves the later part a possible one.
 */
static double power_before_edge_w(const struct track *track, double mean_w, double part,
                                  bool rising)
{
    double previous_w = track->trace.power_w;
    if (!(fabs(mean_w - previous_w) > 0.05 * previous_w) || (mean_w > previous_w) != rising)
        return mean_w;
    double limit_w = track->port->channel.power_limit_w;
    double extreme_w =
        rising ? fmax(track->ceiling_w, limit_w ? limit_w : 2 * mean_w) : track->floor_w;
    double allowed_w = (mean_w - extreme_w * (1 - part)) / part;
    return rising ? fmax(previous_w, allowed_w) : fmin(previous_w, allowed_w);
}

/* Appends a segment with a point at each end of the run, so that the total needs no cut. */
static void append_split(struct track *track, struct segment segment, enum split split)
{
    const int64_t edges_ns[] = {track->run->start_ns, track->run->stop_ns};
    double previous_w = track->trace.power_w;
    if (isnan(previous_w) || (edges_ns[0] > track->horizon_ns && edges_ns[1] < segment.end_ns))
        split = SPLIT_EVEN;
    for (int i = 0; i < 2; i++) {
        int64_t from_ns = track->horizon_ns;
        if (edges_ns[i] <= from_ns || edges_ns[i] >= segment.end_ns)
            continue;
        double part = (double)(edges_ns[i] - from_ns) / (double)(segment.end_ns - from_ns);
        struct segment first = segment;
        first.end_ns = edges_ns[i];
        first.variance_j2 *= part;
        segment.variance_j2 -= first.variance_j2;
        if (split == SPLIT_MEAN) {
            first.power_w = power_before_edge_w(track, segment.power_w, part, i == 0);
            segment.power_w = (segment.power_w - first.power_w * part) / (1 - part);
        } else if (split == SPLIT_GUESS && i == 0) {
            first.power_w = previous_w; /* Time outside the run is like the reading outside it. */
        } else if (split == SPLIT_GUESS) {
            segment.power_w = 2 * segment.power_w - previous_w;
        }
        append(track, first);
    }
    append(track, segment);
}

static struct texture learn_texture(struct track *track, const struct reading *reading)
{
    /* A window longer than the period shows only a part of each change at a time. */
    double gain = fmax(1, reading->window_s / reading->period_s);
    double jump_w =
        isnan(track->trace.power_w) ? 0 : gain * (reading->power_w - track->trace.power_w);
    variety_add(&track->trace.variety, reading->power_w, reading->period_s, gain);

    /* A misplaced counter value moves all the power; a misplaced power reading only its change. */
    double timing_j = track->source == SOURCE_COUNTER
                          ? fmax(reading->power_w * fmax(reading->timing_s, COUNTER_AGE_S),
                                 track->port->channel.counter_unit_j / 2)
                          : fabs(jump_w) * reading->timing_s;
    return (struct texture){(float)jump_w, (float)track->trace.variety.spread_w,
                            fmaxf(reading->window_s, reading->period_s), (float)timing_j};
}

static double unseen_variance_j2(const struct track *track, double jump_w, double unseen_s)
{
    const struct variety *variety = &track->trace.variety;
    double spread_w2 = fmax(variety->rough_w2, pow(variety->spread_w, 2)) + jump_w * jump_w;
    return track->trace.inflation * spread_w2 / 6 * unseen_s * unseen_s;
}

static double seen_variance_j2(const struct track *track, const struct reading *reading,
                               double jump_w)
{
    if (track->source == SOURCE_COUNTER)
        return 0; /* Its noise does not add up. */
    double noise_w = fmin(track->trace.variety.spread_w, MOST_NOISE * reading->power_w);
    /* A buffer that may only repeat the polled reading may show each change up to a period late. */
    bool unproven = track->source == SOURCE_BUFFER && track->buffer.verdict == BUFFER_UNKNOWN;
    double late_j = unproven ? jump_w * seconds(track->port->channel.period_ns) / 2 : 0;
    return pow(noise_w * reading->period_s, 2) + late_j * late_j;
}

void trace_reading(struct track *track, const struct reading *reading)
{
    /* A moving average describes the middle of its window. */
    int64_t lag_ns = (int64_t)(fmax(0, reading->window_s - reading->period_s) * 0.5e9);
    int64_t end_ns = reading->time_ns - lag_ns;
    bool whole = reading->window_s >= reading->period_s;
    int64_t seen_ns = (int64_t)(fminf(reading->window_s, reading->period_s) * 1e9);
    if (end_ns <= track->horizon_ns)
        return;

    pthread_mutex_lock(&track->lock);
    struct texture texture = learn_texture(track, reading);
    track->floor_w = fmin(track->floor_w, reading->power_w);
    track->ceiling_w = fmax(track->ceiling_w, reading->power_w);

    int64_t unseen_ns = end_ns - seen_ns - track->horizon_ns;
    if (unseen_ns > (whole ? seen_ns / 2 : 0)) {
        double previous_w = isnan(track->trace.power_w) ? reading->power_w : track->trace.power_w;
        struct segment unseen = {end_ns - seen_ns, (previous_w + reading->power_w) / 2, 0, 0,
                                 texture};
        unseen.peak_w = unseen.power_w;
        unseen.variance_j2 = unseen_variance_j2(track, texture.jump_w, seconds(unseen_ns));
        unseen.texture.jump_w = 0;
        append_split(track, unseen, SPLIT_GUESS);
    }
    struct segment seen = {end_ns, reading->power_w, reading->power_w,
                           seen_variance_j2(track, reading, texture.jump_w), texture};
    append_split(track, seen, whole ? SPLIT_MEAN : SPLIT_EVEN);
    track->trace.power_w = reading->power_w;

    if (end_ns > track->run->start_ns && !track->sealed) {
        track->samples++;
        if (track->readings)
            track->readings[track->reading_count++ % READING_CAPACITY] = *reading;
    }
    pthread_mutex_unlock(&track->lock);
}

void trace_hold(struct track *track, int64_t end_ns, double power_w, double variance_j2)
{
    pthread_mutex_lock(&track->lock);
    double length_s = seconds(end_ns - track->horizon_ns);
    if (length_s > 0) {
        variety_rest(&track->trace.variety, length_s);
        track->trace.power_w = power_w;
        track->floor_w = fmin(track->floor_w, power_w);
        track->ceiling_w = fmax(track->ceiling_w, power_w);
        struct texture texture = {0, (float)track->trace.variety.spread_w,
                                  (float)fmax(length_s, seconds(track->port->channel.period_ns))};
        append_split(track, (struct segment){end_ns, power_w, power_w, variance_j2, texture},
                     SPLIT_EVEN);
        track->samples += end_ns > track->run->start_ns && !track->sealed;
    }
    pthread_mutex_unlock(&track->lock);
}

void trace_gap(struct track *track, int64_t end_ns)
{
    pthread_mutex_lock(&track->lock);
    append_split(track, (struct segment){.end_ns = end_ns, .power_w = NAN}, SPLIT_EVEN);
    pthread_mutex_unlock(&track->lock);
}

void trace_hole(struct track *track, int64_t end_ns)
{
    trace_gap(track, end_ns);
    if (end_ns > track->run->start_ns)
        track_warn(track, "gap", "could not be read for a while, so some energy is missing", "");
}
