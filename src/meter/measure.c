/* Reads a span's energy and its error bound off the curves. docs/accuracy.md gives the method. */
#include "base/duration.h"
#include "meter/meter.h"

#include <math.h>
#include <stdlib.h>

#define HURRY_NS NS_PER_S
/* A curve is extended beyond its end at its mean power over this long. */
#define RECENT_NS (200 * NS_PER_MS)
#define Z95 1.96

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

static double cut_error_j(const struct track *track, const struct span *span,
                          const struct mark *start, const struct mark *end, double power_w)
{
    const struct texture *a = &start->texture, *b = &end->texture;
    double length_s = seconds(span->end_ns - span->start_ns);
    double blur_s = fmaxf(a->blur_s, b->blur_s);
    double most_j = swing_w(track, power_w) * length_s;

    /* Changes too quick for the readings to show still leave their mark on the roughness. */
    double rough_j = hypot(a->rough_w * a->blur_s, b->rough_w * b->blur_s);
    double local_j = start->cut_j + end->cut_j;
    if (span->cycle) {
        rough_j *= sqrt(fmin(1, length_s / blur_s)) * 0.8;
        local_j *= fmin(1, length_s / blur_s) * 0.7;
    }
    double error_j = hypot(hypot(local_j, 0.6 * rough_j), 2 * hypot(a->timing_j, b->timing_j));

    /* No reading speaks of a window this short alone, however steady the readings are. */
    if (!span->cycle && length_s < blur_s)
        error_j = fmax(error_j, most_j * fmin(1, 2 * (1 - length_s / blur_s)));
    return fmin(error_j, most_j);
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
    share.complete = missing_ns <= 0;
    share.measured = share.complete || missing_ns < length_ns;
    if (length_ns > 0 && share.measured) {
        double power_w = share.energy_j / seconds(length_ns - missing_ns);
        share.cut_j = cut_error_j(track, span, &start, &end, power_w);
    }
    if (span->whole_run) {
        share.variance_j2 -= track->explained_j2;
        share.guess_j += fabs(track->debt_j);
    } else if (share.variance_j2 > 0) {
        /* Unseen time errs as a whole, so a part of it has more than its share of the variance. */
        double blur_s = fmaxf(start.texture.blur_s, end.texture.blur_s);
        share.variance_j2 *= fmin(1, 1.3 * seconds(length_ns) / blur_s);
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
    struct share sum = {.settled = true, .complete = true};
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
    int64_t now_ns = meter->run.clock->now_ns();
    if (atomic_exchange(&meter->run.hurry_until_ns, now_ns + HURRY_NS) <= now_ns)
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
