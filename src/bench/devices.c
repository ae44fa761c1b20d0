#include "bench/devices.h"

#include "base/duration.h"
#include "base/os.h"
#include "base/status.h"
#include "render/message.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for a relay to be restarted. */
#define RESTORE_PATIENCE_NS (5 * NS_PER_S)
#define RESTORE_PAUSE_NS (50 * NS_PER_MS)

enum { BUSY_PCT = 10 };

static const char busy_fix[] =
    "Its energy is counted too; wait for it, or choose another with --gpus";

static const joules_device *describe(const struct devices *devices,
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

int devices_open(struct devices *devices, joules_meter *meter, const joules_config *config)
{
    *devices = (struct devices){0};
    if (joules_meter_device_count(meter) == 0)
        return 0; /* Nor is a driver that has just hung asked again. */
    if (joules_machine_open(config, &devices->machine) != 0) {
        say("%s", joules_last_error());
        return STATUS_FAILED;
    }
    size_t count = joules_machine_device_count(devices->machine), place;
    if (!(devices->all = calloc(count + 1, sizeof *devices->all))) {
        say("out of memory");
        return STATUS_FAILED;
    }
    for (size_t i = 0; i < count; i++) {
        const joules_device *device = joules_machine_device(devices->machine, i);
        if (find_in_total(meter, device, &place))
            devices->all[devices->count++] =
                (struct bench_device){i, device->kind == JOULES_KIND_GPU};
    }
    return 0;
}

void devices_close(struct devices *devices)
{
    joules_machine_close(devices->machine);
    free(devices->all);
}

void devices_read_temperatures(const struct devices *devices, double *temperatures_c)
{
    for (size_t i = 0; i < devices->count; i++)
        if (joules_machine_temperature(devices->machine, devices->all[i].index,
                                       &temperatures_c[i]) != 0)
            temperatures_c[i] = NAN;
}

/* ---- Power limits ---- */

int devices_set_limit(struct devices *devices, double limit_w)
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
static bool try_restoring(struct devices *devices, struct text *failures)
{
    bool hopeful = false;
    text_clear(failures);
    for (size_t i = 0; i < devices->count; i++) {
        struct bench_device *device = &devices->all[i];
        if (!device->changed)
            continue;
        int error = joules_control_restore(devices->machine, device->index,
                                           JOULES_CONTROL_POWER_LIMIT, device->original);
        device->changed = error != 0;
        hopeful |= error && error != JOULES_ELOST;
        if (error) {
            message_add(failures, "%s", joules_last_error());
            message_add(failures, "set the limit of %s back to %g W yourself",
                        describe(devices, device)->id, device->original.low);
        }
    }
    return hopeful;
}

int devices_restore_limits(struct devices *devices)
{
    /* All of them before any message, which could block. */
    struct text failures = {0};
    bool hopeful = try_restoring(devices, &failures);
    int64_t deadline_ns = joules_now_ns() + RESTORE_PATIENCE_NS;
    while (hopeful && joules_now_ns() < deadline_ns) {
        sleep_until_ns(joules_now_ns() + RESTORE_PAUSE_NS);
        hopeful = try_restoring(devices, &failures);
    }
    int status = failures.length > 0 || failures.failed ? STATUS_FAILED : 0;
    message_print(&failures);
    text_free(&failures);
    return status;
}

static int check_range(const struct devices *devices, const struct bench_device *device,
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

int devices_check_limits(struct devices *devices, const struct bench *bench)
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

    /* Only a change shows whether changes are allowed, and of two limits one is a change. */
    for (size_t i = 0; !status && i < bench->limit_count && i < 2; i++)
        if (devices_set_limit(devices, bench->limits_w[i]) != 0) {
            say("--power-limits: %s", joules_last_error());
            status = STATUS_FAILED;
        }
    return status;
}

/* ---- Other users ---- */

void devices_warn_if_busy(struct devices *devices, struct bench *bench)
{
    for (struct bench_device *device = devices->all;
         device && device < devices->all + devices->count; device++) {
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

void devices_warn_of_interference(const struct devices *devices, struct bench *bench)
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
