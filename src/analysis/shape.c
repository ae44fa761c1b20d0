/*
 * Each sample becomes one segment of the curve, placed where the sensor's response says that it
 * looked. Time between two samples that neither saw is divided between them, and adds variance:
 * enough for one change of power at an unknown moment, or for more of the recent fluctuation,
 * whichever is larger. A longer silence is a hole, which the counter fills or which becomes a gap.
 */
#include "analysis/shape.h"

#include "analysis/stillness.h"
#include "base/array.h"

#include <stdlib.h>
#include <string.h>

/* Longer than any run of missing entries, or than a slow call. */
#define SHORTEST_HOLE_NS (150 * NS_PER_MS)
/* Even RAPL moves only once a millisecond: the standard deviation of its value's age. */
#define COUNTER_AGE_S 0.0003
/* A span of a counter may set a peak if its length is known to within this part. */
#define PEAK_TOLERANCE 0.07

bool shape_init(struct shape *shape, int64_t origin_ns, int64_t history_ns)
{
    *shape = (struct shape){.power_w = NAN, .earlier_w = NAN, .lowest_w = NAN};
    return curve_init(&shape->curve, origin_ns, history_ns);
}

void shape_free(struct shape *shape)
{
    curve_free(&shape->curve);
    free(shape->cells);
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

static struct detail learn_detail(struct analysis *analysis, const struct sample *sample)
{
    struct shape *shape = &analysis->shape;
    const struct response *response = &sample->response;
    /* A window longer than the period shows only a part of each change at a time. */
    double gain =
        response->shape == RESPONSE_WINDOW ? fmax(1, response->width_s / response->period_s) : 1;
    double jump_w = shape_has_power(shape) ? gain * (sample->power_w - shape->power_w) : 0;
    variation_add(&shape->variation, sample->power_w, jump_w);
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
                          : contrast_w * hypot(response->timing_s, LAG_DEVIATION_S);
    return (struct detail){(float)contrast_w, (float)shape->variation.spread_w,
                           (float)shape->variation.range_w, (float)response_blur_s(response),
                           (float)timing_j};
}

static void keep_cell(struct analysis *analysis, const struct cell *cell)
{
    struct shape *shape = &analysis->shape;
    if (cell->end_ns <= analysis->start_ns)
        return;
    analysis->status.samples++;
    if (shape->cell_count > 0 && shape->cell_count == shape->cell_capacity) {
        size_t old = cells_find(shape->cells, shape->cell_count, curve_whole_ns(&shape->curve));
        /* Moving them all for the sake of a few would be done at nearly every sample. */
        old = old > shape->cell_count / 8 ? old : 0;
        shape->cell_count -= old;
        memmove(shape->cells, shape->cells + old, shape->cell_count * sizeof *cell);
    }
    if (ARRAY_RESERVE(shape->cells, shape->cell_capacity, shape->cell_count + 1))
        shape->cells[shape->cell_count++] = *cell;
}

/* Whether the hole up to `end_ns` can be left for the counter to fill. */
static bool leave_to_counter(struct analysis *analysis, int64_t end_ns)
{
    struct level *level = &analysis->level;
    if (!level_is_lossless(analysis) || !level->anchored)
        return false;
    if (level->hole_ns == 0)
        level->hole_ns = shape_end_ns(&analysis->shape);
    level->hole_end_ns = end_ns;
    return true;
}

/* A log's gaps come as faults. */
static int64_t longest_hole_ns(const struct analysis *analysis)
{
    return analysis->channel->logged_ns ? NEVER : LONGEST_HOLE_NS;
}

/* Time in which the power may have been anything. Only the counter can say more of it. */
static void bridge_hole(struct analysis *analysis, int64_t end_ns, double next_w)
{
    struct shape *shape = &analysis->shape;
    int64_t length_ns = end_ns - shape_end_ns(shape);
    if (length_ns > longest_hole_ns(analysis) && !leave_to_counter(analysis, end_ns)) {
        shape_gap(analysis, end_ns);
        if (end_ns > analysis->start_ns)
            analysis_warn(analysis, "gap",
                          "could not be read for a while, so some energy is missing", "");
        return;
    }
    double power_w = (shape->power_w + next_w) / 2, length_s = seconds(length_ns);
    double swing_w = shape_swing_w(analysis, power_w);
    struct segment hole = {end_ns, power_w, power_w, pow(swing_w * length_s / Z95, 2),
                           .detail = {.range_w = INFINITY, .blur_s = (float)length_s}};
    append(analysis, hole, false);
}

/*
 * The time at which one sample gives way to the next. Time outside the run takes the power of the
 * sample outside.
 */
static int64_t handover_ns(const struct analysis *analysis, int64_t from_ns, int64_t to_ns)
{
    if (analysis->start_ns > from_ns && analysis->start_ns < to_ns)
        from_ns = analysis->start_ns;
    if (analysis->stop_ns > from_ns && analysis->stop_ns < to_ns)
        to_ns = analysis->stop_ns;
    return from_ns + (to_ns - from_ns) / 2;
}

/* Sets the variance of the time up to the segment's end that no sample saw. */
static void add_unseen(const struct analysis *analysis, const struct response *response,
                       double late_s, struct segment *segment)
{
    const struct shape *shape = &analysis->shape;
    const struct variation *variation = &shape->variation;
    double period_s = response->period_s, gap_s = seconds(segment->end_ns - shape_end_ns(shape));
    double unseen_s = response_unseen_s(response, gap_s);
    double usual_s = fmin(unseen_s, response_unseen_s(response, period_s));
    double jump_w = shape_has_power(shape) ? segment->power_w - shape->power_w : 0;

    /* It holds either one change at an unknown moment, or more of the recent fluctuation. */
    double step_j2 = pow(jump_w * unseen_s, 2) / 12, spread_w2 = pow(variation->spread_w, 2);
    /*
     * Errors build up only if the power varies quickly, and, unless the calls are uneven, also
     * drifts slowly against them.
     */
    double lasting_w2 = fmax(0, variation->quick_w2);
    if (!analysis->channel->sample_ns)
        lasting_w2 = fmin(lasting_w2, fmin(spread_w2, variation->slow_w2));
    double fluctuation_j2 = period_s * (lasting_w2 * usual_s + spread_w2 * (unseen_s - usual_s));
    double noise_j = fmin(variation->spread_w, MOST_NOISE / 2 * segment->power_w) * gap_s;
    segment->variance_j2 =
        fmax(step_j2, fluctuation_j2) + pow(noise_j, 2) + pow(jump_w * late_s, 2);
    if (unseen_s > period_s / 10)
        segment->variance_j2 += pow(variation->drift_w, 2) * gap_s * period_s * RECENT_JUMPS;
    /* Summed over the run of equal samples, this allows any power for all of it. */
    if (readings_are_unusually_still(analysis))
        segment->variance_j2 +=
            analysis->stillness.count * pow(shape_swing_w(analysis, segment->power_w) * gap_s, 2);
    segment->leeway_w = step_j2 > fluctuation_j2 ? -jump_w : 0;
    /* What is left of the spread is the part that a cut through a sample can misplace. */
    segment->detail.spread_w *= (float)sqrt(1 - usual_s / period_s);
}

/*
 * Two reads of a counter that are close together, or were held up, can show any power. A rise then
 * counts only as far as it is certain, or has lasted.
 */
static double peak_of(const struct analysis *analysis, const struct sample *sample)
{
    const struct response *response = &sample->response;
    double span_s = response->period_s;
    /* A batch's ends have stamps. It is only its inside that has no times. */
    double timing_s = analysis->channel->batch_ns
                          ? 0
                          : fmaxf(response->timing_s, analysis->shape.response.timing_s);
    double slack_s = sqrt(12) * fmax(COUNTER_AGE_S, timing_s);
    if (response->shape != RESPONSE_COUNTER || slack_s <= PEAK_TOLERANCE * span_s)
        return sample->power_w;
    double least_w = sample->power_w * span_s / (span_s + slack_s);
    double lasting_w = fmin(analysis->shape.power_w, analysis->shape.earlier_w);
    return fmin(sample->power_w, fmax(least_w, lasting_w));
}

/* `cell_ns` is the time that the sample stands for. If that is its whole period, it is a mean. */
static void lay(struct analysis *analysis, const struct sample *sample, int64_t end_ns,
                int64_t cell_ns, bool is_mean, double late_s)
{
    struct shape *shape = &analysis->shape;
    double peak_w = peak_of(analysis, sample);
    widen_range(shape, peak_w);
    if (!shape_has_power(shape))
        shape_gap(analysis, end_ns - cell_ns - NS_PER_US); /* The period was rounded. */
    else if (end_ns - cell_ns - shape_end_ns(shape) >
             min_ns(longest_hole_ns(analysis),
                    SHORTEST_HOLE_NS + 2 * nanoseconds(sample->response.period_s)))
        bridge_hole(analysis, end_ns - cell_ns, sample->power_w);

    struct cell cell = {*sample, shape_end_ns(shape), .end_ns = end_ns};
    struct segment segment = {end_ns, sample->power_w, peak_w,
                              .detail = learn_detail(analysis, sample)};
    if (sample->response.shape != RESPONSE_COUNTER)
        add_unseen(analysis, &sample->response, late_s, &segment);
    /* A counter that went unread gives a hole's energy, but says nothing of its parts. */
    else if (analysis->channel->period_ns == 0 && !analysis->channel->batch_ns &&
             cell_ns > LONGEST_HOLE_NS)
        segment.detail.range_w = INFINITY;
    if (shape_has_power(shape) &&
        end_ns - cell_ns - shape_end_ns(shape) > (is_mean ? cell_ns / 2 : 0)) {
        struct segment held = segment;
        held.end_ns = handover_ns(analysis, shape_end_ns(shape), end_ns - cell_ns);
        held.power_w = held.peak_w = shape->power_w;
        double part =
            seconds(held.end_ns - shape_end_ns(shape)) / seconds(end_ns - shape_end_ns(shape));
        held.variance_j2 *= segment.leeway_w != 0 ? 0.5 : part;
        segment.variance_j2 -= held.variance_j2;
        held.leeway_w = -segment.leeway_w;
        append(analysis, held, false);
    } else {
        segment.leeway_w = 0;
    }
    cell.own_ns = shape_end_ns(shape);
    append(analysis, segment, is_mean);
    keep_cell(analysis, &cell);
}

void shape_add(struct analysis *analysis, const struct sample *sample, double late_s)
{
    struct shape *shape = &analysis->shape;
    const struct response *response = &sample->response;
    /* A sample that saw most of its period stands for all of it. */
    double period_s = response->period_s, unseen_s = response_unseen_s(response, period_s);
    bool is_mean = unseen_s < period_s / 3;
    int64_t cell_ns = nanoseconds(is_mean ? period_s : period_s - unseen_s);
    int64_t end_ns =
        sample->time_ns - max_ns(0, nanoseconds(response_delay_s(response)) - cell_ns / 2);
    /* One that saw the end of the run need not be followed by another. */
    if (is_mean && end_ns < analysis->stop_ns && sample->time_ns >= analysis->stop_ns &&
        response->shape == RESPONSE_FILTER)
        end_ns = analysis->stop_ns;
    if (end_ns <= shape_end_ns(shape))
        return;
    stillness_watch(analysis, sample->power_w, end_ns);
    if (analysis->stillness.frozen)
        append(analysis, (struct segment){end_ns, NAN}, false);
    else
        lay(analysis, sample, end_ns, cell_ns, is_mean, late_s);
    shape->earlier_w = shape->power_w;
    shape->power_w = sample->power_w;
    shape->response = *response;
}

void shape_hold(struct analysis *analysis, int64_t end_ns, double power_w)
{
    struct shape *shape = &analysis->shape;
    if (end_ns <= shape_end_ns(shape))
        return;
    widen_range(shape, power_w);
    variation_add(&shape->variation, power_w, 0);
    shape->earlier_w = shape->power_w = (float)power_w;
    double blur_s = seconds(max_ns(analysis->channel->period_ns, analysis->channel->sample_ns));
    struct detail detail = {.blur_s =
                                (float)(blur_s ? blur_s : seconds(end_ns - shape_end_ns(shape)))};
    append(analysis,
           (struct segment){end_ns, analysis->stillness.frozen ? NAN : power_w, power_w,
                            .detail = detail},
           false);
    analysis->status.samples += end_ns > analysis->start_ns;
}

void shape_gap(struct analysis *analysis, int64_t end_ns)
{
    append(analysis, (struct segment){end_ns, NAN}, false);
    analysis->shape.earlier_w = analysis->shape.power_w = NAN;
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
