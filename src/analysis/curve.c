#include "analysis/curve.h"

#include "base/array.h"
#include "base/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 1024, POINTS_PER_AGE = 64 };

bool curve_init(struct curve *curve, int64_t origin_ns, int64_t history_ns)
{
    struct point *points = malloc(FIRST_CAPACITY * sizeof *points);
    if (!points)
        return false;
    points[0] = (struct point){.time_ns = origin_ns};
    *curve = (struct curve){points, 1, FIRST_CAPACITY, history_ns, origin_ns, INT64_MAX};
    return true;
}

void curve_free(struct curve *curve)
{
    free(curve->points);
    curve->points = NULL;
}

/* Makes `next` stand for both its own segment and the one from `before` to `dropped`. */
static void absorb(const struct point *before, const struct point *dropped, struct point *next)
{
    double first_s = seconds(dropped->time_ns - before->time_ns);
    double second_s = seconds(next->time_ns - dropped->time_ns);
    double first_w = (dropped->energy_j - before->energy_j) / first_s;
    double second_w = (next->energy_j - dropped->energy_j) / second_s;
    /* How far the merged line passes from the dropped point, kept as a floor on later cuts. */
    double detour_j = fabs(first_w - second_w) * first_s * second_s / (first_s + second_s);

    struct detail *detail = &next->detail;
    next->peak_w = fmaxf(next->peak_w, dropped->peak_w);
    detail->blur_s = fmaxf(detail->blur_s, dropped->detail.blur_s);
    detail->spread_w = fmaxf(detail->spread_w, dropped->detail.spread_w) +
                       (detail->blur_s > 0 ? (float)detour_j / detail->blur_s : 0);
}

static void thin(struct curve *curve, int64_t history_ns, int64_t points_per_age)
{
    struct point *points = curve->points;
    int64_t now_ns = curve_last(curve)->time_ns;
    size_t kept = 1;
    for (size_t i = 1; i < curve->count; i++) {
        if (i + 1 < curve->count && points[i].time_ns != curve->kept_ns &&
            points[i + 1].time_ns != curve->kept_ns) {
            int64_t age_ns = now_ns - points[i + 1].time_ns;
            int64_t merged_ns = points[i + 1].time_ns - points[kept - 1].time_ns;
            if (age_ns > history_ns && merged_ns <= age_ns / points_per_age) {
                absorb(&points[kept - 1], &points[i], &points[i + 1]);
                continue;
            }
        }
        points[kept++] = points[i];
    }
    curve->count = kept;
}

int64_t curve_whole_ns(const struct curve *curve)
{
    return min_ns(curve_last(curve)->time_ns - curve->history_ns, curve->pinned_ns);
}

static void make_room(struct curve *curve)
{
    thin(curve, curve_last(curve)->time_ns - curve_whole_ns(curve), POINTS_PER_AGE);
    if (curve->count < curve->capacity - curve->capacity / 8)
        return;
    size_t capacity = curve->capacity + curve->capacity / 4;
    struct point *points = realloc(curve->points, capacity * sizeof *points);
    if (points) {
        curve->points = points;
        curve->capacity = capacity;
    } else {
        thin(curve, 0, 2);
    }
}

void curve_append(struct curve *curve, const struct segment *segment)
{
    struct point point = *curve_last(curve);
    int64_t length_ns = segment->end_ns - point.time_ns;
    if (length_ns <= 0)
        return;
    point.time_ns = segment->end_ns;
    point.variance_j2 += segment->variance_j2;
    point.peak_w = (float)segment->peak_w;
    point.doubt_j += segment->doubt_w * seconds(length_ns);
    point.leeway_w = (float)segment->leeway_w;
    point.detail = segment->detail;
    if (isnan(segment->power_w))
        point.missing_ns += length_ns;
    else
        point.energy_j += segment->power_w * seconds(length_ns);

    if (curve->count == curve->capacity)
        make_room(curve);
    curve->points[curve->count++] = point;
}

size_t curve_split(struct curve *curve, int64_t time_ns)
{
    if (curve->count == curve->capacity)
        make_room(curve);
    size_t index = curve_find(curve, time_ns);
    struct point *point = &curve->points[index];
    if (index == 0 || point->time_ns == time_ns)
        return index;
    struct mark mark = curve_at(curve, time_ns);
    memmove(point + 1, point, (curve->count++ - index) * sizeof *point);
    point->time_ns = time_ns;
    point->energy_j = mark.energy_j;
    point->variance_j2 = mark.variance_j2;
    point->doubt_j = mark.doubt_j;
    point->missing_ns = mark.missing_ns;
    return index;
}

size_t curve_find(const struct curve *curve, int64_t time_ns)
{
    return COUNT_BEFORE(curve->points, curve->count, time_ns, time_ns);
}

struct mark curve_at(const struct curve *curve, int64_t time_ns)
{
    const struct point *after = curve->points, *before = after;
    time_ns = clamp_ns(time_ns, after->time_ns, curve_last(curve)->time_ns);
    if (curve->count > 1) {
        after += curve_find(curve, max_ns(time_ns, after->time_ns + 1));
        before = after - 1;
    }
    int64_t length_ns = max_ns(1, after->time_ns - before->time_ns);
    int64_t into_ns = time_ns - before->time_ns;
    int64_t missing_ns = after->missing_ns - before->missing_ns;
    double part = (double)into_ns / (double)length_ns;
    double energy_j = after->energy_j - before->energy_j;
    return (struct mark){
        .energy_j = before->energy_j + part * energy_j,
        .variance_j2 = before->variance_j2 + part * (after->variance_j2 - before->variance_j2),
        .doubt_j = before->doubt_j + part * (after->doubt_j - before->doubt_j),
        .missing_ns = before->missing_ns +
                      (missing_ns == length_ns ? into_ns : (int64_t)(part * (double)missing_ns)),
        .drift_j2 = after->drift_j2,
        .power_w = missing_ns == length_ns ? NAN : energy_j / seconds(length_ns),
        .into_s = seconds(into_ns),
        .detail = after->detail,
    };
}

double curve_peak_w(const struct curve *curve, int64_t start_ns, int64_t end_ns)
{
    float peak_w = 0;
    for (size_t i = curve_find(curve, start_ns + 1); i < curve->count; i++) {
        peak_w = fmaxf(peak_w, curve->points[i].peak_w);
        if (curve->points[i].time_ns >= end_ns)
            break;
    }
    return peak_w;
}
