#include "meter/curve.h"

#include "base/duration.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 1024, POINTS_PER_AGE = 64 };

bool curve_init(struct curve *curve, int64_t origin_ns, int64_t history_ns)
{
    struct point *points = malloc(FIRST_CAPACITY * sizeof *points);
    if (!points)
        return false;
    points[0] = (struct point){.time_ns = origin_ns};
    *curve = (struct curve){points, 1, FIRST_CAPACITY, history_ns, origin_ns};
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

    struct texture *texture = &next->texture;
    next->peak_w = fmaxf(next->peak_w, dropped->peak_w);
    texture->timing_j = fmaxf(texture->timing_j, dropped->texture.timing_j) + (float)detour_j / 2;
    texture->spread_w = fmaxf(texture->spread_w, dropped->texture.spread_w);
    texture->jump_w = 0;
}

static void thin(struct curve *curve, int64_t history_ns, int64_t points_per_age)
{
    struct point *points = curve->points;
    int64_t now_ns = curve_last(curve)->time_ns;
    size_t kept = 1;
    for (size_t i = 1; i < curve->count; i++) {
        if (i + 1 < curve->count && points[i].time_ns != curve->anchor_ns) {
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

static void make_room(struct curve *curve)
{
    thin(curve, curve->history_ns, POINTS_PER_AGE);
    if (curve->count < curve->capacity - curve->capacity / 8)
        return;
    struct point *points = realloc(curve->points, 2 * curve->capacity * sizeof *points);
    if (points) {
        curve->points = points;
        curve->capacity *= 2;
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
    point.texture = segment->texture;
    if (isnan(segment->power_w))
        point.missing_ns += length_ns;
    else
        point.energy_j += segment->power_w * seconds(length_ns);

    if (curve->count == curve->capacity)
        make_room(curve);
    curve->points[curve->count++] = point;
}

size_t curve_find(const struct curve *curve, int64_t time_ns)
{
    size_t low = 0, high = curve->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (curve->points[middle].time_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct mark curve_at(const struct curve *curve, int64_t time_ns)
{
    size_t index = curve_find(curve, time_ns);
    if (index == 0 || index == curve->count) {
        const struct point *end = index == 0 ? curve->points : curve_last(curve);
        return (struct mark){end->energy_j, end->variance_j2, end->missing_ns, 0, end->texture};
    }

    const struct point *after = &curve->points[index], *before = after - 1;
    int64_t length_ns = after->time_ns - before->time_ns;
    int64_t into_ns = time_ns - before->time_ns;
    int64_t missing_ns = after->missing_ns - before->missing_ns;
    double part = (double)into_ns / (double)length_ns;
    return (struct mark){
        .energy_j = before->energy_j + part * (after->energy_j - before->energy_j),
        .variance_j2 = before->variance_j2 + part * (after->variance_j2 - before->variance_j2),
        .missing_ns = before->missing_ns +
                      (missing_ns == length_ns ? into_ns : (int64_t)(part * (double)missing_ns)),
        .cut_j = after->texture.jump_w * seconds(into_ns),
        .texture = after->texture,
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

void curve_spread(struct curve *curve, int64_t start_ns, int64_t end_ns, double energy_j)
{
    size_t first = curve_find(curve, start_ns);
    if (first == curve->count)
        return;
    double base_j = curve->points[first].energy_j;
    double span_j = curve_at(curve, end_ns).energy_j - base_j;
    if (span_j <= 0)
        return;
    double scale = fmax(energy_j / span_j, -1);
    for (size_t i = first; i < curve->count; i++)
        curve->points[i].energy_j += scale * fmin(curve->points[i].energy_j - base_j, span_j);
}
