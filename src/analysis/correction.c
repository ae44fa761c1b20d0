/*
 * The curve's error grows as a random walk, and each count measures it with an error that comes
 * from the count's timing. A one-state Kalman filter says how much of each difference to take.
 *
 * What it takes is spread over the draft, mostly where that is least certain. Settled time cannot
 * change, so its part of a correction is deferred: later time takes it in, and adds it to its own
 * doubt.
 */
#include "analysis/correction.h"

#include "analysis/counter.h"

/* A deferred correction is spread over at least this long, to keep each window's share low. */
#define DEFERRAL_S 4.0
/* How long the sums remember. */
#define LATELY_S 0.5
#define HIDDEN_S 1.0
#define RECENTLY_S 5.0
/* The standard deviation of an update's time about the counter's beat. */
#define COUNT_JITTER_S 0.0014

struct count_interval level_interval(const struct analysis *analysis, const struct count *count)
{
    const struct level *level = &analysis->level;
    const struct curve *curve = &analysis->shape.curve;
    int64_t time_ns = count->made.time_ns, deviation_ns = count->made.deviation_ns;
    struct count_interval interval = {*count, curve_at(curve, time_ns),
                                      seconds(time_ns - level->anchor.made.time_ns), NAN};
    const struct detail *detail = &interval.mark.detail;
    double power_w = fmax(interval.mark.power_w, curve_peak_w(curve, time_ns - 2 * deviation_ns,
                                                              time_ns + 2 * deviation_ns));
    /*
     * Where the readings are finer than the counter, the curve's value at the count has an error
     * too.
     */
    double cut_j = detail->blur_s < level->updates.period_ns * 0.5e-9
                       ? hypotf(detail->spread_w * detail->blur_s / 4, detail->timing_j)
                       : 0;
    double period_ns = level->updates.period_ns, own_s = seconds(deviation_ns);
    const struct moment *before = &level->anchor.made;
    /* Counts dated by one beat share its error, which matters only as it or the power changes. */
    if (level->anchored && !level->quick_ns &&
        (double)max_ns(deviation_ns, before->deviation_ns) < period_ns / 8) {
        double shift_s = remainder((double)(time_ns - before->time_ns), period_ns) * 1e-9;
        double growth_s2 = fmax(0, own_s * own_s - pow(seconds(before->deviation_ns), 2));
        double change_w = fmax(0, fabs(interval.mark.power_w - level->mark.power_w));
        interval.zero_j2 =
            power_w * power_w * (shift_s * shift_s + growth_s2) + pow(change_w * own_s, 2);
        own_s = 0;
    }
    interval.timing_j2 = pow(power_w * hypot(own_s, COUNT_JITTER_S), 2) + cut_j * cut_j;
    interval.mark.energy_j += level->deferred_j;
    if (level->anchored && interval.mark.missing_ns == level->mark.missing_ns)
        interval.counter_j =
            count_advance_j(analysis, &level->anchor, count->ticks, count->read_ns);
    interval.readings_j = interval.mark.energy_j - level->mark.energy_j;
    interval.variance_j2 = fmax(0, interval.mark.variance_j2 - level->mark.variance_j2);
    return interval;
}

double level_drift_j2(const struct level *level, double variance_j2)
{
    return level->broken_j2 + level->drift_j2 + fmax(0, variance_j2 - level->mark.variance_j2);
}

/* What one count does to the draft before it. */
struct move {
    double energy_j;
    double earlier_j; /* What it finds of errors before the anchor. */
    double hidden_j2; /* Variance that the readings gave no sign of. */
    double loose_j2;  /* That, and the gain's. Both go with the energy. */
    double drift_j2;  /* At the count. */
};

/* Unseen time next to a change of power can err only towards the power on its other side. */
static double weight_j2(const struct point *point, const struct count_interval *interval,
                        const struct move *move)
{
    const struct point *before = point - 1;
    double side = point->leeway_w * move->energy_j;
    return (point->variance_j2 - before->variance_j2) * (side > 0   ? 1.9
                                                         : side < 0 ? 0.1
                                                                    : 1) +
           move->loose_j2 * (point->energy_j - before->energy_j) / interval->readings_j;
}

/* Returns what the draft could not take. */
static double spread(struct analysis *analysis, const struct count_interval *interval,
                     const struct move *move)
{
    struct curve *curve = &analysis->shape.curve;
    struct level *level = &analysis->level;
    int64_t settled_ns = analysis->status.settled_ns, end_ns = interval->count.made.time_ns;
    if (end_ns <= settled_ns) {
        level->hidden_j2 += move->hidden_j2;
        return move->energy_j;
    }
    size_t last = curve_split(curve, end_ns), first = curve_find(curve, settled_ns + 1);
    const struct point *settled = &curve->points[first - 1];
    double settled_part = seconds(settled_ns - level->anchor.made.time_ns) / interval->length_s;
    double total_j2 =
        fmax(0, settled->variance_j2 - level->mark.variance_j2) + move->loose_j2 * settled_part;
    level->hidden_j2 += move->hidden_j2 * settled_part;
    for (size_t i = first; i <= last; i++)
        total_j2 += weight_j2(&curve->points[i], interval, move);

    double taken_j = 0, hidden_j2 = 0;
    struct point pair[2] = {*settled, *settled};
    for (size_t i = first; i < curve->count; i++) {
        struct point *point = &curve->points[i];
        pair[0] = pair[1];
        pair[1] = *point;
        if (i <= last && total_j2 > 0) {
            double length_s = seconds(pair[1].time_ns - pair[0].time_ns);
            double energy_j = pair[1].energy_j - pair[0].energy_j;
            double share_j = move->energy_j * weight_j2(&pair[1], interval, move) / total_j2;
            taken_j += fmax(share_j, fmin(0, point->detail.floor_w / 2 * length_s - energy_j));
            hidden_j2 += move->hidden_j2 * length_s / interval->length_s;
            /* Counts as close as the readings give each period's mean, which a glimpse does not. */
            if (interval->length_s < 1.5 * point->detail.blur_s)
                point->detail.spread_w = fminf(point->detail.spread_w, (float)level->count_jump_w);
        }
        point->energy_j += taken_j;
        point->variance_j2 += hidden_j2;
    }
    return move->energy_j - taken_j;
}

/*
 * Settles the draft up to a time. `end` is the curve at the next count, or NULL if there is none.
 * Between two counts the curve is known at both ends, which narrows its drift.
 */
static void settle(struct analysis *analysis, int64_t until_ns, const struct mark *end)
{
    struct level *level = &analysis->level;
    struct curve *curve = &analysis->shape.curve;
    if (until_ns <= analysis->status.settled_ns)
        return;
    size_t last = curve_split(curve, until_ns),
           first = curve_find(curve, analysis->status.settled_ns + 1);
    double added_j = 0, doubt_j = 0, before_j = curve->points[first - 1].energy_j;
    for (size_t i = first; i < curve->count; i++) {
        struct point *point = &curve->points[i];
        double energy_j = point->energy_j - before_j;
        before_j = point->energy_j;
        if (i <= last) {
            double most_j =
                fmin(level->deferred_w * seconds(point->time_ns - point[-1].time_ns), energy_j / 2);
            double share_j = point->time_ns > analysis->stop_ns
                                 ? 0
                                 : fmax(-most_j, fmin(level->deferred_j, most_j));
            level->deferred_j -= share_j;
            added_j += share_j;
            doubt_j += fabs(share_j) + level->doubt_part * energy_j;

            double drift_j2 =
                level->anchored ? level_drift_j2(level, point->variance_j2) : INFINITY;
            if (end) {
                double from_end_j2 = end->drift_j2 + fmax(0, end->variance_j2 - point->variance_j2);
                double from_start_j2 = drift_j2 - level->broken_j2;
                double both_j2 = from_start_j2 * from_end_j2 / (from_start_j2 + from_end_j2);
                /* An error that is the same all through one reading is corrected all through it. */
                both_j2 *= fmax(0, 1 - point->detail.blur_s / end->into_s);
                drift_j2 = level->broken_j2 + fmax(both_j2, fmin(level->drift_j2, end->drift_j2));
            }
            point->drift_j2 = (float)drift_j2;
        }
        point->energy_j += added_j;
        point->doubt_j += doubt_j;
    }
    analysis->status.settled_ns = until_ns;
}

void level_settle(struct analysis *analysis, int64_t until_ns)
{
    settle(analysis, until_ns, NULL);
}

static void add_to(struct count_totals *totals, const struct count_interval *interval,
                   double difference_j, double memory_s)
{
    double kept = exp(-interval->length_s / memory_s);
    totals->readings_j = kept * totals->readings_j + interval->readings_j;
    totals->difference_j = kept * totals->difference_j + difference_j;
    totals->variance_j2 = kept * kept * totals->variance_j2 + interval->variance_j2;
}

/*
 * Following the counter gives the curve the counter's gain, which may be as wrong as the readings'.
 * A steady difference beyond any gain is covered whole, since nothing says which source is right.
 */
double level_doubt_part(const struct count_totals *moved)
{
    double part = fabs(moved->difference_j) / moved->readings_j;
    double noise = sqrt(moved->variance_j2) / moved->readings_j;
    return part > GAIN_TOLERANCE + 2 * noise
               ? part * moved->readings_j / (moved->readings_j + moved->difference_j)
               : fmin(part + noise, GAIN_TOLERANCE);
}

/*
 * Where the readings are as good as the counter, a difference no larger than their gains' is taken
 * only as it lasts. Returns what is held back of `surprise_j`, and sets what is now let go.
 */
static double withhold_j(struct level *level, const struct count_interval *interval,
                         double surprise_j, double *released_j)
{
    double most_j = GAIN_TOLERANCE * interval->readings_j, gain_j2 = pow(most_j / 2, 2);
    double trust =
        gain_j2 / (gain_j2 + interval->variance_j2 + level->hidden_j2_per_s * interval->length_s);
    double certain_j = fabs(surprise_j) - 2 * sqrt(level->drift_j2 + interval->timing_j2);
    double held_j = trust * copysign(fmax(0, fmin(certain_j, most_j)), surprise_j);
    level->withheld_j += held_j;
    *released_j = -level->withheld_j * expm1(-interval->length_s / RECENTLY_S);
    level->withheld_j -= *released_j;
    return held_j;
}

static struct move estimate(struct level *level, const struct count_interval *interval)
{
    struct move move = {0};
    level->drift_j2 += interval->zero_j2;
    double length_s = fmax(interval->length_s, level->updates.period_ns * 1e-9);
    double surprise_j = level->residual_j + interval->counter_j - interval->readings_j;
    surprise_j -= withhold_j(level, interval, surprise_j, &move.energy_j);

    double expected_j2 = level->drift_j2 + interval->variance_j2 + interval->timing_j2;
    level->hidden_j2_per_s = fmax(level->hidden_j2_per_s * exp(-interval->length_s / HIDDEN_S),
                                  (surprise_j * surprise_j - 6 * expected_j2) / length_s);
    move.hidden_j2 = level->hidden_j2_per_s * length_s;
    move.loose_j2 = move.hidden_j2 + move.energy_j * move.energy_j;

    /* The rest of the drift is the error of the counter's zero, which moves nothing. */
    double grown_j2 = interval->variance_j2 + move.hidden_j2, all_j2 = expected_j2 + move.hidden_j2;
    move.energy_j += surprise_j * grown_j2 / all_j2;
    move.earlier_j = surprise_j * level->own_j2 / all_j2;
    double kept = interval->timing_j2 / all_j2;
    move.drift_j2 = kept * (level->drift_j2 + grown_j2);
    level->own_j2 = kept * (level->own_j2 + grown_j2);
    level->residual_j = kept * surprise_j;
    return move;
}

void level_correct(struct analysis *analysis, const struct count_interval *interval, bool follow)
{
    struct level *level = &analysis->level;
    struct curve *curve = &analysis->shape.curve;
    int64_t time_ns = interval->count.made.time_ns;
    double drift_j2 = interval->timing_j2;
    if (isnan(interval->counter_j)) {
        level->first_timing_j2 += interval->timing_j2 + level->timing_j2;
    } else {
        double difference_j = interval->counter_j - interval->readings_j;
        add_to(&level->lately, interval, difference_j, LATELY_S);
        add_to(&level->recently, interval, difference_j, RECENTLY_S);
        add_to(&level->always, interval, difference_j, INFINITY);
    }
    if (follow && interval->readings_j > 0) {
        double count_w = interval->counter_j / interval->length_s;
        level->count_jump_w = fmax(fabs(count_w - level->count_w), 0.8 * level->count_jump_w);
        level->count_w = count_w;
        struct move move = estimate(level, interval);
        add_to(&level->moved, interval, move.energy_j + move.earlier_j, RECENTLY_S);
        level->doubt_part =
            fmax(level_doubt_part(&level->moved),
                 fmin(fabs(level->withheld_j) / level->moved.readings_j, GAIN_TOLERANCE));
        level->always_moved_j += move.energy_j + move.earlier_j;
        double untaken_j = spread(analysis, interval, &move);
        level->deferred_j += untaken_j + move.earlier_j;
        level->deferred_w = fabs(level->deferred_j) / fmax(DEFERRAL_S, interval->length_s);
        struct mark end = curve_at(curve, time_ns);
        end.into_s = interval->length_s;
        drift_j2 = end.drift_j2 = move.drift_j2;
        settle(analysis, time_ns, &end);
    } else {
        if (level->anchor.read_ns)
            level->broken_j2 = level_drift_j2(level, interval->mark.variance_j2);
        level->residual_j = level->withheld_j = level->own_j2 = 0;
        if (!level->lossy)
            settle(analysis, time_ns, NULL);
    }
    level->anchored = true;
    level->anchor = interval->count;
    level->mark = curve_at(curve, time_ns);
    level->mark.energy_j += level->deferred_j;
    level->timing_j2 = interval->timing_j2;
    level->drift_j2 = drift_j2;
}
