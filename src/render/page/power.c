/*
 * Power against time. Samples are gathered into a bounded number of bins, each with its mean and
 * its highest reading, so a long run is as small as a short one and loses no peak.
 */
#include "base/json.h"
#include "render/page/parts.h"

enum {
    CELL_BUDGET = 65000, /* Bins of all the series, at up to 12 bytes each. */
    MOST_BINS = 20000,
    MOST_LINES = 20, /* More devices than this make a heat map. */
    MOST_DEVICE_ROWS = 64,
    MOST_NODE_ROWS = 256,
    MOST_FINE_BINS = 1 << 20,
};

#define NO_ROW SIZE_MAX

/* The last bin takes up whatever is left of the span. */
struct bins {
    double width_s, span_s;
    size_t count;
};

struct series {
    const char *name;
    bool aside;     /* Not in the total. */
    double members; /* The nodes over which it is a mean. */
    double *energy_j, *covered_s, *peak_w;
};

struct gathering {
    const struct report *report;
    struct bins bins, fine_bins;
    struct series total, fine_total; /* The first is made from the second. */
    struct series *rows;
    size_t row_count;
    size_t *row_of; /* For each device. */
    bool *in_gap;
    double *seen_peak_w;
    bool by_node, is_map;
    struct pool pool;
};

double interval_power_w(const struct report_interval *interval, bool *in_gap)
{
    if (interval->sample)
        *in_gap = isnan(interval->sample->power_w) && !interval->sample->complete;
    double length_s = interval->to_s - interval->from_s;
    return *in_gap || !(length_s > 0) ? NAN : interval->energy_j / length_s;
}

/* Whole numbers of `unit_s`, so that no sample is split. */
static struct bins make_bins(double span_s, double unit_s, size_t most)
{
    double width_s = unit_s * fmax(1, ceil(span_s / unit_s / (double)most));
    return (struct bins){width_s, span_s, (size_t)fmax(1, floor(span_s / width_s + 0.75))};
}

static size_t bin_at(const struct bins *bins, double time_s)
{
    return (size_t)fmax(0, fmin(time_s / bins->width_s, (double)bins->count - 1));
}

static double bin_end_s(const struct bins *bins, size_t bin)
{
    return bin + 1 < bins->count ? (double)(bin + 1) * bins->width_s : bins->span_s;
}

static void make_series(struct series *series, const struct bins *bins, struct pool *pool)
{
    series->energy_j = pool_array(pool, bins->count, sizeof(double));
    series->covered_s = pool_array(pool, bins->count, sizeof(double));
    series->peak_w = pool_array(pool, bins->count, sizeof(double));
}

static void pour(struct series *series, const struct bins *bins,
                 const struct report_interval *interval, double power_w, double peak_w)
{
    /* Times are rounded, so an interval may poke into its neighbour's bin. */
    double slack_s = (interval->to_s - interval->from_s) * 1e-3;
    size_t last = bin_at(bins, interval->to_s - slack_s);
    for (size_t i = bin_at(bins, interval->from_s + slack_s); i <= last; i++) {
        double length_s = fmin(interval->to_s, bin_end_s(bins, i)) -
                          fmax(interval->from_s, (double)i * bins->width_s);
        series->energy_j[i] += power_w * length_s;
        series->covered_s[i] += length_s;
        series->peak_w[i] = fmax(series->peak_w[i], peak_w);
    }
}

/* No sample covers a run's last moments, but a peak that none has seen can only lie there. */
static double find_peak_w(struct gathering *gathering, const struct report_interval *interval)
{
    const struct report_device *device = &gathering->report->devices[interval->device];
    double *seen_w = &gathering->seen_peak_w[interval->device];
    if (interval->sample) {
        double peak_w = fmax(interval->sample->peak_power_w, interval->sample->power_w);
        *seen_w = fmax(*seen_w, peak_w);
        return peak_w;
    }
    return device->piece_count == 1 && device->is.total.peak_power_w > *seen_w
               ? device->is.total.peak_power_w
               : NAN;
}

static void gather(void *context, const struct report_interval *interval)
{
    struct gathering *gathering = context;
    double power_w = interval_power_w(interval, &gathering->in_gap[interval->device]);
    size_t row = gathering->row_of[interval->device];
    if (!isfinite(power_w) || row == NO_ROW)
        return;
    pour(&gathering->rows[row], &gathering->bins, interval, power_w,
         find_peak_w(gathering, interval));
    if (gathering->report->devices[interval->device].is.in_total && gathering->total.members > 1)
        pour(&gathering->fine_total, &gathering->fine_bins, interval, power_w, NAN);
}

static bool has_energy(const struct report_device *device)
{
    return !device->is.estimate && !isnan(device->is.total.energy_j);
}

static void choose_node_rows(struct gathering *gathering, size_t most_rows)
{
    const struct report *report = gathering->report;
    size_t group = (report->node_count + most_rows - 1) / most_rows;
    for (size_t first = 0; first < report->node_count; first += group) {
        size_t last = (first + group < report->node_count ? first + group : report->node_count) - 1;
        const char *name = report->nodes[first].hostname;
        if (last > first)
            name = pool_printf(&gathering->pool, "%s … %s", name, report->nodes[last].hostname);
        *POOL_ADD(&gathering->pool, gathering->rows, gathering->row_count) =
            (struct series){name, .members = (double)(last - first + 1)};
    }
    for (size_t i = 0; i < report->device_count; i++)
        gathering->row_of[i] =
            report->devices[i].is.in_total ? report->devices[i].node / group : NO_ROW;
}

static void choose_rows(struct gathering *gathering, size_t most_node_rows)
{
    const struct report *report = gathering->report;
    size_t measured = 0;
    for (size_t i = 0; i < report->device_count; i++) {
        measured += has_energy(&report->devices[i]);
        gathering->total.members +=
            has_energy(&report->devices[i]) && report->devices[i].is.in_total;
    }
    gathering->is_map = measured > MOST_LINES && gathering->total.members > 1;
    gathering->by_node = gathering->total.members > MOST_DEVICE_ROWS && report->node_count > 1;
    if (gathering->by_node) {
        choose_node_rows(gathering, most_node_rows);
        return;
    }
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        bool shown = has_energy(device) && (device->is.in_total || !gathering->is_map);
        gathering->row_of[i] = shown ? gathering->row_count : NO_ROW;
        if (shown)
            *POOL_ADD(&gathering->pool, gathering->rows, gathering->row_count) =
                (struct series){device->label, !device->is.in_total, 1};
    }
}

/* One device's mean is over the time in which it was read. A sum's is over the bin. */
static double mean_w(const struct series *series, const struct bins *bins, size_t bin, bool is_sum)
{
    double width_s = bin_end_s(bins, bin) - (double)bin * bins->width_s;
    if (!(series->covered_s[bin] > 0))
        return NAN;
    return series->energy_j[bin] / (is_sum ? width_s : series->covered_s[bin]);
}

static void add_series(struct text *json, struct gathering *gathering, struct series *series,
                       bool is_sum, bool with_peaks)
{
    const struct bins *bins = &gathering->bins;
    double *means_w = pool_array(&gathering->pool, bins->count, sizeof *means_w);
    for (size_t i = 0; i < bins->count; i++) {
        means_w[i] = mean_w(series, bins, i, is_sum) / series->members;
        series->peak_w[i] = series->peak_w[i] > 0 ? fmax(series->peak_w[i], means_w[i]) : NAN;
    }
    json_begin_object(json, NULL);
    json_text(json, "name", series->name);
    json_bool(json, "aside", series->aside);
    chart_values(json, "mean", means_w, bins->count);
    if (with_peaks)
        chart_values(json, "high", series->peak_w, bins->count);
    json_end_object(json);
}

static void begin_chart(struct text *json, const struct gathering *gathering, bool is_map)
{
    chart_begin(json, "time", "W");
    json_bool(json, "map", is_map);
    json_float(json, "width_s", gathering->bins.width_s);
    json_float(json, "span_s", gathering->bins.span_s);
    json_begin_array(json, "series");
}

/* The devices' own peaks need not coincide, so they are not added up. */
static void add_total(struct text *out, struct gathering *gathering)
{
    const struct bins *bins = &gathering->bins, *fine = &gathering->fine_bins;
    struct series *total = &gathering->total;
    /* Time in which no device was read is left out of a mean, as it is for one device. */
    for (size_t i = 0; i < fine->count; i++) {
        size_t bin = bin_at(bins, ((double)i + 0.5) * fine->width_s);
        double power_w = mean_w(&gathering->fine_total, fine, i, true);
        if (isnan(power_w))
            continue;
        total->energy_j[bin] += gathering->fine_total.energy_j[i];
        total->covered_s[bin] += bin_end_s(fine, i) - (double)i * fine->width_s;
        total->peak_w[bin] = fmax(total->peak_w[bin], power_w);
    }
    bool with_peaks = fine->width_s < bins->width_s;
    struct text json = {0}, caption = {0};
    markup(&caption, "The %n devices in the total, as the mean of each %t.", total->members,
           bins->width_s);
    if (with_peaks)
        markup(&caption, " The shading reaches the highest %t.", fine->width_s);
    total->name = "total";
    total->members = 1;
    begin_chart(&json, gathering, false);
    add_series(&json, gathering, total, false, with_peaks);
    json_end_array(&json);
    chart_end(out, &json, "Total power", text_string(&caption));
    text_free(&json);
    text_free(&caption);
}

static void add_rows(const struct section *section, struct gathering *gathering)
{
    struct text json = {0}, caption = {0};
    begin_chart(&json, gathering, gathering->is_map);
    for (size_t i = 0; i < gathering->row_count; i++)
        add_series(&json, gathering, &gathering->rows[i], gathering->by_node, !gathering->by_node);
    json_end_array(&json);
    if (gathering->bins.count == 1)
        markup(&caption, "The record has too few samples for a curve, so this is the mean.");
    else
        markup(&caption, "The mean of each %t.", gathering->bins.width_s);
    if (!gathering->is_map)
        markup(&caption, " The shading reaches the highest reading.");
    else if (gathering->rows[0].members > 1)
        markup(&caption, " A row is the mean of up to %n nodes.", gathering->rows[0].members);
    chart_add_closeup(&json, &caption, section, gathering->is_map ? NULL : gathering->row_of,
                      gathering->row_count);
    chart_end(section->out, &json,
              gathering->by_node         ? "Power by node"
              : gathering->row_count > 1 ? "Power by device"
                                         : "Power",
              text_string(&caption));
    text_free(&json);
    text_free(&caption);
}

/* The longest time between samples, since finer bins would show nothing more of that record. */
static double sample_interval_s(const struct report *report, double span_s)
{
    double interval_s = 0;
    for (size_t i = 0; i < report->record_count; i++) {
        const struct record *record = report->records[i];
        if (record->sample_rows > 0)
            interval_s = fmax(interval_s, record->interval_s > 0
                                              ? record->interval_s
                                              : record->total.duration_s / record->sample_rows);
    }
    return interval_s > 0 ? interval_s : span_s / (report->record_count > 1 ? 1000 : 1);
}

void section_add_power(const struct section *section)
{
    const struct report *report = section->report;
    double span_s = report->end_unix_s - report->start_unix_s;
    struct gathering gathering = {report};
    struct pool *pool = &gathering.pool;
    gathering.row_of = pool_array(pool, report->device_count + 1, sizeof *gathering.row_of);
    gathering.in_gap = pool_array(pool, report->device_count + 1, sizeof *gathering.in_gap);
    gathering.seen_peak_w = pool_array(pool, report->device_count + 1, sizeof(double));
    choose_rows(&gathering, allowance(section, MOST_NODE_ROWS, 16));
    if (gathering.row_count > 0 && span_s > 0 && isfinite(span_s)) {
        size_t most_bins = allowance(section, CELL_BUDGET / (gathering.row_count + 1), 20);
        gathering.fine_bins = make_bins(span_s, sample_interval_s(report, span_s), MOST_FINE_BINS);
        gathering.bins = make_bins(span_s, gathering.fine_bins.width_s,
                                   most_bins < MOST_BINS ? most_bins : MOST_BINS);
        bool has_total = gathering.total.members > 1;
        if (has_total) {
            make_series(&gathering.total, &gathering.bins, pool);
            make_series(&gathering.fine_total, &gathering.fine_bins, pool);
        }
        for (size_t i = 0; i < gathering.row_count; i++)
            make_series(&gathering.rows[i], &gathering.bins, pool);
        report_each_interval(report, gather, &gathering);
        if (has_total)
            add_total(section->out, &gathering);
        add_rows(section, &gathering);
    }
    pool_free(pool);
}
