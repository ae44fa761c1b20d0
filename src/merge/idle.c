/*
 * Each GPU's idle power, and its time near that.
 *
 * The time comes from the histogram of power that the meter made of its readings, and never from
 * samples, whose means hide every short stall. A level counts as idle only if the user gave it, if
 * the GPU rested there with no utilisation, or if its readings stood still there, far below both
 * its busy power and its limit. A GPU with no such level has no idle figures at all.
 */
#include "analysis/response.h"
#include "merge/merge.h"

#include <stdlib.h>

#define IDLE_UTILIZATION_PCT 5.0
/*
 * With a context open, an H100 idles at a sixth of its limit. Smaller boards need more of theirs: a
 * recorded RTX 3090 idles at up to 150 W of 350.
 */
#define IDLE_SHARE_OF_LIMIT 0.2
#define SMALL_BOARD_SHARE 0.45
#define SMALL_BOARD_IDLE_W 160.0
#define IDLE_SHARE_OF_BUSY 0.4
/* Powers within this factor are one level. */
#define ONE_LEVEL 1.15
#define LEAST_STEADY_S 0.15
/* A short stall ends before its readings have come all the way down from the busy power. */
#define NEAR_SHARE 0.1
/* The busy power is one that only brief peaks exceed. */
#define BUSY_QUANTILE 0.98
/* Histograms cannot be cut, so they must cover this much of a device's time. */
#define LEAST_COVERED 0.9

double most_idle_w(const struct report_device *device)
{
    double limit_w = fmax(device->is.power_limit_w, 0);
    return fmax(IDLE_SHARE_OF_LIMIT * limit_w,
                fmin(SMALL_BOARD_SHARE * limit_w, SMALL_BOARD_IDLE_W));
}

void note_utilization(struct report_device *device, const struct row_device *sample, double time_s)
{
    double power_w = sample->power_w;
    if (!(sample->peak_power_w <= ONE_LEVEL * power_w))
        return;
    if (sample->utilization_pct < IDLE_UTILIZATION_PCT)
        power_bin_add(&device->idle.resting, (struct power_bin){power_w, time_s});
    else if (sample->utilization_pct >= IDLE_UTILIZATION_PCT && power_w < most_idle_w(device))
        power_bin_add(&device->idle.lightly_busy, (struct power_bin){power_w, time_s});
}

/* What the records say of one device. */
struct idle_evidence {
    struct power_bin *bins; /* In order of power, once they are all there. */
    size_t bin_count;
    double time_s;
    double peer_w;  /* The idle power of another GPU of its model, if it has shown none; or 0. */
    double given_w; /* Its equal part of the idle power that was given for a total; or 0. */
};

static size_t count_in_total(const struct record *record)
{
    size_t count = 0;
    for (size_t i = 0; i < record->device_count; i++)
        count += record->devices[i].in_total;
    return count;
}

static void gather(struct report *report, const struct report_input *input,
                   struct idle_evidence *evidence, struct pool *pool)
{
    const struct record *record = input->record;
    for (size_t i = 0; i < input->piece_count; i++) {
        const struct piece *piece = &input->pieces[i];
        const struct record_device *listed = &record->devices[piece->listed];
        struct idle_evidence *own = &evidence[piece->device];
        if (record->idle_w > 0 && input->same_scope && listed->in_total)
            own->given_w = record->idle_w / (double)count_in_total(record);
        if (piece->to_s - piece->from_s < record->total.duration_s)
            continue;
        for (size_t j = 0; j < listed->bin_count; j++) {
            *POOL_ADD(pool, own->bins, own->bin_count) = listed->bins[j];
            own->time_s += listed->bins[j].time_s;
        }
        report->idle.blur_s = fmax(
            report->idle.blur_s, is_in_total(report, input, piece->listed) ? listed->blur_s : NAN);
    }
}

static int by_power(const void *left, const void *right)
{
    const struct power_bin *a = left, *b = right;
    return order(a->power_w, b->power_w);
}

static double busy_power_w(const struct idle_evidence *evidence)
{
    double below_s = 0;
    for (size_t i = 0; i < evidence->bin_count; i++)
        if ((below_s += evidence->bins[i].time_s) >= BUSY_QUANTILE * evidence->time_s)
            return evidence->bins[i].power_w;
    return NAN;
}

/* The level under the ceiling at which the readings stood still longest; NaN if there is none. */
static double steady_level_w(const struct idle_evidence *evidence, double ceiling_w)
{
    const struct power_bin *bins = evidence->bins;
    double best_w = NAN, best_s = LEAST_STEADY_S, steady_s = 0, steady_j = 0;
    for (size_t low = 0, high = 0; high < evidence->bin_count && bins[high].power_w < ceiling_w;
         high++) {
        steady_s += bins[high].steady_s;
        steady_j += bins[high].steady_s * bins[high].power_w;
        for (; bins[low].power_w * ONE_LEVEL < bins[high].power_w; low++) {
            steady_s -= bins[low].steady_s;
            steady_j -= bins[low].steady_s * bins[low].power_w;
        }
        if (steady_s > best_s) {
            best_s = steady_s;
            best_w = steady_j / steady_s;
        }
    }
    return best_w;
}

/* Returns the power below which the GPU is near idle; NaN if it has no idle level. */
static double find_level(struct report_device *device, const struct idle_evidence *evidence,
                         double given_w)
{
    struct device_idle *idle = &device->idle;
    double resting_w = idle->resting.time_s >= LEAST_STEADY_S ? idle->resting.power_w : NAN;
    /* Light work can draw as little as an idle board might, which only utilisation reveals. */
    double working_w = idle->lightly_busy.power_w / ONE_LEVEL;
    if (idle->lightly_busy.time_s < 2 || working_w <= resting_w)
        working_w = INFINITY;
    double low_w = fmax(IDLE_SHARE_OF_BUSY * idle->busy_w, ONE_LEVEL * evidence->peer_w);
    double ceiling_w = fmin(most_idle_w(device), fmin(low_w, working_w));
    double steady_w = steady_level_w(evidence, ceiling_w);
    idle->is_given = given_w > 0;
    idle->power_w = idle->is_given ? given_w : isnan(steady_w) ? resting_w : steady_w;
    if (isnan(idle->power_w))
        return NAN;

    /* A board has several idle levels, such as with and without a context. */
    double top_w = idle->is_given ? given_w : fmax(resting_w, idle->power_w);
    top_w = fmax(ONE_LEVEL * top_w, top_w + NEAR_SHARE * (idle->busy_w - top_w));
    return idle->is_given ? top_w : fmin(working_w, fmax(top_w, isnan(steady_w) ? 0 : ceiling_w));
}

static void find_idle(struct report_device *device, struct idle_evidence *evidence, double given_w)
{
    struct device_idle *idle = &device->idle;
    if (evidence->bin_count > 0)
        qsort(evidence->bins, evidence->bin_count, sizeof *evidence->bins, by_power);
    idle->busy_w = busy_power_w(evidence);
    double top_w = find_level(device, evidence, given_w);
    if (isnan(top_w) || !(evidence->time_s > LEAST_COVERED * device->is.total.duration_s))
        return;
    struct power_bin near = {idle->power_w};
    for (size_t i = 0; i < evidence->bin_count && evidence->bins[i].power_w <= top_w; i++)
        power_bin_add(&near, evidence->bins[i]);
    idle->time_s = fmin(near.time_s, device->is.total.duration_s);
    idle->mean_w = near.power_w;
}

/* A GPU that never worked has no busy power to set its level against, but its peers may. */
static void learn_from_peer(struct report *report, struct idle_evidence *evidence)
{
    const struct report_device *peer = report->devices, *end = peer + report->device_count;
    while (peer < end && (isnan(peer->idle.power_w) || peer->idle.is_given))
        peer++;
    for (size_t i = 0; peer < end && i < report->device_count; i++) {
        struct report_device *device = &report->devices[i];
        if (isnan(device->idle.power_w) && evidence[i].bin_count > 0 &&
            strcmp(device->is.name, peer->is.name) == 0) {
            evidence[i].peer_w = peer->idle.power_w;
            find_idle(device, &evidence[i], 0);
        }
    }
}

/* The total has an idle power only if all its devices have. */
static void add_up(struct report *report, const struct idle_evidence *evidence)
{
    struct report_idle *sum = &report->idle;
    double idle_j = 0, doubt_j = 0;
    sum->is_given = true;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        double given_w = evidence[i].given_w, time_s = device->is.total.duration_s;
        if (!device->is.in_total)
            continue;
        sum->is_given &= given_w > 0;
        idle_j += time_s * (given_w > 0 ? given_w : device->idle.power_w);
        /* The idle power is as uncertain as the levels that the GPU idled at are apart. */
        if (!(given_w > 0))
            doubt_j += time_s * fmax(fabs(device->idle.mean_w - device->idle.power_w),
                                     GAIN_TOLERANCE * device->idle.power_w);
    }
    double above_j = report->total.energy_j - idle_j, error_j = report->total.error_j + doubt_j;
    if (!(idle_j > 0) || isnan(above_j)) {
        sum->is_given = false;
        return;
    }
    sum->power_w = idle_j / report->total.duration_s;
    if (sum->is_given && above_j < -fmax(error_j, GAIN_TOLERANCE * idle_j))
        report_warn(report, "the idle power that was given is above the mean power; --idle-power "
                            "takes the watts of all the devices in the total");
    else if (report->total.complete) {
        sum->above_j = fmax(above_j, 0);
        sum->above_error_j = error_j;
    }
}

void merge_idle(struct report *report, double given_w)
{
    struct pool *pool = pool_child(report->pool);
    struct idle_evidence *evidence = POOL_NEW(pool, struct idle_evidence, report->device_count);
    report->idle = (struct report_idle){NAN, NAN, NAN, NAN};
    for (size_t i = 0; i < report->record_count; i++)
        gather(report, &report->inputs[i], evidence, pool);
    double in_total = 0;
    for (size_t i = 0; i < report->node_count; i++)
        in_total += (double)report->nodes[i].device_count;
    /* Equal parts add up to the right total, but say nothing of a GPU that is beside a CPU. */
    bool only_gpus = strcmp(report->scope, "gpu") == 0;
    for (size_t i = 0; i < report->device_count; i++) {
        struct report_device *device = &report->devices[i];
        if (given_w > 0 && device->is.in_total)
            evidence[i].given_w = given_w / in_total;
        if (strcmp(device->is.kind, "gpu") == 0 && !device->is.estimate)
            find_idle(device, &evidence[i], only_gpus ? evidence[i].given_w : 0);
    }
    learn_from_peer(report, evidence);
    add_up(report, evidence);
    pool_free(pool);
}

void report_unseen_stalls(const struct report *report, struct texts *sentences, struct pool *pool)
{
    double shortest_s = 2 * report->idle.blur_s;
    if (shortest_s > 0.1)
        texts_add(sentences, pool,
                  pool_printf(pool,
                              "the GPU's readings are slow, so stalls of under %.1f s may be "
                              "missing from its idle time",
                              shortest_s));
}
