#include "probe/series.h"

#include "base/array.h"
#include "base/duration.h"
#include "base/quantiles.h"

#include <math.h>
#include <stdlib.h>

/* A change between reads further apart than this says nothing of when it came. */
#define WIDEST_EDGE_NS (40 * NS_PER_MS)

enum { FEWEST_EDGES = 4 };

bool series_append(struct probe_series *series, struct probe_reading reading)
{
    if (series->count == series->capacity) {
        size_t capacity = 2 * series->capacity + 256;
        struct probe_reading *grown = realloc(series->at, capacity * sizeof *grown);
        if (!grown)
            return false;
        series->at = grown;
        series->capacity = capacity;
    }
    series->at[series->count++] = reading;
    return true;
}

double series_held(const struct probe_series *series, int64_t time_ns)
{
    size_t count = COUNT_UP_TO(series->at, series->count, time_ns, time_ns);
    return count > 0 ? series->at[count - 1].value : NAN;
}

double series_integral_j(const struct probe_series *series, int64_t start_ns, int64_t end_ns)
{
    double energy_j = 0;
    for (size_t i = COUNT_UP_TO(series->at, series->count, time_ns, start_ns);
         i > 0 && i < series->count; i++) {
        const struct probe_reading *reading = &series->at[i];
        energy_j += reading->value * seconds(min_ns(reading->time_ns, end_ns) -
                                             max_ns(reading[-1].time_ns, start_ns));
        if (reading->time_ns >= end_ns)
            return energy_j;
    }
    return NAN;
}

struct probe_spread series_spread(const struct probe_series *series, int64_t start_ns,
                                  int64_t end_ns)
{
    size_t first = COUNT_UP_TO(series->at, series->count, time_ns, start_ns),
           end = COUNT_UP_TO(series->at, series->count, time_ns, end_ns);
    if (first >= end)
        return (struct probe_spread){NAN, NAN};
    double sum = 0, squares = 0, count = (double)(end - first);
    for (size_t i = first; i < end; i++) {
        sum += series->at[i].value;
        squares += series->at[i].value * series->at[i].value;
    }
    double mean = sum / count;
    return (struct probe_spread){mean, sqrt(fmax(0, squares / count - mean * mean)) / mean};
}

double series_change_rate_hz(const struct probe_series *series)
{
    if (series->count < 2)
        return NAN;
    size_t changes = 0;
    for (size_t i = 1; i < series->count; i++)
        changes += series->at[i].value != series->at[i - 1].value;
    return (double)changes / seconds(series->at[series->count - 1].time_ns - series->at[0].time_ns);
}

double series_spacing_ns(const struct probe_series *series)
{
    double *gaps_ns = calloc(series->count + 1, sizeof *gaps_ns);
    size_t count = 0;
    for (size_t i = 1; gaps_ns && i < series->count; i++)
        gaps_ns[count++] = (double)(series->at[i].time_ns - series->at[i - 1].time_ns);
    double spacing_ns = quantile_of(gaps_ns, count, 0.5);
    free(gaps_ns);
    return spacing_ns;
}

struct probe_cadence series_cadence(const struct probe_series *series, size_t first, size_t end)
{
    if (end < first + FEWEST_EDGES)
        return (struct probe_cadence){NAN, NAN};
    struct probe_series part = {series->at + first, end - first};
    double median_ns = series_spacing_ns(&part), due = 0;
    for (const struct probe_reading *at = part.at + 1; at < part.at + part.count; at++)
        due += fmax(1, round((double)(at->time_ns - at[-1].time_ns) / median_ns));
    /* Entries come closer together after a gap, which makes the median too short. */
    double length_ns = (double)(series->at[end - 1].time_ns - part.at->time_ns);
    return (struct probe_cadence){length_ns / due, 1 - (double)(part.count - 1) / due};
}

double series_lead_ns(const struct probe_series *series)
{
    /* A stamp is always seen some time after it was made, so the freshest is nearest the truth. */
    double lead_ns = NAN;
    for (size_t i = 1; i < series->count; i++) {
        const struct probe_reading *reading = &series->at[i];
        if (reading->time_ns - reading[-1].time_ns <= WIDEST_EDGE_NS)
            lead_ns = fmax(lead_ns, reading->value - (double)reading->time_ns);
    }
    return lead_ns;
}

struct probe_cost series_cost(const struct probe_series *series, size_t route)
{
    double *wall_ns = calloc(series->count + 1, sizeof *wall_ns);
    double *cpu_ns = calloc(series->count + 1, sizeof *cpu_ns);
    size_t calls = 0;
    for (size_t i = 0; wall_ns && cpu_ns && i < series->count; i++) {
        if (series->at[i].route == route) {
            wall_ns[calls] = (double)series->at[i].wall_ns;
            cpu_ns[calls++] = (double)series->at[i].cpu_ns;
        }
    }
    struct probe_cost cost = {calls, quantile_of(wall_ns, calls, 0.5),
                              quantile_of(wall_ns, calls, 1), quantile_of(cpu_ns, calls, 0.5)};
    free(wall_ns);
    free(cpu_ns);
    return cost;
}

/* A change of value, known to lie between two reads. */
struct value_change {
    double time_ns, width_ns;
};

/* Also counts the pairs of reads that were close enough to have shown one. */
static size_t find_edges(const struct probe_series *series, struct value_change *edges,
                         size_t *chances)
{
    size_t count = 0;
    for (size_t i = 1; i < series->count; i++) {
        const struct probe_reading *reading = &series->at[i];
        int64_t width_ns = reading->time_ns - reading[-1].time_ns;
        if (width_ns <= 0 || width_ns > WIDEST_EDGE_NS)
            continue;
        ++*chances;
        if (reading->value != reading[-1].value)
            edges[count++] = (struct value_change){(double)reading->time_ns - (double)width_ns / 2,
                                                   (double)width_ns};
    }
    return count;
}

/* An update may repeat its value or be missed, so the period is found among the shorter gaps. */
static double rough_period_ns(const struct value_change *edges, size_t count)
{
    double *gaps_ns = calloc(count, sizeof *gaps_ns);
    if (!gaps_ns)
        return NAN;
    for (size_t i = 1; i < count; i++)
        gaps_ns[i - 1] = edges[i].time_ns - edges[i - 1].time_ns;
    double period_ns = quantile_of(gaps_ns, count - 1, 0.3);
    for (int round = 0; round < 2; round++) {
        double sum_ns = 0, near = 0;
        for (size_t i = 0; i + 1 < count; i++) {
            if (fabs(gaps_ns[i] / period_ns - 1) < 0.45) {
                sum_ns += gaps_ns[i];
                near++;
            }
        }
        period_ns = sum_ns / near;
    }
    free(gaps_ns);
    return period_ns;
}

/* Numbers the edges one after another, and fits their times to those numbers. */
static struct probe_grid fit_edges(const struct value_change *edges, size_t count, double period_ns)
{
    const struct value_change *first = NULL, *previous = NULL;
    double tick = 0, weights = 0, sum_n = 0, sum_t = 0, sum_nn = 0, sum_nt = 0, slip = 0;
    size_t used = 0;
    for (const struct value_change *edge = edges; edge < edges + count; edge++) {
        if (!(edge->width_ns <= 0.55 * period_ns))
            continue;
        if (previous) {
            double periods = (edge->time_ns - previous->time_ns) / period_ns;
            tick += round(periods);
            slip += fabs(periods - round(periods));
        } else {
            first = edge;
        }
        previous = edge;
        used++;
        /* Narrow edges count for more, down to the sensor's own jitter. */
        double weight = pow(edge->width_ns / period_ns + 0.02, -2);
        double time_ns = edge->time_ns - first->time_ns;
        weights += weight;
        sum_n += weight * tick;
        sum_t += weight * time_ns;
        sum_nn += weight * tick * tick;
        sum_nt += weight * tick * time_ns;
        if (tick >= 16)
            period_ns = time_ns / tick; /* Good enough by now to number edges across a pause. */
    }
    /* Edges at random times would slip by a quarter of a period each. */
    if (used < FEWEST_EDGES || tick < 2 || slip / (double)(used - 1) > 0.18)
        return (struct probe_grid){.period_ns = NAN};
    period_ns = (weights * sum_nt - sum_n * sum_t) / (weights * sum_nn - sum_n * sum_n);
    return (struct probe_grid){first->time_ns + (sum_t - period_ns * sum_n) / weights, period_ns};
}

struct probe_grid series_grid(const struct probe_series *series)
{
    struct probe_grid grid = {.period_ns = NAN};
    struct value_change *edges = calloc(series->count + 1, sizeof *edges);
    size_t chances = 0, count = edges ? find_edges(series, edges, &chances) : 0;
    if (count >= FEWEST_EDGES && (double)count > 0.9 * (double)chances)
        grid.continuous = true;
    else if (count >= FEWEST_EDGES)
        grid = fit_edges(edges, count, rough_period_ns(edges, count));
    free(edges);
    return grid;
}

double grid_position(const struct probe_grid *grid, int64_t time_ns)
{
    return ((double)time_ns - grid->origin_ns) / grid->period_ns;
}

int64_t grid_time_ns(const struct probe_grid *grid, double position)
{
    return llround(grid->origin_ns + position * grid->period_ns);
}
