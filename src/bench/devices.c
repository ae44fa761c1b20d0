#include "bench/devices.h"

#include "base/duration.h"
#include "base/os.h"
#include "base/status.h"
#include "process/helper_process.h"
#include "render/message.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Long enough for a relay to be restarted. */
#define RESTORE_PATIENCE_NS (5 * NS_PER_S)
#define RESTORE_PAUSE_NS (50 * NS_PER_MS)

enum { BUSY_PCT = 10, MOST_DEVICES = 1024, GUARD_WAIT_MS = 10000 };

/* It lies in memory that the guard shares. */
struct bench_devices {
    const joules_config *config;
    joules_machine *machine;
    struct helper_process guard;
    size_t count;
    struct bench_device {
        size_t index; /* In the machine. */
        bool gpu;
        bool busy;
        bool changed;
        joules_range original;
        char id[128];
    } all[MOST_DEVICES];
};

static const char busy_fix[] =
    "Its energy is counted too; wait for it, or choose another with --gpus";

static const joules_device *describe(const struct bench_devices *devices,
                                     const struct bench_device *device)
{
    return joules_machine_device(devices->machine, device->index);
}

/* The device's place in the meter, if the total covers it. */
static bool find_in_total(joules_meter *meter, const joules_device *wanted, size_t *place)
{
    const joules_device *device;
    for (*place = 0; (device = joules_meter_device(meter, *place)); ++*place)
        if (strcmp(device->id, wanted->id) == 0 && strcmp(device->sensor, wanted->sensor) == 0)
            return device->in_total;
    return false;
}

/* The count of devices, if it is not there. */
static size_t find_gpu(joules_machine *machine, const char *id)
{
    size_t index = 0;
    for (const joules_device *device; (device = joules_machine_device(machine, index)); index++)
        if (device->kind == JOULES_KIND_GPU && strcmp(device->id, id) == 0)
            break;
    return index;
}

static void guard_limits(int socket, void *context)
{
    struct bench_devices *devices = context;
    recv(socket, &(char){0}, 1, 0); /* Nothing is ever sent. */
    bool any_changed = false;
    for (size_t i = 0; i < devices->count; i++)
        any_changed |= devices->all[i].changed;
    if (!any_changed)
        return;
    if (joules_machine_open(devices->config, &devices->machine) != 0) {
        say("cannot restore the power limits: %s", joules_last_error());
        return;
    }
    /* A device that has gone since would shift the numbers of the others. */
    for (size_t i = 0; i < devices->count; i++)
        devices->all[i].index = find_gpu(devices->machine, devices->all[i].id);
    devices_restore_limits(devices);
}

struct bench_devices *devices_new(const struct bench *bench, const joules_config *config)
{
    struct bench_devices *devices =
        mmap(NULL, sizeof *devices, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (devices != MAP_FAILED) {
        devices->config = config;
        if (bench->limit_count == 0 ||
            helper_process_start(&devices->guard, "(limit-guard)", guard_limits, devices))
            return devices;
    }
    say("cannot start the benchmark: %s", strerror(errno));
    return NULL;
}

int devices_open(struct bench_devices *devices, joules_meter *meter)
{
    /* The driver may just have hung, and is then not asked again. */
    if (joules_meter_device_count(meter) == 0)
        return 0;
    if (joules_machine_open(devices->config, &devices->machine) != 0) {
        say("%s", joules_last_error());
        return STATUS_FAILED;
    }
    const joules_device *found;
    for (size_t i = 0, place; (found = joules_machine_device(devices->machine, i)); i++) {
        if (!find_in_total(meter, found, &place))
            continue;
        if (devices->count == MOST_DEVICES) {
            say("a benchmark can cover at most %d devices; choose fewer with --gpus", MOST_DEVICES);
            return STATUS_FAILED;
        }
        struct bench_device *device = &devices->all[devices->count++];
        *device = (struct bench_device){i, found->kind == JOULES_KIND_GPU};
        snprintf(device->id, sizeof device->id, "%s", found->id);
    }
    return 0;
}

void devices_free(struct bench_devices *devices)
{
    if (!devices)
        return;
    helper_process_stop(&devices->guard);
    joules_machine_close(devices->machine);
    munmap(devices, sizeof *devices);
}

size_t devices_count(const struct bench_devices *devices)
{
    return devices->count;
}

void devices_read_temperatures(const struct bench_devices *devices, double *temperatures_c)
{
    for (size_t i = 0; i < devices->count; i++)
        if (joules_machine_temperature(devices->machine, devices->all[i].index,
                                       &temperatures_c[i]) != 0)
            temperatures_c[i] = NAN;
}

/* ---- Power limits ---- */

int devices_set_limit(struct bench_devices *devices, double limit_w)
{
    int error = 0;
    for (size_t i = 0; !error && !isnan(limit_w) && i < devices->count; i++) {
        struct bench_device *device = &devices->all[i];
        /* Noted first: a change whose answer is lost fails, and may still have been made. */
        if (device->gpu && !device->changed) {
            error = joules_control_get(devices->machine, device->index, JOULES_CONTROL_POWER_LIMIT,
                                       &device->original);
            device->changed = !error;
        }
        if (device->changed)
            error = joules_control_set(devices->machine, device->index, JOULES_CONTROL_POWER_LIMIT,
                                       (joules_range){limit_w, limit_w});
    }
    return error;
}

/* Tries each GPU once. Returns whether any is left that is worth another try. */
static bool try_restoring(struct bench_devices *devices, struct text *failures)
{
    bool worth_retrying = false;
    text_clear(failures);
    for (size_t i = 0; i < devices->count; i++) {
        struct bench_device *device = &devices->all[i];
        if (!device->changed)
            continue;
        int error = joules_control_restore(devices->machine, device->index,
                                           JOULES_CONTROL_POWER_LIMIT, device->original);
        device->changed = error != 0;
        worth_retrying |= error && error != JOULES_ELOST;
        if (error) {
            message_add(failures, "%s", joules_last_error());
            message_add(failures, "set the limit of %s back to %g W yourself", device->id,
                        device->original.low);
        }
    }
    return worth_retrying;
}

int devices_restore_limits(struct bench_devices *devices)
{
    /* Every limit is restored before any message is printed, since that could block. */
    struct text failures = {0};
    bool worth_retrying = try_restoring(devices, &failures);
    int64_t deadline_ns = joules_now_ns() + RESTORE_PATIENCE_NS;
    while (worth_retrying && joules_now_ns() < deadline_ns) {
        sleep_until_ns(joules_now_ns() + RESTORE_PAUSE_NS);
        worth_retrying = try_restoring(devices, &failures);
    }
    int status = failures.length > 0 || failures.failed ? STATUS_FAILED : 0;
    message_print(&failures);
    text_free(&failures);
    return status;
}

void devices_restore_by_guard(const struct bench_devices *devices)
{
    if (devices->guard.pid != 0 && shutdown(devices->guard.socket, SHUT_WR) == 0)
        poll(&(struct pollfd){devices->guard.socket, POLLIN}, 1, GUARD_WAIT_MS);
}

static int check_range(const struct bench_devices *devices, const struct bench_device *device,
                       const struct bench *bench)
{
    joules_range range;
    if (joules_control_range(devices->machine, device->index, JOULES_CONTROL_POWER_LIMIT, &range)) {
        say("--power-limits: %s", joules_last_error());
        return STATUS_FAILED;
    }
    for (size_t i = 0; i < bench->limit_count; i++)
        if (bench->limits_w[i] < range.low || bench->limits_w[i] > range.high) {
            say("--power-limits: %g W is out of range: GPU %d takes %g to %g W", bench->limits_w[i],
                describe(devices, device)->index, range.low, range.high);
            return STATUS_USAGE;
        }
    return 0;
}

int devices_check_limits(struct bench_devices *devices, const struct bench *bench)
{
    int status = 0;
    bool has_gpu = false;
    for (size_t i = 0; !status && bench->limit_count > 0 && i < devices->count; i++)
        if (devices->all[i].gpu) {
            has_gpu = true;
            status = check_range(devices, &devices->all[i], bench);
        }
    if (bench->limit_count > 0 && !has_gpu) {
        say("--power-limits: no GPU is being measured; check --gpus and --scope, or see 'joules "
            "doctor'");
        return STATUS_FAILED;
    }

    /* Only a real change shows whether changes are allowed. Of two limits, at least one is that. */
    for (size_t i = 0; !status && i < bench->limit_count && i < 2; i++)
        if (devices_set_limit(devices, bench->limits_w[i]) != 0) {
            say("--power-limits: %s", joules_last_error());
            status = STATUS_FAILED;
        }
    return status;
}

/* ---- Other users ---- */

void devices_warn_if_busy(struct bench_devices *devices, struct bench *bench)
{
    for (struct bench_device *device = devices->all; device < devices->all + devices->count;
         device++) {
        joules_telemetry *now;
        if (!device->gpu || joules_machine_telemetry(devices->machine, device->index, &now) != 0)
            continue;
        int index = describe(devices, device)->index;
        size_t other = 0;
        while (other < now->process_count && now->processes[other].graphics)
            other++;
        device->busy = other < now->process_count || now->utilization_pct >= BUSY_PCT;
        if (other < now->process_count)
            notices_warn(&bench->warnings, "bench", "busy", busy_fix,
                         "GPU %d is busy with another job (process %d)", index,
                         now->processes[other].pid);
        else if (device->busy)
            notices_warn(
                &bench->warnings, "bench", "busy", busy_fix,
                "GPU %d is busy with another job, or just was (%.0f%% utilisation before any run)",
                index, now->utilization_pct);
        free(now);
    }
}

void devices_warn_of_interference(const struct bench_devices *devices, struct bench *bench)
{
    for (size_t i = 0; i < devices->count; i++) {
        const joules_device *device = describe(devices, &devices->all[i]);
        joules_interference seen;
        size_t place;
        if (!find_in_total(bench->meter, device, &place) ||
            joules_meter_interference(bench->meter, place, &seen) != 0)
            continue;
        if (seen.other_pid && !devices->all[i].busy)
            notices_warn(&bench->warnings, "bench", "busy", busy_fix,
                         "GPU %d was busy with another job (process %d)", device->index,
                         seen.other_pid);
        /* The power cap is part of the setting that is being measured. */
        if (seen.throttle_reasons & ~(unsigned)JOULES_THROTTLE_POWER_CAP)
            notices_warn(&bench->warnings, "bench", "throttled",
                         "Check its cooling and power supply",
                         "GPU %d was slowed by heat or a power brake", device->index);
    }
}
