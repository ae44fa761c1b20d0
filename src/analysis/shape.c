#include "analysis/state.h"

#include <stdlib.h>

/* Readings that differ by more than this part of their power show the load, not the sensor. */
#define MOST_NOISE 0.02
/* Even RAPL moves only once a millisecond: the standard deviation of its value's age. */
#define COUNTER_AGE_S 0.0003
/* The median size of the difference between two normal values, in standard deviations. */
#define MEDIAN_JUMP_SD 0.954
/* The weight of a sample in each smoothing, and the part of white noise's variance that is left. */
#define SMOOTHING 0.3
#define SMOOTHED_NOISE 0.0164

enum { REVERSALS_OF_NOISE = 8 };

bool shape_init(struct shape *shape, int64_t origin_ns, int64_t history_ns)
{
    *shape = (struct shape){.power_w = NAN, .earlier_w = NAN, .lowest_w = NAN};
    return curve_init(&shape->curve, origin_ns, history_ns);
}

void shape_free(struct shape *shape)
{
    curve_free(&shape->curve);
    free(shape->samples);
}

double shape_ceiling_w(const struct analysis *analysis)
{
    double limit_w = analysis->channel->power_limit_w, highest_w = analysis->shape.highest_w;
    return limit_w > 0 ? fmax(limit_w, highest_w) : 1.5 * highest_w;
}

double shape_floor_w(const struct analysis *analysis)
{
    return fmin(analysis->shape.lowest_w, 0.15 * shape_ceiling_w(analysis));
}

bool shape_is_idle(const struct analysis *analysis, double power_w)
{
    double limit_w = analysis->channel->power_limit_w;
    return power_w < (limit_w > 0 ? limit_w / 3 : 1.5 * analysis->shape.lowest_w);
}

/* Like the samples' standard deviation, but blind to a few changes of level. */
static double spread_w(const struct shape *shape)
{
    float sorted_w[RECENT_JUMPS] = {0};
    size_t count = shape->jump_count < RECENT_JUMPS ? shape->jump_count : RECENT_JUMPS;
    for (size_t i = 0; i < count; i++) {
        size_t place = i;
        for (; place > 0 && sorted_w[place - 1] > fabsf(shape->jumps_w[i]); place--)
            sorted_w[place] = sorted_w[place - 1];
        sorted_w[place] = fabsf(shape->jumps_w[i]);
    }
    return sorted_w[count / 2] / MEDIAN_JUMP_SD;
}

static void follow_variation(struct shape *shape, double power_w)
{
    /* White noise makes each jump partly undo the one before, and changes of level do not. */
    double undone_w2 = (shape->power_w - power_w) * (shape->power_w - shape->earlier_w);
    if (!isnan(undone_w2))
        shape->quick_w2 += (undone_w2 - shape->quick_w2) / RECENT_JUMPS;
    for (int i = 0; i < 3; i++) {
        shape->smoothed_w[i] += SMOOTHING * (power_w - shape->smoothed_w[i]);
        power_w = shape->smoothed_w[i];
    }
    double slow_w = shape->smoothed_w[1] - shape->smoothed_w[2];
    shape->slow_w2 += (slow_w * slow_w / SMOOTHED_NOISE - shape->slow_w2) / RECENT_JUMPS;
}

static double range_w(const struct shape *shape)
{
    double level_w = 0, low_w = 0, high_w = 0;
    for (uint64_t i = 0; i < RECENT_JUMPS; i++) {
        level_w += shape->jumps_w[(shape->jump_count + i) % RECENT_JUMPS];
        low_w = fmin(low_w, level_w);
        high_w = fmax(high_w, level_w);
    }
    return high_w - low_w;
}

/* A load nearly in step with the sensor shows as a smooth drift, all of which may be false. */
static double smooth_drift_w(const struct shape *shape, const struct segment *segment)
{
    for (int i = 0; i < RECENT_JUMPS; i++)
        if (!is_smooth(fabsf(shape->jumps_w[i]), segment->detail.spread_w, segment->power_w))
            return 0;
    return fmax(0, segment->detail.range_w - 4 * segment->detail.spread_w) / 2;
}

/*
 * A job's power rises as the run starts and falls as it ends. A sample that straddles either and
 * differs clearly from the one before is therefore split as a step: the earlier part goes on at
 * the earlier power, as far as that leaves the later part a possible one.
 */
static double power_before_edge_w(const struct analysis *analysis, double mean_w, double part,
                                  bool rising)
{
    const struct shape *shape = &analysis->shape;
    double previous_w = shape->power_w, limit_w = analysis->channel->power_limit_w;
    if (!(fabs(mean_w - previous_w) > 0.05 * previous_w) || (mean_w > previous_w) != rising)
        return mean_w;
    double extreme_w =
        rising ? fmax(shape->highest_w, limit_w ? limit_w : 2 * mean_w) : shape->lowest_w;
    double allowed_w = (mean_w - extreme_w * (1 - part)) / part;
    return rising ? fmax(previous_w, allowed_w) : fmin(previous_w, allowed_w);
}

/* Puts a point at each end of the run, so that the total needs no cut. */
static void append(struct analysis *analysis, struct segment segment, bool is_mean)
{
    struct curve *curve = &analysis->shape.curve;
    const int64_t edges_ns[] = {analysis->start_ns, analysis->stop_ns};
    is_mean &= edges_ns[0] <= curve_last(curve)->time_ns || edges_ns[1] >= segment.end_ns;
    segment.doubt_w = analysis->shape.doubt_w;
    segment.detail.floor_w = (float)shape_floor_w(analysis);
    segment.detail.ceiling_w = (float)shape_ceiling_w(analysis);
    for (int i = 0; i < 2; i++) {
        int64_t from_ns = curve_last(curve)->time_ns;
        if (edges_ns[i] <= from_ns || edges_ns[i] >= segment.end_ns)
            continue;
        double part = (double)(edges_ns[i] - from_ns) / (double)(segment.end_ns - from_ns);
        struct segment first = segment;
        first.end_ns = edges_ns[i];
        first.variance_j2 *= part;
        segment.variance_j2 -= first.variance_j2;
        if (is_mean) {
            first.power_w = power_before_edge_w(analysis, segment.power_w, part, i == 0);
            segment.power_w = (segment.power_w - first.power_w * part) / (1 - part);
        }
        curve_append(curve, &first);
    }
    curve_append(curve, &segment);
}

static void widen_range(struct shape *shape, double power_w)
{
    shape->lowest_w = fmin(shape->lowest_w, power_w);
    shape->highest_w = fmax(shape->highest_w, power_w);
}

static void watch_stillness(struct shape *shape, const struct sample *sample)
{
    double jump_w = sample->power_w - shape->power_w, before_w = shape->power_w - shape->earlier_w;
    bool wavers =
        jump_w * before_w < 0 && fmax(fabs(jump_w), fabs(before_w)) < MOST_NOISE * sample->power_w;
    shape->reversals = shape->reversals << 1 | wavers;
    shape->noisy |= __builtin_popcount(shape->reversals) >= REVERSALS_OF_NOISE;
    if (jump_w == 0) {
        shape->still_count += shape->still_count < INT32_MAX;
    } else {
        shape->still_since_ns = shape_end_ns(shape);
        shape->still_count = 1;
        shape->frozen = false;
    }
}

static struct detail learn_detail(struct analysis *analysis, const struct sample *sample)
{
    struct shape *shape = &analysis->shape;
    const struct response *response = &sample->response;
    /* A window longer than the period shows only a part of each change at a time. */
    double gain =
        response->shape == RESPONSE_WINDOW ? fmax(1, response->width_s / response->period_s) : 1;
    double jump_w = shape_has_power(shape) ? gain * (sample->power_w - shape->power_w) : 0;
    if (shape_has_power(shape))
        shape->jumps_w[shape->jump_count++ % RECENT_JUMPS] = (float)jump_w;
    follow_variation(shape, sample->power_w);
    double contrast_w = fmax(fabs(jump_w), fabs(sample->power_w - shape->earlier_w));

    /* A change begins to show in the samples before the one that shows all of it. */
    struct curve *curve = &shape->curve;
    int64_t from_ns = shape_end_ns(shape) - nanoseconds(response->period_s / 2);
    for (size_t i = curve->count - 1; i > 0 && curve->points[i].time_ns > from_ns &&
                                      curve->points[i - 1].time_ns >= analysis->status.settled_ns;
         i--)
        curve->points[i].detail.contrast_w =
            fmaxf(curve->points[i].detail.contrast_w, (float)contrast_w);

    /* A misplaced counter value moves all the power; a misplaced power reading only its change. */
    double timing_j = response->shape == RESPONSE_COUNTER
                          ? fmax(sample->power_w * fmax(response->timing_s, COUNTER_AGE_S),
                                 analysis->channel->counter_unit_j / 2)
                          : contrast_w * response->timing_s;
    return (struct detail){(float)contrast_w, (float)spread_w(shape), (float)range_w(shape),
                           (float)response_blur_s(response), (float)timing_j};
}

static void keep_sample(struct analysis *analysis, const struct sample *sample)
{
    struct shape *shape = &analysis->shape;
    if (shape_end_ns(shape) <= analysis->start_ns)
        return;
    analysis->status.samples++;
    if (!shape->samples && analysis->pace & PACE_PHASES)
        shape->samples = malloc(SAMPLE_CAPACITY * sizeof *shape->samples);
    if (shape->samples)
        shape->samples[shape->sample_count++ % SAMPLE_CAPACITY] = *sample;
}

const struct sample *analysis_sample(const struct analysis *analysis, uint64_t *number)
{
    const struct shape *shape = &analysis->shape;
    if (shape->sample_count - *number > SAMPLE_CAPACITY)
        *number = shape->sample_count - SAMPLE_CAPACITY;
    return *number < shape->sample_count ? &shape->samples[*number % SAMPLE_CAPACITY] : NULL;
}

static void bridge_hole(struct analysis *analysis, int64_t end_ns, double next_w)
{
    struct shape *shape = &analysis->shape;
    double length_s = seconds(end_ns - shape_end_ns(shape));
    if (!level_fills_hole(analysis, end_ns)) {
        shape_gap(analysis, end_ns);
        if (end_ns > analysis->start_ns)
            analysis_warn(analysis, "gap",
                          "could not be read for a while, so some energy is missing", "");
        return;
    }
    double power_w = (shape->power_w + next_w) / 2, most_w = shape_ceiling_w(analysis);
    struct segment hole = {end_ns, power_w, power_w, pow(most_w * length_s, 2) / 12,
                           .detail = {.spread_w = (float)most_w / 2, .blur_s = (float)length_s}};
    append(analysis, hole, false);
}

/* Where the sample before gives way to the next. Time outside the run is like the sample outside.
 */
static int64_t handover_ns(const struct analysis *analysis, int64_t from_ns, int64_t to_ns)
{
    if (analysis->start_ns > from_ns && analysis->start_ns < to_ns)
        from_ns = analysis->start_ns;
    if (analysis->stop_ns > from_ns && analysis->stop_ns < to_ns)
        to_ns = analysis->stop_ns;
    return from_ns + (to_ns - from_ns) / 2;
}

void shape_add(struct analysis *analysis, const struct sample *sample, double late_s)
{
    struct shape *shape = &analysis->shape;
    const struct response *response = &sample->response;
    /* A sample that saw most of its period stands for all of it. */
    double period_s = response->period_s, unseen_s = response_unseen_s(response, period_s);
    bool whole = unseen_s < period_s / 3;
    int64_t cell_ns = nanoseconds(whole ? period_s : period_s - unseen_s);
    int64_t end_ns =
        sample->time_ns - max_ns(0, nanoseconds(response_delay_s(response)) - cell_ns / 2);
    if (end_ns <= shape_end_ns(shape))
        return;
    watch_stillness(shape, sample);
    if (shape->frozen) {
        append(analysis, (struct segment){end_ns, NAN}, false);
        return;
    }
    widen_range(shape, sample->power_w);
    if (!shape_has_power(shape))
        shape_gap(analysis, end_ns - cell_ns - NS_PER_US); /* The period was rounded. */
    else if (end_ns - cell_ns - shape_end_ns(shape) > LONGEST_HOLE_NS)
        bridge_hole(analysis, end_ns - cell_ns, sample->power_w);

    struct segment segment = {end_ns, sample->power_w, sample->power_w,
                              .detail = learn_detail(analysis, sample)};
    double gap_s = seconds(end_ns - shape_end_ns(shape)), spread_w = segment.detail.spread_w;
    double jump_w = shape_has_power(shape) ? sample->power_w - shape->power_w : 0;
    if (response->shape != RESPONSE_COUNTER) {
        /* Unseen time holds either one change at an unknown moment, or more of the same variety. */
        unseen_s = response_unseen_s(response, gap_s);
        double step_j2 = pow(jump_w * unseen_s, 2) / 12;
        /* Errors that last need both variation too quick for the sensor and a slow beat with it. */
        double usual_s = fmin(unseen_s, response_unseen_s(response, period_s));
        double spread_w2 = spread_w * spread_w;
        double lasting_w2 = fmin(fmin(spread_w2, shape->slow_w2), fmax(0, shape->quick_w2));
        /* Calls at uneven times make any load look like noise. */
        if (analysis->channel->sample_ns)
            lasting_w2 = fmax(0, shape->quick_w2);
        double variety_j2 = period_s * (lasting_w2 * usual_s + spread_w2 * (unseen_s - usual_s));
        double noise_j = fmin(spread_w, MOST_NOISE / 2 * sample->power_w) * gap_s;
        segment.variance_j2 = fmax(step_j2, variety_j2) + pow(noise_j, 2) + pow(jump_w * late_s, 2);
        if (unseen_s > period_s / 10)
            segment.variance_j2 +=
                pow(smooth_drift_w(shape, &segment), 2) * gap_s * period_s * RECENT_JUMPS;
        segment.detail.spread_w *= (float)sqrt(1 - usual_s / period_s);
        segment.leeway_w = step_j2 > variety_j2 ? -jump_w : 0;
    }
    if (shape_has_power(shape) &&
        end_ns - cell_ns - shape_end_ns(shape) > (whole ? cell_ns / 2 : 0)) {
        struct segment held = segment;
        held.end_ns = handover_ns(analysis, shape_end_ns(shape), end_ns - cell_ns);
        held.power_w = held.peak_w = shape->power_w;
        held.variance_j2 = segment.variance_j2 /= 2;
        held.leeway_w = -segment.leeway_w;
        append(analysis, held, false);
    } else {
        segment.leeway_w = 0;
    }
    append(analysis, segment, whole);
    shape->earlier_w = shape->power_w;
    shape->power_w = sample->power_w;
    shape->response = *response;
    keep_sample(analysis, sample);
}

void shape_hold(struct analysis *analysis, int64_t end_ns, double power_w)
{
    struct shape *shape = &analysis->shape;
    if (end_ns <= shape_end_ns(shape))
        return;
    widen_range(shape, power_w);
    shape->jumps_w[shape->jump_count++ % RECENT_JUMPS] = 0;
    shape->earlier_w = shape->power_w = (float)power_w;
    double blur_s = seconds(max_ns(analysis->channel->period_ns, analysis->channel->sample_ns));
    struct detail detail = {.blur_s =
                                (float)(blur_s ? blur_s : seconds(end_ns - shape_end_ns(shape)))};
    append(analysis,
           (struct segment){end_ns, shape->frozen ? NAN : power_w, power_w, .detail = detail},
           false);
    analysis->status.samples += end_ns > analysis->start_ns;
}

void shape_gap(struct analysis *analysis, int64_t end_ns)
{
    append(analysis, (struct segment){end_ns, NAN}, false);
    analysis->shape.earlier_w = analysis->shape.power_w = NAN;
    analysis->shape.still_count = 0;
}

void shape_discard(struct analysis *analysis, int64_t from_ns)
{
    struct curve *curve = &analysis->shape.curve;
    int64_t end_ns = curve_last(curve)->time_ns;
    from_ns = clamp_ns(from_ns, analysis->status.settled_ns, end_ns);
    size_t last = curve_split(curve, from_ns);
    curve->count = last + 1;
    append(analysis, (struct segment){end_ns, NAN}, false);
}

void shape_freeze(struct analysis *analysis)
{
    struct shape *shape = &analysis->shape;
    analysis_warn(analysis, "frozen",
                  "has readings that stopped changing, so some energy is missing",
                  "If it does not recover, the device may need a reset.");
    if (shape->still_since_ns < analysis->status.settled_ns) {
        shape->stale_from_ns = shape->still_since_ns;
        shape->stale_until_ns = analysis->status.settled_ns;
    }
    shape_discard(analysis, shape->still_since_ns);
    shape->frozen = true;
}
