/* Gathers the phase fit's sums, in memory that does not grow with the run. */
#include "analysis/fit.h"

#include "base/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Guesses at the response. Its width is a multiple of the expected one, or a part of the period. */
static const struct guess {
    double of_width;
    double of_period;
    bool on_beat;     /* The updates are regular, and only seen late by varying amounts. */
    bool other_shape; /* A window where a filter is expected, or the reverse. */
} shapes[FIT_SHAPES] = {{1},
                        {0.85},
                        {1.15},
                        {0.65},
                        {1.4},
                        {1.9},
                        {0.4},
                        {0, 0.5},
                        {0, 1},
                        {1, 0, true},
                        {1.2, 0, true},
                        {1, 0, false, true},
                        {0.8, 0, false, true}};
const double fit_lags_ms[FIT_LAGS] = {-4, -2, 0, 2, 4, 7, 11};
/* A counter that is current at every read still holds a value up to a millisecond old. */
#define EXACT_LAG_SCALE 0.25
/* How far a real change of power strays from its window's edge. */
#define EDGE_S 0.0015
#define OFF_BEAT_NS (8 * NS_PER_MS)
#define EARLIEST_NS (11 * NS_PER_MS + OFF_BEAT_NS)
#define LATEST_NS (4 * NS_PER_MS + OFF_BEAT_NS)

struct fit *fit_new(void)
{
    return calloc(1, sizeof(struct fit));
}

void fit_free(struct fit *fit)
{
    for (int i = 0; fit && i < FIT_GUESSES; i++) {
        free(fit->guesses[i].matrix);
        free(fit->guesses[i].moments);
    }
    free(fit);
}

static bool extend(double **values, int old_count, int count)
{
    double *extended = realloc(*values, (size_t)count * sizeof *extended);
    if (!extended)
        return false;
    memset(extended + old_count, 0, (size_t)(count - old_count) * sizeof *extended);
    *values = extended;
    return true;
}

static bool make_room(struct fit *fit, int count)
{
    int old = fit->state_count;
    if (count <= old)
        return true;
    for (int i = 0; i < fit->guess_count; i++)
        if (!extend(&fit->guesses[i].matrix, old * (old + 1) / 2, count * (count + 1) / 2) ||
            !extend(&fit->guesses[i].moments, old, count))
            return false;
    fit->state_count = count;
    return true;
}

static void add_row(struct normal *normal, const struct mix *mix, double power_w)
{
    for (int i = 0; i < mix->count; i++) {
        int row = mix->states[i];
        normal->moments[row] += mix->parts[i] * power_w;
        for (int j = 0; j < mix->count; j++)
            if (mix->states[j] <= row)
                normal->matrix[row * (row + 1) / 2 + mix->states[j]] +=
                    mix->parts[i] * mix->parts[j];
    }
}

static void add_sample(struct fit *fit, const struct sample *sample,
                       const struct timeline *timeline)
{
    const struct response *response = &sample->response;
    /* Windows' own ends, and the spacing of the guesses, are good to about half a millisecond. */
    double timing_s2 = pow(response->timing_s, 2) + pow(0.0005, 2);
    double lag_scale = fit->guess_count == FIT_LAGS ? EXACT_LAG_SCALE : 1;
    for (int i = 0; i < fit->guess_count; i++) {
        const struct guess *shape = &shapes[i / FIT_LAGS];
        /* A filter has the same delay as a window of twice its time constant. */
        double window_s = shape->of_width * 2 * response_delay_s(response) +
                          shape->of_period * response->period_s;
        bool filter =
            (response->shape == RESPONSE_FILTER) != shape->other_shape && shape->of_width > 0;
        int64_t end_ns = (shape->on_beat ? fit->beat_ns : sample->time_ns) -
                         (int64_t)(fit_lags_ms[i % FIT_LAGS] * lag_scale * 1e6);
        int64_t window_ns = max_ns(1, (int64_t)(window_s * 1e9));
        struct mix mix;
        timeline_mix(timeline, end_ns - window_ns * (filter ? 3 : 1), end_ns,
                     filter ? window_s / 2 : 0, &mix);
        add_row(&fit->guesses[i], &mix, sample->power_w);
        if (mix.changes == 0)
            continue;
        fit->guesses[i].timing_noise += timing_s2 / (window_s * window_s);
        fit->guesses[i].edge_noise += pow(EDGE_S / window_s, 2);
    }
    fit->count++;
    fit->sum_w += sample->power_w;
    fit->squares_w2 += (double)sample->power_w * sample->power_w;
}

/* The curve's energy in each state during the reading's period. False if there is a gap in it. */
static bool add_cell(struct fit *fit, const struct curve *curve, const struct timeline *timeline,
                     int64_t start_ns, int64_t end_ns, bool fitted)
{
    bool whole = curve_at(curve, start_ns).missing_ns == curve_at(curve, end_ns).missing_ns;
    for (size_t i = curve_find(curve, start_ns + 1); whole && i > 0 && i < curve->count; i++) {
        const struct point *after = &curve->points[i], *before = after - 1;
        int64_t from_ns = max_ns(start_ns, before->time_ns), to_ns = min_ns(end_ns, after->time_ns);
        if (from_ns >= to_ns)
            break;
        double part = (double)(to_ns - from_ns) / (double)(after->time_ns - before->time_ns);
        double variance_j2 = part * (after->variance_j2 - before->variance_j2);
        struct mix mix;
        timeline_mix(timeline, from_ns, to_ns, 0, &mix);
        for (int j = 0; j < mix.count; j++) {
            struct state_totals *state = &fit->states[mix.states[j]];
            if (fitted) {
                state->fitted_s += mix.parts[j] * seconds(to_ns - from_ns);
                state->plain_j += mix.parts[j] * part * (after->energy_j - before->energy_j);
            } else {
                state->variance_j2 += mix.parts[j] * variance_j2;
            }
        }
        fit->floor_w = after->detail.floor_w;
        fit->ceiling_w = after->detail.ceiling_w;
    }
    return whole;
}

static void keep_beat(struct fit *fit, int64_t time_ns, int64_t period_ns)
{
    int64_t late_ns = time_ns - fit->beat_ns - period_ns;
    bool lost = llabs(late_ns) > period_ns / 4;
    fit->beat_ns = time_ns - (lost ? 0 : clamp_ns(late_ns * 3 / 4, -OFF_BEAT_NS, OFF_BEAT_NS));
}

bool fit_feed(struct fit *fit, const struct analysis *analysis, const struct timeline *timeline,
              const struct extent *run, int64_t known_ns)
{
    const struct sample *sample = NULL;
    for (; (sample = analysis_sample(analysis, &fit->next_sample)); fit->next_sample++) {
        const struct response *response = &sample->response;
        int64_t end_ns = sample->time_ns, period_ns = (int64_t)(response->period_s * 1e9);
        if (end_ns + LATEST_NS > known_ns)
            break;
        if (fit->guess_count == 0)
            fit->guess_count = response->shape == RESPONSE_COUNTER && response->timing_s == 0
                                   ? FIT_LAGS
                                   : FIT_GUESSES;
        if (!make_room(fit, timeline->state_count))
            return false;

        /* Far from any change of state the curve is right as it is, whatever the power does. */
        double seen_s = response->width_s * (response->shape == RESPONSE_FILTER ? 4.0 : 1.0);
        int64_t reach_ns = period_ns + (int64_t)(seen_s * 1e9) + EARLIEST_NS;
        struct mix mix;
        timeline_mix(timeline, end_ns - reach_ns, end_ns + LATEST_NS, 0, &mix);
        bool fitted = mix.count > 1 && end_ns - reach_ns >= timeline->known_from_ns;

        int64_t start_ns =
            end_ns - fit->last_ns < 5 * period_ns ? fit->last_ns : end_ns - period_ns;
        fit->last_ns = end_ns;
        /* A sample whose time a slow call has hidden says nothing of the mix that it saw. */
        bool dated = response->timing_s < response_delay_s(response) / 2;
        /* A GPU leaves idle slowly, and one such sample could outweigh a loop's worth of flat ones.
         */
        if (fitted && fit->began_ns == 0)
            fit->began_ns = end_ns;
        fitted &= end_ns - fit->began_ns > reach_ns;
        keep_beat(fit, end_ns, period_ns);
        if (add_cell(fit, analysis_curve(analysis), timeline, max_ns(start_ns, run->start_ns),
                     min_ns(end_ns, run->end_ns), fitted) &&
            fitted && dated)
            add_sample(fit, sample, timeline);
    }
    return true;
}
