/*
 * The peak of a sum is not the sum of the peaks, so it has to be found by walking the curves side
 * by side. The ledger does that as the run goes, and keeps one figure per cell of time; a long span
 * then needs a walk only at its two ends.
 */
#include "meter/peak.h"

#include "base/duration.h"

#include <math.h>

#define CELL_NS (500 * NS_PER_MS)

static double walk_w(joules_meter *meter, int64_t start_ns, int64_t end_ns)
{
    double peak_w = 0;
    for (int64_t time_ns = start_ns; time_ns < end_ns;) {
        double sum_w = 0;
        int64_t next_ns = end_ns;
        for (size_t i = 0; i < meter->device_count; i++) {
            struct track *track = meter->tracks[i];
            if (!meter->devices[i].in_total)
                continue;
            pthread_mutex_lock(&track->lock);
            const struct curve *curve = analysis_curve(track->analysis);
            size_t index = curve_find(curve, time_ns + 1);
            if (index < curve->count) {
                sum_w += curve->points[index].peak_w;
                next_ns = min_ns(next_ns, curve->points[index].time_ns);
            }
            pthread_mutex_unlock(&track->lock);
        }
        peak_w = fmax(peak_w, sum_w);
        /* With many devices the segments' ends crowd together, far closer than any reading. */
        time_ns = max_ns(next_ns, time_ns + 5 * NS_PER_MS);
    }
    return peak_w;
}

double peak_total_w(joules_meter *meter, int64_t start_ns, int64_t end_ns)
{
    const struct curve *cells = &meter->ledger.peaks;
    double peak_w = 0;
    int64_t first_ns = end_ns, last_ns = end_ns;
    if (end_ns - start_ns > CELL_NS) {
        pthread_mutex_lock(&meter->ledger.peaks_lock);
        size_t first = curve_find(cells, start_ns), after = curve_find(cells, end_ns + 1);
        if (first + 1 < after) {
            first_ns = cells->points[first].time_ns;
            last_ns = cells->points[after - 1].time_ns;
            peak_w = curve_peak_w(cells, first_ns, last_ns);
        }
        pthread_mutex_unlock(&meter->ledger.peaks_lock);
    }
    return fmax(peak_w, fmax(walk_w(meter, start_ns, first_ns), walk_w(meter, last_ns, end_ns)));
}

void peak_advance(joules_meter *meter, int64_t horizon_ns)
{
    struct curve *cells = &meter->ledger.peaks;
    int64_t last_ns = curve_last(cells)->time_ns;
    if (horizon_ns - last_ns < CELL_NS)
        return;
    struct segment cell = {.end_ns = horizon_ns, .peak_w = walk_w(meter, last_ns, horizon_ns)};
    pthread_mutex_lock(&meter->ledger.peaks_lock);
    curve_append(cells, &cell);
    pthread_mutex_unlock(&meter->ledger.peaks_lock);
}
