/*
 * Where a job could save energy. No joule is in two findings, since each takes only from what those
 * before it have left: first the periods that are not training, then the GPUs' idle time in the
 * rest, and last the working time of devices that are slow.
 */
#include "merge/periods.h"

#include <stdlib.h>

/* A finding matters if it has this much of the energy, or of the time. */
#define NOTABLE_ENERGY 0.02
#define NOTABLE_TIME 0.05
/* A GPU that is idle for this much of the run has done nothing but open a context. */
#define UNUSED_SHARE 0.97
/* A period counts as wholly idle, or wholly busy, within this part of the way from one to the
 * other.
 */
#define NEARLY 0.2

enum { MOST_NAMED = 4 };

static const struct {
    const char *code, *title, *next_step;
} wordings[FINDING_KINDS] = {
    [FINDING_CHECKPOINT] = {"checkpoint", "Saving checkpoints",
                            "Save less often, or write in the background."},
    [FINDING_EVALUATION] = {"evaluation", "Evaluation",
                            "Evaluate less often, on fewer samples, or in larger batches."},
    [FINDING_DATA] = {"data", "Waiting for the data loader",
                      "Load batches ahead of the steps, with more workers or with data that is "
                      "prepared beforehand."},
    [FINDING_STARTUP] = {"startup", "Start-up, before the first measured step",
                         "Cache what is compiled or prepared, or do more steps in each run."},
    [FINDING_SHUTDOWN] = {"shutdown", "After the last step",
                          "Move the work that needs no GPU to another job."},
    [FINDING_BETWEEN_STEPS] = {"between_steps", "Stalls between steps",
                               "The usual cause is the data loader. Put windows named data, "
                               "evaluation and checkpoint around what runs there."},
    [FINDING_OUTSIDE_STEPS] = {"outside_steps", "Outside steps",
                               "Put windows named data, evaluation and checkpoint around what runs "
                               "there, to see which it is."},
    [FINDING_UNUSED] = {"unused", "GPUs with no work",
                        "Ask for fewer GPUs, or leave those of other jobs out with --gpus."},
    [FINDING_IDLE] = {"idle", "Time with the GPU idle",
                      "Find what the GPU waits for. The usual causes are the data loader, start-up "
                      "and logging."},
    [FINDING_STRAGGLER] =
        {"straggler", "A straggler",
         "Give it the same work as the others, and check its clocks and cooling."},
    [FINDING_THROTTLED] = {"throttled", "Slowed by heat or the power supply",
                           "Check the cooling and the supply, or set a lower power limit."},
};

/* Each kind's figures, whether or not it matters. */
struct finding_sums {
    struct report *report;
    struct run_period sums[FINDING_KINDS];
    struct texts names[FINDING_KINDS]; /* Of the devices or nodes that it is about. */
};

static bool has_idle_time(const struct report_device *device)
{
    return device->is.in_total && device->idle.time_s >= 0;
}

static bool is_unused(const struct report_device *device)
{
    return has_idle_time(device) &&
           device->idle.time_s >= UNUSED_SHARE * device->is.total.duration_s;
}

/*
 * The most of a period for which the GPUs can have been idle, given its mean power: the rest would
 * be at their busy power. NaN if they have no idle level.
 */
static double idle_share(const struct report *report, const struct run_period *period)
{
    double busy_w = 0, swing_w = 0;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        double part = device->is.total.duration_s / report->total.duration_s;
        if (has_idle_time(device) && !is_unused(device)) {
            busy_w += part * device->idle.busy_w;
            swing_w += part * (device->idle.busy_w - device->idle.mean_w);
        } else if (device->is.in_total) {
            busy_w = plus(busy_w, device->is.total.energy_j / report->total.duration_s);
        }
    }
    double share = (busy_w - period->energy_j / period->time_s) / swing_w;
    return !(swing_w > 0) ? NAN : share > 1 - NEARLY ? 1 : fmax(share, 0);
}

/* GPUs that were never seen idle are taken to idle at the most that they may. */
static bool kept_working(const struct report *report, const struct run_period *period)
{
    double share = idle_share(report, period), idle_w = 0;
    if (!isnan(share))
        return share < NEARLY;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        if (!device->is.in_total)
            continue;
        idle_w += most_idle_w(device) > 0 && !is_unused(device)
                      ? most_idle_w(device)
                      : device->is.total.energy_j / report->total.duration_s;
    }
    double rest_w =
        (report->total.energy_j - period->energy_j) / (report->total.duration_s - period->time_s);
    double power_w = period->energy_j / period->time_s;
    return (1 - NEARLY) * rest_w > idle_w && rest_w - power_w < NEARLY * (rest_w - idle_w);
}

static void add_device(struct finding_sums *tally, enum finding_kind kind, const char *name,
                       double time_s, double energy_j)
{
    struct run_period *sum = &tally->sums[kind];
    sum->time_s = fmax(sum->time_s, time_s);
    sum->energy_j += energy_j;
    sum->error_j = NAN;
    if (name)
        texts_add(&tally->names[kind], tally->report->pool, name);
}

/* The one GPU that keeps working while all the others wait; or NULL. */
static const struct report_device *find_straggling_gpu(const struct report *report)
{
    const struct report_device *busiest = NULL;
    double least_s = INFINITY, second_s = INFINITY, most_w = 0;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        if (!device->is.in_total || strcmp(device->is.kind, "gpu") != 0 || is_unused(device))
            continue;
        /* One with no idle level was never seen to wait, unless nothing at all was seen of it. */
        if (isnan(device->idle.busy_w))
            return NULL;
        double idle_s = fmax(device->idle.time_s, 0);
        second_s = fmin(second_s, fmax(least_s, idle_s));
        busiest = idle_s < least_s ? device : busiest;
        least_s = fmin(least_s, idle_s);
        most_w = fmax(most_w, device->idle.busy_w);
    }
    bool stands_out =
        isfinite(second_s) && second_s - least_s > NOTABLE_TIME * report->total.duration_s;
    /* One that draws far less than the others do when busy is not doing their kind of work. */
    return stands_out && busiest && busiest->idle.busy_w > most_w / 2 ? busiest : NULL;
}

static void tally_idle_time(struct finding_sums *tally)
{
    const struct report *report = tally->report;
    double periods_s = 0, periods_idle_s = 0;
    for (int kind = 0; kind < FINDING_IN_PERIODS; kind++) {
        const struct run_period *period = &tally->sums[kind];
        periods_s += period->time_s;
        periods_idle_s += period->time_s > 0 ? period->time_s * idle_share(report, period) : 0;
    }
    const struct report_device *straggler = find_straggling_gpu(report);
    double shared_s = straggler ? fmax(straggler->idle.time_s - periods_idle_s, 0) : INFINITY;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        if (!has_idle_time(device))
            continue;
        bool unused = is_unused(device);
        double idle_s = fmax(device->idle.time_s - (unused ? periods_s : periods_idle_s), 0);
        double own_s = unused ? idle_s : fmin(idle_s, shared_s), power_w = device->idle.mean_w;
        add_device(tally, unused ? FINDING_UNUSED : FINDING_IDLE, unused ? device->label : NULL,
                   own_s, own_s * power_w);
        if (straggler)
            add_device(tally, FINDING_STRAGGLER, device == straggler ? device->label : NULL,
                       idle_s - own_s, (idle_s - own_s) * power_w);
    }
    if (straggler && !has_idle_time(straggler))
        add_device(tally, FINDING_STRAGGLER, straggler->label, 0, 0);
}

/* The share of the energy that is in no finding yet. */
static double share_left(const struct finding_sums *tally)
{
    double left_j = tally->report->total.energy_j;
    for (int kind = 0; kind < FINDING_KINDS; kind++)
        left_j -= tally->sums[kind].energy_j;
    return fmax(left_j / tally->report->total.energy_j, 0);
}

/* These are known only from samples and sums, so they give up a like share of what is taken. */
static void tally_slow_time(struct finding_sums *tally)
{
    const struct report *report = tally->report;
    double left = share_left(tally);
    for (size_t i = 0; i < report->node_count; i++) {
        const struct report_node *node = &report->nodes[i];
        double extra = 1 - 1 / node->time_ratio;
        if (node->straggler && node->total.energy_j > 0)
            add_device(tally, FINDING_STRAGGLER, node->hostname, extra * node->total.duration_s,
                       left * extra * node->total.energy_j);
    }
    left = share_left(tally);
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        if (device->is.in_total && device->slowed_s > 0)
            add_device(tally, FINDING_THROTTLED, device->label, device->slowed_s,
                       left * device->slowed_j);
    }
}

static const char *make_title(struct pool *pool, const char *title, const struct texts *names)
{
    const char *list = "";
    for (size_t i = 0; i < names->count && i < MOST_NAMED; i++)
        list = pool_join(pool, list, ", ", names->items[i]);
    if (names->count > MOST_NAMED)
        list = pool_printf(pool, "%s and %zu more", list, names->count - MOST_NAMED);
    return *list ? pool_printf(pool, "%s (%s)", title, list) : title;
}

static const char *next_step(const struct report *report, enum finding_kind kind)
{
    for (size_t i = 0; kind == FINDING_IDLE && i < report->record_count; i++)
        if (report->records[i]->request_rows > 0)
            return "The server has time to spare. Send it more requests, or give it fewer GPUs.";
    return wordings[kind].next_step;
}

static int by_energy(const void *left, const void *right)
{
    const struct report_finding *a = left, *b = right;
    int sign = order(b->energy_j, a->energy_j);
    return sign ? sign : strcmp(a->code, b->code);
}

void merge_findings(struct report *report)
{
    struct finding_sums tally = {report};
    report->unexplained_j = NAN;
    if (!(report->total.energy_j > 0) || !report->detailed)
        return;
    find_periods(report, tally.sums);
    if (report->steps.sums.count > 0)
        report->unexplained_j =
            tally.sums[FINDING_BETWEEN_STEPS].energy_j + tally.sums[FINDING_OUTSIDE_STEPS].energy_j;
    /* While the host waits, a GPU that has work queued loses nothing. */
    struct run_period *data = &tally.sums[FINDING_DATA];
    if (data->time_s > 0 && kept_working(report, data))
        *data = (struct run_period){0};
    tally_idle_time(&tally);
    tally_slow_time(&tally);

    for (int kind = 0; kind < FINDING_KINDS; kind++) {
        struct run_period sum = tally.sums[kind];
        /* Energy that is left over from sums, with no time to go with it, is only their error. */
        bool matters = sum.time_s >= NOTABLE_TIME * report->total.duration_s ||
                       (sum.energy_j >= NOTABLE_ENERGY * report->total.energy_j &&
                        !(sum.energy_j < sum.error_j));
        if (matters && sum.energy_j > 0)
            *POOL_ADD(report->pool, report->findings, report->finding_count) =
                (struct report_finding){
                    wordings[kind].code,
                    make_title(report->pool, wordings[kind].title, &tally.names[kind]),
                    next_step(report, kind),
                    sum.time_s,
                    sum.energy_j,
                    sum.error_j};
    }
    if (report->finding_count > 0)
        qsort(report->findings, report->finding_count, sizeof *report->findings, by_energy);
    if (report->finding_count > REPORT_FINDINGS)
        report->finding_count = REPORT_FINDINGS;
}
