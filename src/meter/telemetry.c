#include "meter/telemetry.h"

#include "base/duration.h"

#include <stdlib.h>

/* Queries take driver locks that the workload needs too, and values change no faster than this. */
#define LEAST_PERIOD_NS (50 * NS_PER_MS)
/* The first check comes before a command can have opened a GPU, but spares the briefest runs. */
#define FIRST_CHECK_NS (50 * NS_PER_MS)
#define LONGEST_CHECK_GAP_NS (5 * NS_PER_S)
#define PATIENCE_NS (500 * NS_PER_MS)
/* The record's rows wait for the curves, which can be this far behind. */
#define KEPT_NS (3 * NS_PER_S)

struct snapshot {
    struct snapshot *older;
    int64_t round_ns;
    joules_telemetry telemetry;
    struct process_list processes;
};

void watch_init(struct watch *watch, const struct track *track, struct watch_settings settings,
                int64_t interval_ns, int64_t last_ns)
{
    *watch = (struct watch){.run = track->run, .round_ns = NEVER, .check_ns = NEVER};
    pthread_mutex_init(&watch->lock, NULL);
    if (!track->port->sensor->read_telemetry || (!settings.groups && !settings.checks))
        return;
    watch->port = track->port;
    watch->settings = settings;
    watch->period_ns = (LEAST_PERIOD_NS + interval_ns - 1) / interval_ns * interval_ns;
    watch->last_round_ns = last_ns;
    if (settings.groups)
        watch->round_ns = track->run->start_ns;
    if (settings.checks)
        watch->check_ns = track->run->start_ns + FIRST_CHECK_NS;
}

static void free_snapshots(struct snapshot *snapshot)
{
    while (snapshot) {
        struct snapshot *older = snapshot->older;
        free(snapshot->processes.items);
        free(snapshot);
        snapshot = older;
    }
}

void watch_free(struct watch *watch)
{
    free_snapshots(watch->newest);
    pthread_mutex_destroy(&watch->lock);
}

/*
 * Finds another job's process, or returns 0. A pid that cannot be looked up may be ours as the host
 * numbers it. Only in the first list can it be told apart, since we have no process there yet, or
 * one at most if we were already computing. A job that we attached to may have any number.
 */
static int find_stranger(struct watch *watch, const struct process_list *list)
{
    int unknown = 0;
    pid_t job_pid = watch->settings.job_pid;
    for (size_t i = 0; i < list->count; i++) {
        int pid = list->items[i].pid;
        if (list->items[i].graphics || pid == watch->own_pid)
            continue;
        enum kinship kinship = job_pid ? process_kinship_to(job_pid, pid) : process_kinship(pid);
        if (kinship == KIN_OURS)
            watch->own_pid = pid;
        else if (kinship == KIN_OTHER ||
                 (!watch->has_listed && !job_pid && ++unknown > watch->settings.from_within))
            return pid;
    }
    return 0;
}

/* NULL if out of memory. */
static struct snapshot *query(struct watch *watch, unsigned groups)
{
    struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    joules_telemetry *telemetry = &snapshot->telemetry;
    struct process_list *list = &snapshot->processes;
    /* Asking would wake the device. */
    port_telemetry(watch->port, port_asleep(watch->port) ? groups & TELEMETRY_PROCESSES : groups,
                   watch->run->clock->now_ns(), telemetry, list);

    int stranger = watch->interference.other_pid;
    if (stranger == 0 && watch->settings.checks && !watch->settings.throttle_only)
        stranger = find_stranger(watch, list);
    watch->has_listed |= telemetry->has_processes;
    pthread_mutex_lock(&watch->lock);
    watch->interference.throttle_reasons |= telemetry->throttle_reasons & JOULES_THROTTLE_LIMITING;
    watch->interference.other_pid = stranger;
    pthread_mutex_unlock(&watch->lock);
    return snapshot;
}

static void keep(struct watch *watch, struct snapshot *snapshot, int64_t round_ns)
{
    snapshot->round_ns = round_ns;
    pthread_mutex_lock(&watch->lock);
    snapshot->older = watch->newest;
    watch->newest = snapshot;
    while (snapshot->older && snapshot->round_ns > round_ns - KEPT_NS)
        snapshot = snapshot->older;
    free_snapshots(snapshot->older);
    snapshot->older = NULL;
    pthread_mutex_unlock(&watch->lock);
}

void watch_take(struct watch *watch, const joules_telemetry *telemetry, int64_t period_ns)
{
    struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return;
    snapshot->telemetry = *telemetry;
    watch->period_ns = period_ns;
    keep(watch, snapshot, telemetry->time_ns);
}

int64_t watch_due_ns(const struct watch *watch)
{
    int64_t round_ns = watch->round_ns, stop_ns = watch->run->stop_ns;
    if (stop_ns == NEVER)
        return min_ns(round_ns, watch->check_ns);
    return round_ns <= stop_ns ? round_ns : NEVER;
}

void watch_poll(struct watch *watch)
{
    const struct run *run = watch->run;
    int64_t now_ns = min_ns(run->clock->now_ns(), run->stop_ns), round_ns = watch->round_ns;
    if (now_ns >= round_ns) {
        /* Rounds stay on their grid. Those that were missed are not made up. */
        round_ns += (now_ns - round_ns) / watch->period_ns * watch->period_ns;
        struct snapshot *snapshot = query(watch, watch->settings.groups);
        if (snapshot)
            keep(watch, snapshot, round_ns);
        round_ns += watch->period_ns;
        watch->round_ns = round_ns <= watch->last_round_ns ? round_ns : NEVER;
    } else if (now_ns >= watch->check_ns) {
        unsigned processes = watch->settings.throttle_only ? 0 : TELEMETRY_PROCESSES;
        free_snapshots(query(watch, TELEMETRY_THROTTLE | processes));
        watch->check_ns = now_ns + min_ns(now_ns - run->start_ns, LONGEST_CHECK_GAP_NS);
    }
}

bool watch_is_behind(const struct watch *watch, int64_t time_ns, int64_t now_ns)
{
    int64_t round_ns = watch->round_ns;
    return round_ns <= time_ns && now_ns - round_ns < PATIENCE_NS;
}

int watch_read(struct watch *watch, int64_t time_ns, joules_telemetry **telemetry)
{
    *telemetry = NULL;
    pthread_mutex_lock(&watch->lock);
    const struct snapshot *snapshot = watch->newest;
    while (snapshot && snapshot->round_ns > time_ns)
        snapshot = snapshot->older;
    /* A driver that has stopped answering must not leave its last answer standing. */
    bool found = snapshot && time_ns - snapshot->round_ns < watch->period_ns + PATIENCE_NS;
    joules_telemetry *copy =
        found ? telemetry_copy(&snapshot->telemetry, &snapshot->processes) : NULL;
    pthread_mutex_unlock(&watch->lock);
    *telemetry = copy;
    return copy ? 0 : found ? JOULES_ENOMEM : JOULES_ENODATA;
}

int watch_interference(struct watch *watch, joules_interference *seen)
{
    pthread_mutex_lock(&watch->lock);
    *seen = watch->interference;
    pthread_mutex_unlock(&watch->lock);
    return watch->settings.checks ? 0 : JOULES_ENODATA;
}
