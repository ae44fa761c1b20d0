/*
 * A sensor smears a jump in power over a few readings, at levels that the device never had. Counted
 * as they are, they would take 40 ms off every stall. So the readings of an edge are given to the
 * levels at its two ends, in the proportion that keeps their energy.
 *
 * Through a window or a filter, one jump moves the readings one way, first faster and then slower.
 * An edge therefore ends where they turn, or gather speed again, or outlast the response.
 */
#include "analysis/histogram.h"

#include "base/duration.h"

#include <math.h>

/* The bins are 4% wide, and reach from half a watt to 13 kW. */
#define LOWEST_W 0.5
#define BIN_WIDTH 0.04
/* Idle readings waver by a few percent. */
#define STEADY_SHARE 0.05
/* In the response's blurs. Two missing entries can make one reading last three. */
#define LONGEST_READING 3.5
#define LONGEST_EDGE 8

void power_bin_add(struct power_bin *bin, struct power_bin more)
{
    if (!(more.time_s > 0))
        return;
    bin->time_s += more.time_s;
    bin->power_w += (more.power_w - bin->power_w) * more.time_s / bin->time_s;
    bin->steady_s += more.steady_s;
}

static void count(struct histogram *histogram, struct power_bin level)
{
    double bin = log(fmax(level.power_w / LOWEST_W, 1)) / BIN_WIDTH;
    power_bin_add(&histogram->bins[(size_t)fmin(bin, HISTOGRAM_BINS - 1)], level);
}

/* The latest reading is a level, and ends the edge before it. */
static void end_edge(struct histogram *histogram)
{
    struct power_bin edge = histogram->edge, level = histogram->latest;
    if (edge.time_s > 0) {
        double from_w = histogram->from_w;
        double late_s = edge.time_s * (edge.power_w - from_w) / (level.power_w - from_w);
        count(histogram, (struct power_bin){from_w, edge.time_s - late_s});
        level.time_s += late_s;
        level.steady_s = fmin(level.steady_s, level.time_s);
    }
    count(histogram, level);
    histogram->edge = histogram->latest = (struct power_bin){0};
    histogram->from_w = level.power_w;
    histogram->change_w = 0;
    histogram->slowing = false;
}

static void end_reading(struct histogram *histogram)
{
    struct power_bin reading = histogram->growing, latest = histogram->latest;
    if (!(reading.time_s > 0))
        return;
    double change_w = latest.time_s > 0 ? reading.power_w - latest.power_w : 0;
    double longest_s = LONGEST_READING * histogram->blur_s;
    bool slower = fabs(change_w) < fabs(histogram->change_w);
    bool goes_on = change_w * histogram->change_w > 0 && (slower || !histogram->slowing) &&
                   latest.time_s <= longest_s &&
                   histogram->edge.time_s < LONGEST_EDGE * histogram->blur_s;
    if (goes_on) {
        power_bin_add(&histogram->edge, latest);
        histogram->slowing = slower;
    } else {
        end_edge(histogram);
    }
    if (latest.time_s > 0 && fabs(change_w) <= STEADY_SHARE * reading.power_w)
        reading.steady_s = reading.time_s + (goes_on ? latest.steady_s : 0);
    else if (reading.time_s > longest_s)
        reading.steady_s = reading.time_s;
    histogram->latest = reading;
    histogram->change_w = change_w;
    histogram->growing = (struct power_bin){0};
}

void histogram_flush(struct histogram *histogram)
{
    end_reading(histogram);
    end_edge(histogram);
}

/* A segment's peak is its reading, which unlike its energy the counter's corrections leave alone.
 */
void histogram_follow(struct histogram *histogram, const struct curve *curve,
                      struct time_range range)
{
    int64_t from_ns = max_ns(range.start_ns, histogram->until_ns);
    if (from_ns >= range.end_ns)
        return;
    for (size_t i = curve_find(curve, from_ns + 1); i < curve->count && from_ns < range.end_ns;
         i++) {
        const struct point *point = &curve->points[i];
        int64_t to_ns = min_ns(point->time_ns, range.end_ns);
        double time_s = seconds(to_ns - from_ns);
        from_ns = histogram->until_ns = to_ns;
        if (i == 0 || point->missing_ns > point[-1].missing_ns || isinf(point->detail.range_w)) {
            histogram_flush(histogram);
            continue;
        }
        if (point->peak_w != histogram->growing.power_w)
            end_reading(histogram);
        histogram->growing.power_w = point->peak_w;
        histogram->growing.time_s += time_s;
        histogram->time_s += time_s;
        histogram->blur_s +=
            (point->detail.blur_s - histogram->blur_s) * time_s / histogram->time_s;
    }
}
