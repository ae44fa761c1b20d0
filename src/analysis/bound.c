/*
 * A span's energy is the difference between two values of the curve. Its bound has three terms.
 *
 * The cut term is the energy that blurred readings may put on the wrong side of the span's two
 * ends. It is smaller for one turn of a loop, whose ends err alike. The variance term comes from
 * time that no reading saw, and adds up along the curve. The doubt term is energy on which two
 * sources disagree, or which is not yet known. The first two are independent and add in quadrature,
 * and the third is added whole. docs/internals/accuracy.md derives each.
 */
#include "analysis/bound.h"

#include "analysis/correction.h"
#include "analysis/power.h"

/* A curve is extended beyond its end at its mean power over this long. */
#define RECENT_NS (200 * NS_PER_MS)
/* A load whose cycle is this close to the sensor's period shows only this part of its size. */
#define MISFIT 0.05
/* Student's t for so many turns. */
#define T95 2.36
/* The third largest of seven differences between normal values, in standard deviations. */
#define THIRD_JUMP_SD 1.3
enum { TURNS = 8 };

void terms_add(struct energy_terms *sum, const struct energy_terms *terms)
{
    sum->energy_j += terms->energy_j;
    sum->cut_j += terms->cut_j;
    sum->variance_j2 += terms->variance_j2;
    sum->power_w += terms->power_w;
    sum->unseen_j2 += terms->unseen_j2;
    sum->doubt_j += terms->doubt_j;
    sum->measured |= terms->measured;
    sum->complete &= terms->complete;
}

double terms_error_j(const struct energy_terms *terms)
{
    return hypot(terms->cut_j, Z95 * sqrt(terms->variance_j2)) + terms->doubt_j;
}

/* How far the power in unresolved time can be from `power_w`. */
static double swing_w(const struct detail *detail, double power_w)
{
    return fmax(detail->ceiling_w - power_w, power_w - detail->floor_w);
}

/* How much the turns of a loop differ, judged by the turns before this one. */
struct turn_scatter {
    double whole_j;
    double usual_j; /* The same, but blind to one change of level, such as the loop's start. */
};

static struct turn_scatter find_scatter(const struct curve *curve, const struct curve_span *span,
                                        double blur_s)
{
    int64_t length_ns = span->end_ns - span->start_ns,
            step_ns = max_ns(length_ns, nanoseconds(blur_s));
    double sum_j = 0, squares_j2 = 0, later_j = 0, largest_j[3] = {0};
    for (int64_t i = 0; i < TURNS; i++) {
        double energy_j = curve_at(curve, span->end_ns - i * step_ns).energy_j -
                          curve_at(curve, span->start_ns - i * step_ns).energy_j;
        sum_j += energy_j;
        squares_j2 += energy_j * energy_j;
        double jump_j = i > 0 ? fabs(energy_j - later_j) : 0;
        for (int place = 0; place < 3; place++) {
            double lesser_j = fmin(jump_j, largest_j[place]);
            largest_j[place] = fmax(jump_j, largest_j[place]);
            jump_j = lesser_j;
        }
        later_j = energy_j;
    }
    return (struct turn_scatter){
        T95 * sqrt(fmax(0, squares_j2 - sum_j * sum_j / TURNS) / (TURNS - 1)),
        T95 * largest_j[2] / THIRD_JUMP_SD};
}

/*
 * The error that does not cancel between a span's ends when they lie at different points of the
 * load, as they may for spans that merely follow each other.
 */
static double unlike_j(const struct curve *curve, const struct curve_span *span,
                       const struct detail *a, const struct detail *b)
{
    double blur_s = fmaxf(a->blur_s, b->blur_s);
    int64_t lead_ns = nanoseconds(2 * blur_s);
    if (span->end_ns - span->start_ns < 2 * lead_ns)
        return 0;
    double start_j = curve_at(curve, span->start_ns).energy_j -
                     curve_at(curve, span->start_ns - lead_ns).energy_j;
    double end_j =
        curve_at(curve, span->end_ns).energy_j - curve_at(curve, span->end_ns - lead_ns).energy_j;
    double unlike_w = fabs(end_j - start_j) / seconds(lead_ns);
    double changes_w = fabsf(a->contrast_w - b->contrast_w) +
                       2 * fmin(unlike_w, fminf(a->contrast_w, b->contrast_w));
    return changes_w * blur_s / 4 + Z95 * LAG_DEVIATION_S * unlike_w;
}

/* What both ways of bounding a span's two ends start from. */
struct ends {
    const struct curve_span *span;
    const struct mark *start, *end;
    double length_s, blur_s, power_w;
    double swing_w;
    double timing_j;
    double fluctuation_j; /* From changes of power that are too quick for the readings. */
    double cycle_j;       /* From a cycle that the readings hardly show, being in step with it. */
};

static struct ends survey_ends(const struct curve_span *span, const struct mark *start,
                               const struct mark *end, double power_w)
{
    const struct detail *a = &start->detail, *b = &end->detail;
    double length_s = seconds(span->end_ns - span->start_ns), blur_s = fmaxf(a->blur_s, b->blur_s);
    double spread_w = hypotf(a->spread_w, b->spread_w) * M_SQRT1_2;
    /* The most that power with this mean can deviate, between the floor and the ceiling. */
    double hidden_w =
        sqrt(fmax(0, (power_w - b->floor_w) * (BURST_OVER_CEILING * b->ceiling_w - power_w)));
    hidden_w = fmin(hidden_w, fmaxf(a->range_w, b->range_w) / (MISFIT / 2));
    return (struct ends){
        span,
        start,
        end,
        length_s,
        blur_s,
        power_w,
        .swing_w = swing_w(b, power_w),
        .timing_j = Z95 * hypotf(a->timing_j, b->timing_j),
        .fluctuation_j = Z95 * spread_w * sqrt(blur_s * fmin(length_s, blur_s / 6)),
        .cycle_j =
            hidden_w * fmin(fabs(remainder(length_s, blur_s)) + MISFIT * length_s, blur_s / 4),
    };
}

/* For a span on its own. A change of power at an end misplaces a part of the reading there. */
static double alone_j(const struct analysis *analysis, const struct ends *ends)
{
    const struct mark *start = ends->start, *end = ends->end;
    double rise_w = fmax(start->detail.contrast_w, fabs(ends->power_w - start->power_w));
    double error_j = rise_w * (fmax(start->detail.blur_s / 4, start->into_s) + LAG_DEVIATION_S) +
                     end->detail.contrast_w * fmax(end->detail.blur_s / 4, end->into_s) +
                     ends->timing_j;
    error_j = hypot(error_j, fmax(ends->fluctuation_j, ends->span->whole_run ? 0 : ends->cycle_j));
    /* A span shorter than a reading may have had any power, however steady the readings are. */
    error_j =
        fmax(error_j, ends->swing_w * ends->length_s * fmin(1, 2 - ends->length_s / ends->blur_s));
    /* A run's load starts and stops at its ends, and a counter's updates miss both by a little. */
    if (ends->span->whole_run && analysis->status.source == SOURCE_COUNTER)
        error_j = fmax(error_j, ends->swing_w * seconds(analysis->channel->period_ns));
    /* A moving average smears each of those changes over its whole window. */
    if (ends->span->whole_run && analysis->status.source == SOURCE_AVERAGE)
        error_j = fmax(error_j, ends->swing_w * ends->blur_s / 8);
    return error_j;
}

/*
 * For one turn of a loop, whose two ends lie at the same point of the load, so that only the random
 * part of their errors is left. It may lower `variance_j2`, and gives no more than `alone_j`.
 */
static double turn_j(const struct analysis *analysis, const struct ends *ends, double alone_j,
                     double *variance_j2)
{
    const struct curve *curve = &analysis->shape.curve;
    const struct curve_span *span = ends->span;
    const struct detail *a = &ends->start->detail, *b = &ends->end->detail;
    double length_s = ends->length_s, blur_s = ends->blur_s;
    double pause_j = ends->swing_w * fabs(seconds(span->start_ns - span->previous_ns));
    /* A change a part f into a reading misplaces f(1 - f) of it, whose variance is 1/180. */
    double error_j =
        Z95 * hypotf(a->contrast_w, b->contrast_w) * fmin(blur_s, length_s) / sqrt(180);
    error_j = fmax(error_j, ends->fluctuation_j);
    if (analysis->status.source == SOURCE_COUNTER)
        error_j = hypot(error_j, ends->timing_j * fmin(1, length_s / blur_s));
    if (!span->previous_ns || isinf(a->range_w) || isinf(b->range_w) ||
        error_j + pause_j >= alone_j)
        return alone_j;
    if (length_s < TURNS * blur_s) {
        struct turn_scatter scatter = find_scatter(curve, span, blur_s);
        /* Turns cannot err by more than they differ. */
        double kept = fmin(1, scatter.whole_j / hypot(error_j, Z95 * sqrt(*variance_j2)));
        *variance_j2 *= kept * kept;
        /*
         * Turns may also really differ, and the shorter they are, the more of that is blurred away.
         */
        error_j = fmax(error_j * kept, scatter.usual_j * fmin(2, blur_s / length_s));
    }
    /* The variance comes from the same changes of power, so only what exceeds it is added. */
    if (length_s > blur_s)
        error_j = sqrt(fmax(0, pow(fmax(error_j, ends->cycle_j), 2) - Z95 * Z95 * *variance_j2));
    return fmin(alone_j, fmax(error_j, unlike_j(curve, span, a, b)) + pause_j);
}

static void add_cuts(const struct analysis *analysis, struct ends ends, struct energy_terms *terms)
{
    double cut_j = turn_j(analysis, &ends, alone_j(analysis, &ends), &terms->variance_j2);
    /* A log's GPUs are polled together and err alike, so their errors add up whole, as cuts do. */
    if (analysis->channel->logged_ns) {
        cut_j = hypot(ends.swing_w * logged_unknown_s(analysis), Z95 * sqrt(terms->variance_j2));
        terms->variance_j2 = 0;
    }
    cut_j = fmin(cut_j, ends.swing_w * ends.length_s);
    /* A batch can hide powers far above any that the readings show. */
    if (analysis->channel->batch_ns > 0)
        cut_j = fmax(cut_j, ends.timing_j);
    terms->cut_j = hypot(cut_j, LEAST_ERROR * terms->energy_j);
}

/* The run's total also knows what the counter said after the curve had settled. */
static void add_late_counts(const struct analysis *analysis, const struct mark *start,
                            const struct mark *end, struct energy_terms *terms)
{
    const struct level *level = &analysis->level;
    if (level->anchor.read_ns == 0) {
        terms->doubt_j += level->disputed_j;
        return;
    }
    double start_j2 = isfinite(start->drift_j2) ? start->drift_j2 : level->first_timing_j2;
    double variance_j2 = end->variance_j2 - start->variance_j2 + level->hidden_j2;
    if (level->anchored)
        variance_j2 = fmin(variance_j2, start_j2 + level_drift_j2(level, end->variance_j2));
    terms->variance_j2 = variance_j2;
    struct count_totals moved = {level->always.readings_j, level->always_moved_j,
                                 level->always.variance_j2};
    if (level->always_moved_j != 0)
        terms->doubt_j = level_doubt_part(&moved) * terms->energy_j;
    terms->doubt_j += level->disputed_j +
                      fmax(0, fabs(level->residual_j) - sqrt(level->timing_j2) - terms->doubt_j);
    terms->doubt_j += fmax(0, fabs(level->withheld_j) - terms->doubt_j);
    /* The windows' figures are final and must add up to the total, so it cannot move. */
    if (analysis->pace & PACE_WINDOWS)
        terms->doubt_j += fabs(level->deferred_j);
    else
        terms->energy_j = fmax(0, terms->energy_j + level->deferred_j);
}

struct energy_terms analysis_measure(const struct analysis *analysis, const struct curve_span *span)
{
    const struct shape *shape = &analysis->shape;
    const struct curve *curve = &shape->curve;
    struct mark start = span->start_mark ? *span->start_mark : curve_at(curve, span->start_ns);
    struct mark end = curve_at(curve, span->end_ns);
    int64_t last_ns = shape_end_ns(shape), length_ns = span->end_ns - span->start_ns;
    int64_t beyond_ns = clamp_ns(span->end_ns - last_ns, 0, length_ns);
    int64_t missing_ns = end.missing_ns - start.missing_ns;
    struct energy_terms terms = {fmax(0, end.energy_j - start.energy_j),
                                 .variance_j2 = fmax(0, end.variance_j2 - start.variance_j2),
                                 .doubt_j = fmax(0, end.doubt_j - start.doubt_j)};
    terms.unseen_j2 = terms.variance_j2;
    if (span->whole_run)
        add_late_counts(analysis, &start, &end, &terms);
    else if (span->end_ns <= analysis->status.settled_ns)
        terms.variance_j2 = fmin(terms.variance_j2, start.drift_j2 + end.drift_j2);

    if (beyond_ns > 0) {
        struct mark recent = curve_at(curve, last_ns - RECENT_NS);
        double recent_s = seconds(RECENT_NS - (end.missing_ns - recent.missing_ns));
        if (span->settled || recent_s <= 0 || curve->count == 1) {
            missing_ns += beyond_ns;
        } else {
            double recent_w = (end.energy_j - recent.energy_j) / recent_s;
            terms.energy_j += recent_w * seconds(beyond_ns);
            terms.doubt_j += swing_w(&end.detail, recent_w) * seconds(beyond_ns);
        }
    }
    bool stale = span->end_ns > analysis->stillness.stale_from_ns &&
                 span->start_ns < analysis->stillness.stale_until_ns;
    terms.measured =
        analysis->status.state != ANALYSIS_ABSENT && (missing_ns <= 0 || missing_ns < length_ns);
    terms.complete = terms.measured && missing_ns <= 0 && !stale;
    if (length_ns > 0 && terms.measured) {
        terms.power_w = terms.energy_j / seconds(length_ns - missing_ns);
        add_cuts(analysis, survey_ends(span, &start, &end, terms.power_w), &terms);
    }
    return terms;
}
