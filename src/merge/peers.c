/* What stands out: time throttled, GPUs unlike their peers, and stragglers. */
#include "base/quantiles.h"
#include "merge/merge.h"

/* Boards of one model differ by about 5% in what they read. */
#define UNLIKE_SHARE 0.1
#define UNLIKE_W 5.0
/* Ranks of a short job start and end this far apart. */
#define LATE_S 2.0

static void add_interval(void *context, const struct report_interval *interval)
{
    struct report_device *device = &((struct report *)context)->devices[interval->device];
    const struct row_device *sample = interval->sample;
    double duration_s = interval->to_s - interval->from_s;
    if (!sample)
        return;
    /* A sample says nothing of the time of those before it that a flight recorder dropped. */
    double interval_s = interval->record->interval_s;
    if (duration_s > 2 * interval_s + 0.002)
        duration_s = interval_s;
    device->is.total.peak_power_w = fmax(device->is.total.peak_power_w, sample->peak_power_w);
    if (sample->has_throttle_reasons) {
        unsigned reasons = sample->throttle_reasons & JOULES_THROTTLE_LIMITING;
        device->is.throttle_reasons |= reasons;
        device->throttled_s = plus(device->throttled_s, reasons ? duration_s : 0);
        /* A power limit slows a GPU too, but as a rule it saves energy. */
        if (reasons & ~JOULES_THROTTLE_POWER_CAP) {
            device->slowed_s += duration_s;
            device->slowed_j +=
                interval->energy_j * duration_s / (interval->to_s - interval->from_s);
        }
    }
    note_utilization(device, sample, duration_s);
}

void merge_activity(struct report *report)
{
    if (report->detailed)
        report_each_interval(report, add_interval, report);
}

static bool is_unlike(double power_w, double median_w)
{
    return fabs(power_w - median_w) > fmax(UNLIKE_SHARE * median_w, UNLIKE_W);
}

static bool is_gpu_named(const struct report_device *device, const char *name)
{
    return strcmp(device->is.name, name) == 0 && strcmp(device->is.kind, "gpu") == 0 &&
           !device->is.inside && device->is.total.avg_power_w > 0;
}

/* `low` takes the lower of two middle values, so that the slower of two nodes stands out. */
static double median_of_several(struct quantiles *values, bool low)
{
    size_t count = values->count, below = (count - 1) / 2;
    double median =
        count > 1 ? quantiles_at(values, low ? (double)below / (double)(count - 1) : 0.5) : NAN;
    quantiles_free(values);
    return median;
}

static void compare_gpus(struct report *report)
{
    struct report_device *end = report->devices + report->device_count;
    for (struct report_device *first = report->devices; first < end; first++) {
        if (!isnan(first->peer_ratio) || !is_gpu_named(first, first->is.name))
            continue;
        struct quantiles powers = {0};
        for (struct report_device *gpu = first; gpu < end; gpu++)
            if (is_gpu_named(gpu, first->is.name))
                quantiles_add(&powers, gpu->is.total.avg_power_w);
        double median_w = median_of_several(&powers, false);
        for (struct report_device *gpu = first; gpu < end; gpu++)
            if (is_gpu_named(gpu, first->is.name)) {
                gpu->peer_ratio = gpu->is.total.avg_power_w / median_w;
                gpu->unlike_peers = is_unlike(gpu->is.total.avg_power_w, median_w);
            }
    }
}

/* Returns false unless the nodes all ran at some one time, as those of a requeued job may not. */
static bool time_nodes(struct report *report)
{
    struct node_times {
        double start_unix_s, end_unix_s, steps, step_s;
    } *times = pool_array(report->pool, report->node_count, sizeof *times);
    for (size_t i = report->record_count; i-- > 0;) {
        const struct record *record = report->records[i];
        struct node_times *own = &times[report->inputs[i].node];
        own->start_unix_s = record->start_unix_s;
        own->end_unix_s = fmax(own->end_unix_s, record_end_unix_s(record));
        if (record->step_rows > 0) {
            own->steps += record->steps.count;
            own->step_s += record->steps.count * record->mean_step_duration_s;
        }
    }
    double last_start_s = -INFINITY, first_end_s = INFINITY;
    for (size_t i = 0; i < report->node_count; i++) {
        report->nodes[i].step_duration_s = times[i].step_s / times[i].steps;
        last_start_s = fmax(last_start_s, times[i].start_unix_s);
        first_end_s = fmin(first_end_s, times[i].end_unix_s);
    }
    return last_start_s < first_end_s;
}

static double power_per_device_w(const struct report_node *node)
{
    return node->device_count ? node->total.avg_power_w / (double)node->device_count : NAN;
}

static void compare_nodes(struct report *report)
{
    bool together = time_nodes(report);
    struct report_node *end = report->nodes + report->node_count;
    struct quantiles steps = {0}, durations = {0}, powers = {0};
    for (struct report_node *node = report->nodes; node < end; node++) {
        quantiles_add(&steps, node->step_duration_s);
        quantiles_add(&durations, together && node->total.complete ? node->total.duration_s : NAN);
        quantiles_add(&powers, power_per_device_w(node));
    }
    double step_s = median_of_several(&steps, true), power_w = median_of_several(&powers, false);
    double duration_s = median_of_several(&durations, true);
    for (struct report_node *node = report->nodes; node < end; node++) {
        double step_ratio = node->step_duration_s / step_s;
        node->time_ratio = fmax(step_ratio, node->total.duration_s / duration_s);
        node->power_ratio = power_per_device_w(node) / power_w;
        node->straggler =
            step_ratio > 1 + UNLIKE_SHARE ||
            node->total.duration_s - duration_s > fmax(UNLIKE_SHARE * duration_s, LATE_S);
        node->unlike_peers = is_unlike(power_per_device_w(node), power_w);
    }
}

void merge_peers(struct report *report)
{
    compare_gpus(report);
    compare_nodes(report);
}
