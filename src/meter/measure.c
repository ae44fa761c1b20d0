/* Reads a span's energy and its error bound off the curves. docs/accuracy.md gives the method. */
#include "base/duration.h"
#include "meter/meter.h"

#include <math.h>
#include <stdlib.h>

#define HURRY_NS NS_PER_S
/* A curve is extended beyond its end at its mean power over this long. */
#define RECENT_NS (200 * NS_PER_MS)
#define Z95 1.96
/* For what no term describes, such as the rounding of readings and their stamps. */
#define LEAST_ERROR 0.0025

/* One device's figures, with the bound still in parts because they add up differently. */
struct share {
    double start_j;
    double energy_j;
    double cut_j;       /* From the two ends; devices that work together err together. */
    double variance_j2; /* From unseen time; independent between devices. */
    double guess_j;     /* From the part that is not settled. */
    double peak_w;
    bool measured;
    bool settled;
    bool complete;
};

/* How far the power in unresolved time can be from `power_w`. */
static double swing_w(const struct track *track, double power_w)
{
    double floor_w = 0, ceiling_w = 0;
    track_range_w(track, &floor_w, &ceiling_w);
    return fmax(ceiling_w - power_w, power_w - floor_w);
}

static bool sees_part_time(const struct track *track, double blur_s)
{
    double seen_s = seconds(track->port->channel.window_ns);
    return track->source <= SOURCE_INSTANT && blur_s > 1.5 * seen_s && seen_s > 0;
}

/*
 * A loop that keeps step with a part-time sensor shows it the same part of each turn. The readings
 * then agree with one another, and only their whole range hints at the rest.
 */
static double hidden_spread_w(const struct track *track, double length_s, double blur_s)
{
    double seen_s = seconds(track->port->channel.window_ns), turns = blur_s / length_s;
    double slip = fabs(turns - fmax(1, round(turns))) / 0.2;
    if (!sees_part_time(track, blur_s) || slip >= 1 || length_s <= seen_s)
        return 0;
    return (track->ceiling_w - track->floor_w) * 0.6 * (1 - slip * slip) * (1 - seen_s / length_s);
}

/*
 * Sets the share's bound from the readings at the span's two ends. The constants were chosen on
 * simulated boards under many shapes of load; bench/accuracy.py shows how well they do.
 */
static void bound(const struct track *track, const struct span *span, const struct mark *start,
                  const struct mark *end, double power_w, struct share *share)
{
    const struct texture *a = &start->texture, *b = &end->texture;
    double length_s = seconds(span->end_ns - span->start_ns);
    double blur_s = fmaxf(a->blur_s, b->blur_s), readings = length_s / blur_s;
    double part = fmin(1, readings), most_j = swing_w(track, power_w) * length_s;

    /* A lone change of power at an end gives exactly this error. */
    double jump_j = 1.1 * fabs(end->cut_j - start->cut_j);
    /* Changes too quick for the readings to show still make the readings differ. */
    double spread_j = hypotf(a->spread_w, b->spread_w) * M_SQRT1_2 * blur_s;
    /* Glimpses differ more than the means of whole periods do. */
    if (readings > 1 && sees_part_time(track, blur_s))
        spread_j *= 0.8;
    double pause_s = span->previous_ns ? fabs(seconds(span->start_ns - span->previous_ns)) : 1e9;
    if (pause_s < length_s)
        spread_j = fmax(spread_j, hidden_spread_w(track, length_s, blur_s) * blur_s);
    double timing_j = 2 * hypotf(a->timing_j, b->timing_j);

    double alone_j = jump_j + (fabs(start->cut_j) + fabs(end->cut_j)) / 2;
    alone_j = hypot(hypot(alone_j, spread_j), timing_j);
    /* No reading speaks of a short window alone, however steady the readings are. */
    alone_j = fmax(alone_j, most_j * fmin(1, 2 * (1 - readings)));

    /* One turn of a loop has both ends at the same point of the load, where errors cancel. */
    double turn_j = hypot(hypot(jump_j, timing_j) * part,
                          fmin(1.4, 2.7 / (1 + readings / 0.82)) * spread_j * pow(part, 0.85));
    turn_j += swing_w(track, power_w) * pause_s;

    /* A run's load starts and stops at its ends, and a counter's updates miss both by a little. */
    if (span->whole_run && track->source == SOURCE_COUNTER) {
        double ends_j = swing_w(track, power_w) * seconds(track->port->channel.period_ns);
        alone_j = fmax(alone_j, ends_j);
    }

    double cut_j = fmin(fmin(turn_j, alone_j), most_j);
    /* A batch can hide powers far above any that the readings show. */
    if (track->port->channel.batch_ns > 0)
        cut_j = fmax(cut_j, timing_j);
    share->cut_j = hypot(cut_j, LEAST_ERROR * share->energy_j);
    /* Unseen time errs as a whole, so a part of it has less than its share of the variance. */
    if (!span->whole_run)
        share->variance_j2 *= turn_j < alone_j ? fmin(0.5, 0.07 * readings) : part;
}

static struct share measure_track(joules_meter *meter, size_t device, const struct span *span,
                                  int64_t now_ns)
{
    struct track *track = meter->tracks[device];
    const struct curve *curve = &track->curve;
    struct share share = {.settled = meter->finished || track_passed(track, span->end_ns, now_ns)};

    pthread_mutex_lock(&track->lock);
    struct mark start =
        span->start_marks ? span->start_marks[device] : curve_at(curve, span->start_ns);
    struct mark end = curve_at(curve, span->end_ns);
    int64_t last_ns = curve_last(curve)->time_ns, length_ns = span->end_ns - span->start_ns;
    int64_t beyond_ns = clamp_ns(span->end_ns - last_ns, 0, length_ns);
    int64_t missing_ns = end.missing_ns - start.missing_ns;
    share.start_j = start.energy_j;
    share.energy_j = fmax(0, end.energy_j - start.energy_j);
    share.variance_j2 = end.variance_j2 - start.variance_j2;
    share.peak_w = span->energy_only ? 0 : curve_peak_w(curve, span->start_ns, span->end_ns);

    if (beyond_ns > 0) {
        struct mark recent = curve_at(curve, last_ns - RECENT_NS);
        double recent_s = seconds(RECENT_NS - (end.missing_ns - recent.missing_ns));
        if (share.settled || recent_s <= 0 || curve->count == 1) {
            missing_ns += beyond_ns;
        } else {
            double recent_w = (end.energy_j - recent.energy_j) / recent_s;
            share.energy_j += recent_w * seconds(beyond_ns);
            share.guess_j = swing_w(track, recent_w) * seconds(beyond_ns);
        }
    }
    bool stale = span->end_ns > track->stale_from_ns && span->start_ns < track->stale_until_ns;
    share.measured = track->state != TRACK_ABSENT && (missing_ns <= 0 || missing_ns < length_ns);
    share.complete = share.measured && missing_ns <= 0 && !stale;
    if (length_ns > 0 && share.measured) {
        double power_w = share.energy_j / seconds(length_ns - missing_ns);
        bound(track, span, &start, &end, power_w, &share);
    }
    if (span->whole_run) {
        share.variance_j2 -= track->explained_j2;
        share.guess_j += fabs(track->debt_j);
    }
    pthread_mutex_unlock(&track->lock);
    share.variance_j2 = fmax(0, share.variance_j2);
    return share;
}

static joules_result to_result(const struct share *share, const struct span *span)
{
    double duration_s = seconds(span->end_ns - span->start_ns);
    joules_result result = {
        NAN, NAN, duration_s, NAN, NAN, NAN, NAN, span->start_ns, share->settled, share->complete};
    if (!share->measured)
        return result;
    result.energy_j = share->energy_j;
    result.error_j = hypot(share->cut_j, Z95 * sqrt(share->variance_j2)) + share->guess_j;
    if (duration_s > 0) {
        result.avg_power_w = share->energy_j / duration_s;
        result.peak_power_w = fmax(share->peak_w, result.avg_power_w);
    }
    return result;
}

double measure(joules_meter *meter, const struct span *span, joules_result *total,
               joules_result *devices)
{
    int64_t now_ns = meter->run.clock->now_ns();
    struct share sum = {.settled = true, .complete = !meter->lost_at_start};
    size_t summed = 0;
    for (size_t i = 0; i < meter->device_count; i++) {
        if (!devices && !meter->devices[i].in_total)
            continue;
        struct share share = measure_track(meter, i, span, now_ns);
        if (devices)
            devices[i] = to_result(&share, span);
        if (!meter->devices[i].in_total)
            continue;
        summed++;
        sum.start_j += share.start_j;
        sum.energy_j += share.energy_j;
        sum.cut_j += share.cut_j;
        sum.variance_j2 += share.variance_j2;
        sum.guess_j += share.guess_j;
        sum.peak_w = share.peak_w;
        sum.measured |= share.measured;
        sum.settled &= share.settled;
        sum.complete &= share.complete;
    }
    if (total) {
        if (summed > 1 && !span->energy_only)
            sum.peak_w = peak_total_w(meter, span->start_ns, span->end_ns);
        *total = to_result(&sum, span);
    }
    return sum.start_j;
}

double measure_device_j(joules_meter *meter, size_t index, const struct span *span)
{
    struct span quick = *span;
    quick.energy_only = true;
    struct share share = measure_track(meter, index, &quick, meter->run.clock->now_ns());
    return share.measured ? share.energy_j : NAN;
}

static struct mark mark_at(struct track *track, int64_t time_ns)
{
    pthread_mutex_lock(&track->lock);
    struct mark mark = curve_at(&track->curve, time_ns);
    mark.missing_ns += max_ns(0, time_ns - curve_last(&track->curve)->time_ns);
    pthread_mutex_unlock(&track->lock);
    return mark;
}

void measure_marks(joules_meter *meter, int64_t time_ns, struct mark *marks)
{
    for (size_t i = 0; i < meter->device_count; i++)
        marks[i] = mark_at(meter->tracks[i], time_ns);
}

double measure_total_j(joules_meter *meter, int64_t time_ns)
{
    double total_j = 0;
    for (size_t i = 0; i < meter->device_count; i++)
        if (meter->devices[i].in_total)
            total_j += mark_at(meter->tracks[i], time_ns).energy_j;
    return total_j;
}

int64_t meter_horizon_ns(joules_meter *meter)
{
    int64_t now_ns = meter->run.clock->now_ns();
    int64_t horizon_ns = min_ns(now_ns, meter->run.stop_ns);
    for (size_t i = 0; i < meter->device_count && !meter->finished; i++)
        if (!track_passed(meter->tracks[i], horizon_ns, now_ns))
            horizon_ns = min_ns(horizon_ns, meter->tracks[i]->horizon_ns);
    return horizon_ns;
}

void meter_hurry(joules_meter *meter)
{
    int64_t until_ns = meter->run.hurry_until_ns;
    if (until_ns == NEVER) /* It is kept fresh for good. */
        return;
    int64_t now_ns = meter->run.clock->now_ns();
    if (atomic_compare_exchange_strong(&meter->run.hurry_until_ns, &until_ns, now_ns + HURRY_NS) &&
        until_ns <= now_ns)
        event_signal(&meter->demand);
}

int meter_await(joules_meter *meter, int64_t time_ns, int64_t timeout_ns)
{
    int64_t began_ns = system_clock.now_ns();
    for (;;) {
        unsigned seen = event_count(&meter->progress);
        if (meter_horizon_ns(meter) >= min_ns(time_ns, meter->run.stop_ns))
            return 0;
        meter_hurry(meter);
        int64_t now_ns = system_clock.now_ns();
        int64_t left_ns = max_ns(timeout_ns, 0) - (now_ns - began_ns);
        if (left_ns <= 0)
            return JOULES_ETIMEDOUT;
        /* A stall signals nothing, and has to be noticed by looking. */
        event_wait(&meter->progress, seen, now_ns + min_ns(left_ns, 100 * NS_PER_MS));
    }
}
