#include "meter/sampler.h"

#include "base/duration.h"
#include "meter/ledger.h"

#include <stdlib.h>

#define OPEN_WAIT_NS (3 * NS_PER_S)
#define LAST_ROUND_WAIT_NS (500 * NS_PER_MS)
#define OVERSLEPT_NS (150 * NS_PER_MS)

struct sampler_lane {
    joules_meter *meter;
    struct track *tracks;
    size_t track_count;
    pthread_t thread;
    atomic_bool done;
    bool joined;
};

/* A device's telemetry. Each starts the next when first due, so a brief run pays for one thread. */
struct watcher {
    joules_meter *meter;
    size_t device;
    pthread_t thread;
    atomic_bool started, done;
};

struct sampler {
    struct watcher *watchers; /* One for each device. */
    struct wakeup stopping;
    atomic_bool stop_ledger;
    bool has_ledger;
    pthread_t ledger;
    size_t lane_count;
    struct sampler_lane lanes[];
};

static void *run_lane(void *argument)
{
    struct sampler_lane *lane = argument;
    joules_meter *meter = lane->meter;
    for (;;) {
        unsigned seen = wakeup_count(&meter->demand);
        int64_t due_ns = NEVER;
        for (size_t i = 0; i < lane->track_count && !meter->finished; i++)
            due_ns = min_ns(due_ns, track_poll(&lane->tracks[i]));
        lane->done = due_ns == NEVER;
        if (lane->done || meter->run.start_ns == NEVER ||
            system_clock.now_ns() < meter->run.hurry_until_ns)
            wakeup_signal(&meter->progress);
        if (due_ns == NEVER)
            return NULL;
        wakeup_wait(&meter->demand, seen, due_ns);
    }
}

static void *run_ledger(void *argument)
{
    joules_meter *meter = argument;
    struct sampler *sampler = meter->sampler;
    for (int64_t due_ns = NEVER; !sampler->stop_ledger;) {
        /* A driver call that was stopped along with this thread has not hung. */
        int64_t now_ns = system_clock.now_ns();
        if (now_ns - OVERSLEPT_NS > due_ns)
            meter->run.resumed_ns = now_ns;
        for (size_t i = 0; i < meter->device_count && !meter->finished; i++)
            if (track_stalled(meter->tracks[i], now_ns))
                track_warn_stalled(meter->tracks[i]);
        due_ns = max_ns(ledger_tick(meter), now_ns);
        wakeup_wait(&sampler->stopping, 0, due_ns);
    }
    return NULL;
}

static void *run_watcher(void *argument);

/* Starts the first watcher from `device` on that has something to watch. */
static void start_watcher(joules_meter *meter, size_t device)
{
    while (device < meter->device_count && !meter->watches[device].port)
        device++;
    if (device == meter->device_count)
        return;
    struct watcher *watcher = &meter->sampler->watchers[device];
    watcher->meter = meter;
    watcher->device = device;
    watcher->started = thread_start(&watcher->thread, "joules-watch", run_watcher, watcher);
}

static void *run_watcher(void *argument)
{
    struct watcher *watcher = argument;
    joules_meter *meter = watcher->meter;
    struct watch *watch = &meter->watches[watcher->device];
    for (bool first = true;;) {
        unsigned seen = wakeup_count(&meter->sampler->stopping);
        int64_t due_ns = watch_due_ns(watch);
        if (due_ns == NEVER || meter->finished)
            break;
        if (system_clock.now_ns() < due_ns) {
            wakeup_wait(&meter->sampler->stopping, seen, due_ns);
            continue;
        }
        if (first)
            start_watcher(meter, watcher->device + 1);
        first = false;
        watch_poll(watch);
    }
    watcher->done = true;
    wakeup_signal(&meter->progress);
    return NULL;
}

/* In order, since one that has not started may yet be. False if any is stuck in a driver call. */
static bool join_watchers(joules_meter *meter, int64_t deadline_ns)
{
    bool ended = true;
    for (size_t i = 0; meter->sampler->watchers && i < meter->device_count;) {
        struct watcher *watcher = &meter->sampler->watchers[i];
        unsigned seen = wakeup_count(&meter->progress);
        if (watcher->started && !watcher->done && system_clock.now_ns() < deadline_ns) {
            wakeup_wait(&meter->progress, seen, deadline_ns);
            continue;
        }
        if (watcher->started && watcher->done && pthread_join(watcher->thread, NULL) == 0)
            watcher->started = false;
        ended &= !watcher->started;
        i++;
    }
    return ended;
}

/* Waits until every lane is `ready` or has stalled, but no longer than `timeout_ns`. */
static void wait_for_lanes(joules_meter *meter, bool (*ready)(struct sampler_lane *),
                           int64_t timeout_ns)
{
    struct sampler *sampler = meter->sampler;
    int64_t deadline_ns = system_clock.now_ns() + timeout_ns;
    for (size_t i = 0; i < sampler->lane_count;) {
        unsigned seen = wakeup_count(&meter->progress);
        int64_t now_ns = system_clock.now_ns();
        if (ready(&sampler->lanes[i]) || now_ns >= deadline_ns)
            i++;
        else
            wakeup_wait(&meter->progress, seen, min_ns(deadline_ns, now_ns + 50 * NS_PER_MS));
    }
}

static bool has_polled(struct sampler_lane *lane)
{
    return lane->tracks[lane->track_count - 1].state != ANALYSIS_NEW;
}

static bool has_ended(struct sampler_lane *lane)
{
    return lane->done || track_stalled(lane->tracks, system_clock.now_ns());
}

int sampler_open(joules_meter *meter)
{
    if (meter->drive) {
        meter->drive(meter, meter->run.clock->now_ns());
        return 0;
    }
    size_t count = meter->all_track_count;
    struct sampler *sampler = calloc(1, sizeof *sampler + count * sizeof *sampler->lanes);
    if (!sampler)
        return JOULES_ENOMEM;
    meter->sampler = sampler;

    struct track *tracks = meter->all_tracks;
    for (size_t first = 0, next = 1; first < count; first = next++) {
        while (next < count && !tracks[first].port->sensor->may_hang &&
               !tracks[next].port->sensor->may_hang)
            next++;
        struct sampler_lane *lane = &sampler->lanes[sampler->lane_count];
        *lane = (struct sampler_lane){meter, &tracks[first], next - first};
        if (!thread_start(&lane->thread, "joules-sample", run_lane, lane))
            return JOULES_ENOMEM;
        sampler->lane_count++;
    }
    wait_for_lanes(meter, has_polled, OPEN_WAIT_NS);
    return 0;
}

int sampler_start_ledger(joules_meter *meter)
{
    struct sampler *sampler = meter->sampler;
    if (!sampler)
        return 0;
    sampler->watchers = calloc(meter->device_count + 1, sizeof *sampler->watchers);
    if (!sampler->watchers)
        return JOULES_ENOMEM;
    start_watcher(meter, 0);
    sampler->has_ledger = thread_start(&sampler->ledger, "joules-ledger", run_ledger, meter);
    return sampler->has_ledger ? 0 : JOULES_ENOMEM;
}

/* False if the lane is still in a driver call. */
static bool join(struct sampler_lane *lane)
{
    if (lane->done && !lane->joined)
        lane->joined = pthread_join(lane->thread, NULL) == 0;
    return lane->joined;
}

void sampler_stop(joules_meter *meter)
{
    struct sampler *sampler = meter->sampler;
    int64_t batch_ns = 0;
    for (size_t i = 0; i < meter->all_track_count; i++)
        batch_ns = max_ns(batch_ns, meter->all_tracks[i].port->channel.batch_ns);
    if (!sampler) {
        meter->drive(meter, meter->run.stop_ns + METER_STOP_WAIT_NS + batch_ns);
        return;
    }
    sampler->stop_ledger = true;
    wakeup_signal(&sampler->stopping);
    int64_t deadline_ns = system_clock.now_ns() + LAST_ROUND_WAIT_NS;
    wait_for_lanes(meter, has_ended, METER_STOP_WAIT_NS + batch_ns);
    join_watchers(meter, deadline_ns);
    if (sampler->has_ledger)
        pthread_join(sampler->ledger, NULL);
    sampler->has_ledger = false;
    for (size_t i = 0; i < sampler->lane_count; i++)
        join(&sampler->lanes[i]);
}

bool sampler_close(joules_meter *meter)
{
    struct sampler *sampler = meter->sampler;
    if (!sampler)
        return true;
    if (!atomic_exchange(&meter->finished, true)) {
        wakeup_signal(&meter->demand);
        sampler_stop(meter);
    }
    bool ended = join_watchers(meter, 0);
    for (size_t i = 0; i < sampler->lane_count; i++) {
        if (!join(&sampler->lanes[i])) {
            pthread_detach(sampler->lanes[i].thread);
            ended = false;
        }
    }
    if (ended) {
        free(sampler->watchers);
        free(sampler);
    }
    return ended;
}
