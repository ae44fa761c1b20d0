/*
 * The list of back ends, and the opening of them all. A new back end is declared in sensor.h
 * and listed here.
 *
 * A vendor's driver may hang for good, so such a back end is opened on a helper thread, which is
 * given up if it stops making progress.
 */
#include "base/duration.h"
#include "base/os.h"
#include "sensor/sensor.h"
#include "sensor/shortage.h"
#include "sensor/sysfs.h"

#include <stdlib.h>
#include <string.h>

static const struct sensor *const sensors[] = {
#ifndef __APPLE__ /* Their advice would mislead there. */
    &nvml_sensor,  &amdgpu_sensor, &intel_gpu_sensor, &rapl_sensor,       &perf_sensor,
    &relay_sensor, &jetson_sensor, &grace_sensor,     &arm_server_sensor, &cray_sensor,
#endif
    &apple_sensor};

enum { SENSOR_COUNT = sizeof sensors / sizeof sensors[0] };
_Static_assert((int)SENSOR_COUNT <= (int)SENSOR_LIMIT, "struct hardware holds a state per sensor");

/* Without persistence mode a GPU takes 1-3 s to start, so the limit is per step, not per open. */
#define PATIENCE_NS (10 * NS_PER_S)
#define PROGRESS_POLL_NS (100 * NS_PER_MS)

bool sensor_offers(const char *name, joules_kind kind)
{
    for (size_t slot = 0; slot < SENSOR_COUNT; slot++)
        if (strcmp(sensors[slot]->name, name) == 0)
            return sensors[slot]->kinds & 1U << kind;
    return false;
}

/*
 * One call of a back end's open(). It owns all that the call touches, so that a helper thread which
 * wakes long after it was given up harms nothing. `stage` leaves OPENING once, and whichever thread
 * finds that it already has frees the attempt.
 */
struct attempt {
    const struct sensor *sensor;
    struct discovery found;
    void *state;
    bool ran_short;
    atomic_int stage;
    struct wakeup finished;
    char sysfs_root[];
};

enum { OPENING, OPENED, ABANDONED };

static struct attempt *attempt_new(const struct sensor *sensor)
{
    const char *root = sysfs_location();
    size_t root_size = strlen(root) + 1;
    struct attempt *attempt = calloc(1, sizeof *attempt + root_size);
    if (!attempt)
        return NULL;
    attempt->sensor = sensor;
    attempt->found.sysfs_root = memcpy(attempt->sysfs_root, root, root_size);
    return attempt;
}

static void attempt_free(struct attempt *attempt)
{
    if (attempt->state)
        attempt->sensor->close(attempt->state);
    notices_free(&attempt->found.notices);
    free(attempt->found.channels);
    free(attempt);
}

static void attempt_open(struct attempt *attempt)
{
    shortage_take();
    attempt->state = attempt->sensor->open(&attempt->found);
    attempt->ran_short = shortage_take();
}

static void *open_on_helper(void *argument)
{
    struct attempt *attempt = argument;
    attempt_open(attempt);
    if (atomic_exchange(&attempt->stage, OPENED) == ABANDONED)
        attempt_free(attempt);
    else
        wakeup_signal(&attempt->finished); /* The waiter joins us before it frees the attempt. */
    return NULL;
}

/* False if the helper was given up, and now owns the attempt. */
static bool await_helper(struct attempt *attempt, pthread_t helper)
{
    unsigned progress = 0;
    /* Counted in polls, so that time spent stopped (Ctrl-Z) is not held against the driver. */
    int64_t stalled_ns = 0;
    while (stalled_ns < PATIENCE_NS && atomic_load(&attempt->stage) == OPENING) {
        int64_t before_ns = system_clock.now_ns();
        wakeup_wait(&attempt->finished, 0, before_ns + PROGRESS_POLL_NS);
        stalled_ns += min_ns(system_clock.now_ns() - before_ns, 5 * PROGRESS_POLL_NS);
        unsigned latest = atomic_load(&attempt->found.progress);
        if (latest != progress)
            stalled_ns = 0;
        progress = latest;
    }
    if (atomic_exchange(&attempt->stage, ABANDONED) == OPENING) {
        pthread_detach(helper);
        return false;
    }
    pthread_join(helper, NULL);
    return true;
}

/* Each back end numbers its channels from 0. Here they follow on from the earlier back ends'. */
static void renumber(const struct hardware *hardware, struct channel *channel)
{
    int first = 0;
    for (size_t i = 0; i < hardware->port_count; i++) {
        const struct channel *earlier = &hardware->ports[i].channel;
        int next = earlier->index + ALIAS_LIMIT - __builtin_clzll(earlier->aliases | 1);
        if (earlier->kind == channel->kind && next > first)
            first = next;
    }
    channel->index += first;
    channel->physical_index += hardware->wish.physical ? 0 : hardware->gpu_total;
}

static bool has_gpu(const struct hardware *hardware)
{
    for (size_t i = 0; i < hardware->port_count; i++)
        if (hardware->ports[i].channel.kind == JOULES_KIND_GPU)
            return true;
    return false;
}

/* Takes the attempt's channels and state. */
static int adopt(struct hardware *hardware, size_t slot, struct attempt *attempt)
{
    if (!attempt->state || attempt->found.channel_count == 0)
        return 0;
    size_t count = hardware->port_count + attempt->found.channel_count;
    if (!ARRAY_RESERVE(hardware->ports, hardware->port_capacity, count))
        return JOULES_ENOMEM;
    bool takes_gpus = !hardware->wish.physical || !has_gpu(hardware);
    for (size_t i = 0; i < attempt->found.channel_count; i++)
        renumber(hardware, &attempt->found.channels[i]);
    for (size_t i = 0; i < attempt->found.channel_count; i++)
        if (takes_gpus || attempt->found.channels[i].kind != JOULES_KIND_GPU)
            hardware->ports[hardware->port_count++] =
                (struct port){attempt->found.channels[i], attempt->sensor, attempt->state};
    hardware->states[slot] = attempt->state;
    attempt->state = NULL;
    return 0;
}

static int open_sensor(struct hardware *hardware, size_t slot, struct notices *notices)
{
    const struct sensor *sensor = sensors[slot];
    if (hardware->wish.sensor[0] && strcmp(hardware->wish.sensor, sensor->name) != 0)
        return 0;
    struct attempt *attempt = attempt_new(sensor);
    if (!attempt)
        return JOULES_ENOMEM;
    attempt->found.physical = hardware->wish.physical;
    attempt->found.onlooker = hardware->wish.onlooker;

    shortage_take();
    if (sensor->plausible && !sensor->plausible(attempt->sysfs_root) && !shortage_take()) {
        attempt_free(attempt);
        return 0;
    }
    pthread_t helper;
    if (!sensor->may_hang) {
        attempt_open(attempt);
    } else if (!thread_start(&helper, "joules-open", open_on_helper, attempt)) {
        attempt_free(attempt);
        return JOULES_ENOMEM;
    } else if (!await_helper(attempt, helper)) {
        notices_warn(notices, sensor->name, "hung",
                     "Look for driver errors in dmesg; the device may need a reset or a reboot.",
                     "The %s driver made no progress for %.0f s, so its devices are not measured.",
                     sensor->name, seconds(PATIENCE_NS));
        return 0;
    }
    int error = adopt(hardware, slot, attempt);
    hardware->ran_short |= attempt->ran_short;
    hardware->gpu_total += attempt->found.gpu_total;
    notices_move(notices, &attempt->found.notices);
    attempt_free(attempt);
    return error;
}

static bool only_absent(struct notices *notices)
{
    const joules_notice *notice;
    for (size_t i = 0; (notice = notices_at(notices, i)); i++)
        if (strcmp(notice->code, "absent") != 0)
            return false;
    return true;
}

/*
 * Of two ways to the same hardware, the user sees the notices of only one: the one that works, or
 * else the first, unless only the fallback can see that the hardware exists. A fallback that the
 * user asked for always adds its own.
 */
static int open_fallback(struct hardware *hardware, size_t slot, struct notices *shown)
{
    bool (*wanted)(void) = sensors[slot]->wanted;
    if (wanted && !wanted())
        return 0;
    struct notices own = {0};
    int error = open_sensor(hardware, slot, &own);
    if (hardware->states[slot] || (only_absent(shown) && !only_absent(&own))) {
        notices_free(shown);
        notices_move(shown, &own);
    } else if (wanted) {
        notices_move(shown, &own);
    }
    notices_free(&own);
    return error;
}

int hardware_open(struct hardware *hardware, struct notices *notices)
{
    return hardware_open_as(hardware, (struct hardware_wish){0}, notices);
}

int hardware_open_as(struct hardware *hardware, struct hardware_wish wish, struct notices *notices)
{
    *hardware = (struct hardware){.wish = wish};
    struct notices shown = {0};
    size_t ports_before = 0;
    int error = 0;
    for (size_t slot = 0; slot < SENSOR_COUNT && !error; slot++) {
        if (!sensors[slot]->fallback) {
            notices_move(notices, &shown);
            ports_before = hardware->port_count;
            error = open_sensor(hardware, slot, &shown);
        } else if (hardware->port_count == ports_before) {
            error = open_fallback(hardware, slot, &shown);
        }
    }
    notices_move(notices, &shown);
    if (hardware->ran_short)
        notices_warn(notices, "meter", "shortage", "Free some, or raise the limit with `ulimit`.",
                     "Memory or file descriptors ran out while the sensors were being found, so "
                     "devices may be missing.");
    if (error)
        hardware_close(hardware);
    return error;
}

void hardware_close(struct hardware *hardware)
{
    for (size_t slot = 0; slot < SENSOR_COUNT; slot++)
        if (hardware->states[slot])
            sensors[slot]->close(hardware->states[slot]);
    free(hardware->ports);
    *hardware = (struct hardware){0};
}
