#include "process/gpu_use.h"

#include "base/duration.h"
#include "base/notices.h"
#include "base/os.h"
#include "sensor/sensor.h"

#include <stdlib.h>

#define STOP_WAIT_NS (500 * NS_PER_MS)

static struct {
    pid_t pid;
    _Atomic int64_t period_ns;
    bool started;
    atomic_bool stopping, ended;
    struct wakeup changed;
    pthread_mutex_t lock; /* Of `latest`, and only ever held to copy it. */
    struct gpu_use latest;
} watcher = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns a pid that is listed but does not exist here, or 0. */
static int look_at(const struct port *port, struct gpu_use *use)
{
    uint64_t bit = UINT64_C(1) << port->channel.index;
    joules_telemetry state;
    struct process_list list = {0};
    port_telemetry(port, TELEMETRY_PROCESSES | TELEMETRY_GRAPHICS, 0, &state, &list);
    use->unlisted |= bit & ~use->present;
    use->present |= bit;
    if (state.has_processes)
        use->unlisted &= ~bit;
    int unseen_pid = 0;
    for (size_t i = 0; i < state.process_count; i++) {
        enum kinship kinship = process_kinship_to(watcher.pid, list.items[i].pid);
        if (kinship == KIN_OURS)
            use->used |= bit;
        else if (kinship == KIN_UNKNOWN && !list.items[i].graphics)
            unseen_pid = list.items[i].pid;
    }
    free(list.items);
    return unseen_pid;
}

static void *keep_looking(void *unused)
{
    struct hardware hardware;
    struct notices notices = {0};
    /* The job's CUDA_VISIBLE_DEVICES need not be ours. */
    hardware_open_as(&hardware, (struct hardware_wish){.physical = true}, &notices);
    struct gpu_use use = {.is_known = true};
    int unseen_before = 0;
    do {
        int unseen_pid = 0;
        for (size_t i = 0; i < hardware.port_count; i++) {
            const struct channel *channel = &hardware.ports[i].channel;
            if (channel->kind != JOULES_KIND_GPU || channel->inside || channel->index < 0 ||
                channel->index >= GPU_USE_LIMIT)
                continue;
            int pid = look_at(&hardware.ports[i], &use);
            unseen_pid = pid ? pid : unseen_pid;
        }
        /* One that is listed only once may simply have ended. */
        use.unseen_pid = unseen_pid == unseen_before ? unseen_pid : 0;
        unseen_before = unseen_pid;
        pthread_mutex_lock(&watcher.lock);
        watcher.latest = use;
        pthread_mutex_unlock(&watcher.lock);
    } while (
        !wakeup_wait_for(&watcher.changed, &watcher.stopping, joules_now_ns() + watcher.period_ns));
    hardware_close(&hardware);
    notices_free(&notices);
    watcher.ended = true;
    wakeup_signal(&watcher.changed);
    return unused;
}

bool gpu_use_start(pid_t pid, int64_t period_ns)
{
    watcher.pid = pid;
    watcher.period_ns = period_ns;
    watcher.started = thread_start_detached("joules-gpu-use", keep_looking, NULL);
    return watcher.started;
}

void gpu_use_set_period(int64_t period_ns)
{
    watcher.period_ns = period_ns;
}

struct gpu_use gpu_use_latest(void)
{
    pthread_mutex_lock(&watcher.lock);
    struct gpu_use use = watcher.latest;
    pthread_mutex_unlock(&watcher.lock);
    return use;
}

void gpu_use_stop(void)
{
    watcher.stopping = true;
    wakeup_signal(&watcher.changed);
    if (watcher.started)
        wakeup_wait_for(&watcher.changed, &watcher.ended, joules_now_ns() + STOP_WAIT_NS);
    watcher.started = false;
}
