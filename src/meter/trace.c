#include "meter/sources.h"

#include <math.h>

/* Corrections from the counter are spread over about this long, to keep each window's share low. */
#define REPAYMENT_S 4.0
/* Roughness is an average over about this long. */
#define ROUGHNESS_S 1.5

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
static void append_split(struct track *track, struct segment segment, bool may_step)
{
    const int64_t edges_ns[] = {track->run->start_ns, track->run->stop_ns};
    may_step = may_step && (edges_ns[0] <= track->horizon_ns || edges_ns[1] >= segment.end_ns);
    for (int i = 0; i < 2; i++) {
        int64_t from_ns = track->horizon_ns;
        if (edges_ns[i] <= from_ns || edges_ns[i] >= segment.end_ns)
            continue;
        double part = (double)(edges_ns[i] - from_ns) / (double)(segment.end_ns - from_ns);
        struct segment first = segment;
        first.end_ns = edges_ns[i];
        first.variance_j2 *= part;
        if (may_step)
            first.power_w = power_before_edge_w(track, segment.power_w, part, i == 0);
        append(track, first);
        segment.variance_j2 -= first.variance_j2;
        segment.power_w = (segment.power_w - first.power_w * part) / (1 - part);
    }
    append(track, segment);
}

static struct texture learn_texture(struct track *track, const struct reading *reading)
{
    double jump_w = isnan(track->trace.power_w) ? 0 : fabs(reading->power_w - track->trace.power_w);
    /* A window longer than the period shows only a part of each change at a time. */
    jump_w *= fmax(1, reading->window_s / reading->period_s);
    if (track->trace.count < 1000)
        track->trace.count++;
    double weight = fmax(1.0 / track->trace.count, fmin(reading->period_s / ROUGHNESS_S, 0.5));
    track->trace.rough_w2 += weight * (jump_w * jump_w - track->trace.rough_w2);

    /* A misplaced counter value moves all the power; a misplaced power reading only its change. */
    double moved_w = track->source == SOURCE_COUNTER ? reading->power_w : jump_w;
    return (struct texture){(float)jump_w, (float)sqrt(track->trace.rough_w2),
                            fmaxf(reading->window_s, reading->period_s),
                            (float)(moved_w * reading->timing_s)};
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
        double spread_w2 = (track->trace.rough_w2 + texture.jump_w * texture.jump_w) / 6;
        struct segment unseen = {end_ns - seen_ns, (previous_w + reading->power_w) / 2, 0, 0,
                                 texture};
        unseen.peak_w = unseen.power_w;
        unseen.variance_j2 = track->trace.inflation * spread_w2 * pow(seconds(unseen_ns), 2);
        unseen.texture.jump_w = 0;
        append_split(track, unseen, false);
    }
    append_split(track, (struct segment){end_ns, reading->power_w, reading->power_w, 0, texture},
                 whole);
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
        track->trace.rough_w2 *= exp(-length_s / ROUGHNESS_S);
        track->trace.power_w = power_w;
        track->floor_w = fmin(track->floor_w, power_w);
        track->ceiling_w = fmax(track->ceiling_w, power_w);
        struct texture texture = {0, (float)sqrt(track->trace.rough_w2),
                                  (float)fmax(length_s, seconds(track->port->channel.period_ns))};
        append_split(track, (struct segment){end_ns, power_w, power_w, variance_j2, texture},
                     false);
        track->samples += end_ns > track->run->start_ns && !track->sealed;
    }
    pthread_mutex_unlock(&track->lock);
}

void trace_gap(struct track *track, int64_t end_ns)
{
    pthread_mutex_lock(&track->lock);
    append_split(track, (struct segment){.end_ns = end_ns, .power_w = NAN}, false);
    pthread_mutex_unlock(&track->lock);
}
