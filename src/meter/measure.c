#include "meter/measure.h"

#include "analysis/bound.h"
#include "base/duration.h"
#include "meter/peak.h"

#include <math.h>
#include <stdlib.h>

#define HURRY_NS NS_PER_S

struct span_measure {
    struct energy_terms terms;
    double peak_w;
    bool settled;
};

/*
 * The narrower of two bounds is used: the fit's own, or the plain curve's plus the distance from
 * it.
 */
static void add_shift(struct energy_terms *terms, const struct sharpened *sharpened)
{
    double shift_j = fmax(sharpened->shift_j, -terms->energy_j);
    if (terms->energy_j > 0)
        terms->power_w *= 1 + shift_j / terms->energy_j;
    struct energy_terms fitted = *terms;
    fitted.energy_j = terms->energy_j += shift_j;
    fitted.cut_j = hypot(sharpened->error_j, LEAST_ERROR * terms->energy_j);
    fitted.variance_j2 =
        fmin(terms->variance_j2, fmax(0, terms->unseen_j2 - sharpened->explained_j2));
    terms->doubt_j += fabs(shift_j);
    if (terms_error_j(&fitted) < terms_error_j(terms))
        *terms = fitted;
}

static struct span_measure measure_track(joules_meter *meter, size_t device,
                                         const struct span *span, int64_t now_ns)
{
    struct track *track = meter->tracks[device];
    bool settled = meter->finished || track_passed(track, span->end_ns, now_ns);
    struct curve_span on_curve = {
        span->start_ns,    span->end_ns,    span->start_marks ? &span->start_marks[device] : NULL,
        span->previous_ns, span->whole_run, settled};
    pthread_mutex_lock(&track->lock);
    struct span_measure figure = {analysis_measure(track->analysis, &on_curve), .settled = settled};
    if (!span->energy_only)
        figure.peak_w = curve_peak_w(analysis_curve(track->analysis), span->start_ns, span->end_ns);
    pthread_mutex_unlock(&track->lock);
    if (span->sharpened)
        add_shift(&figure.terms, &span->sharpened[device]);
    return figure;
}

static joules_result to_result(const struct span_measure *figure, const struct span *span)
{
    const struct energy_terms *terms = &figure->terms;
    double duration_s = seconds(span->end_ns - span->start_ns);
    joules_result result = {
        NAN, NAN, duration_s, NAN, NAN, NAN, NAN, span->start_ns, figure->settled, terms->complete};
    if (!terms->measured)
        return result;
    result.energy_j = terms->energy_j;
    result.error_j = terms_error_j(terms);
    if (duration_s > 0) {
        result.avg_power_w = terms->complete ? terms->energy_j / duration_s : terms->power_w;
        result.peak_power_w = fmax(figure->peak_w, result.avg_power_w);
    }
    return result;
}

void measure(joules_meter *meter, const struct span *span, joules_result *total,
             joules_result *devices)
{
    int64_t now_ns = meter->run.clock->now_ns();
    struct span_measure sum = {.terms.complete = !meter->lost_at_start, .settled = true};
    size_t summed = 0;
    for (size_t i = 0; i < meter->device_count; i++) {
        if (!devices && !meter->devices[i].in_total)
            continue;
        bool wanted = !span->only || (size_t)span->only == i + 1;
        struct span_measure figure =
            wanted ? measure_track(meter, i, span, now_ns)
                   : (struct span_measure){.terms.complete = true, .settled = true};
        /* A span that was clipped to nothing has an unknown energy, and not 0 J. */
        figure.terms.complete &= !span->is_clipped;
        figure.terms.measured &= !span->is_clipped || span->end_ns > span->start_ns;
        if (devices)
            devices[i] = to_result(&figure, span);
        if (!meter->devices[i].in_total || !wanted)
            continue;
        summed++;
        terms_add(&sum.terms, &figure.terms);
        sum.peak_w = figure.peak_w;
        sum.settled &= figure.settled;
    }
    if (total) {
        if (summed > 1 && !span->energy_only)
            sum.peak_w = peak_total_w(meter, span->start_ns, span->end_ns);
        *total = to_result(&sum, span);
    }
}

double measure_device_j(joules_meter *meter, size_t index, const struct span *span)
{
    struct span quick = *span;
    quick.energy_only = true;
    struct energy_terms terms =
        measure_track(meter, index, &quick, meter->run.clock->now_ns()).terms;
    return terms.measured ? terms.energy_j : NAN;
}

static struct mark mark_at(struct track *track, int64_t time_ns)
{
    pthread_mutex_lock(&track->lock);
    const struct curve *curve = analysis_curve(track->analysis);
    struct mark mark = curve_at(curve, time_ns);
    mark.missing_ns += max_ns(0, time_ns - curve_last(curve)->time_ns);
    pthread_mutex_unlock(&track->lock);
    return mark;
}

void measure_marks(joules_meter *meter, int64_t time_ns, struct mark *marks)
{
    for (size_t i = 0; i < meter->device_count; i++)
        marks[i] = mark_at(meter->tracks[i], time_ns);
}

double measure_plain_j(joules_meter *meter, size_t device, struct time_range range)
{
    struct track *track = meter->tracks[device];
    return mark_at(track, range.end_ns).energy_j - mark_at(track, range.start_ns).energy_j;
}

double measure_late_j(joules_meter *meter, size_t device, int64_t edge_ns, double delay_s)
{
    if (delay_s == 0)
        return 0;
    struct track *track = meter->tracks[device];
    pthread_mutex_lock(&track->lock);
    double peak_w =
        curve_peak_w(analysis_curve(track->analysis), edge_ns - nanoseconds(delay_s), edge_ns);
    pthread_mutex_unlock(&track->lock);
    return delay_s * peak_w;
}

double measure_total_late_j(joules_meter *meter, int64_t edge_ns, double delay_s)
{
    double late_j = 0;
    for (size_t i = 0; i < meter->device_count; i++)
        if (meter->devices[i].in_total)
            late_j += measure_late_j(meter, i, edge_ns, delay_s);
    return late_j;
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
        wakeup_signal(&meter->demand);
}

const char *meter_source_name(const joules_meter *meter, size_t device)
{
    enum source source = meter->tracks[device]->source;
    const struct channel *channel = meter->channels[device];
    /* A log may not show which kind of power it holds. */
    if (source == SOURCE_INSTANT && channel->logged_ns && !channel->window_ns)
        return "polled";
    return source == SOURCE_AUTO ? "none" : source_names[source];
}
