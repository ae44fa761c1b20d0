#include "bench/devices.h"

#include "base/status.h"
#include "process/settings_guard.h"
#include "render/message.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BUSY_PCT = 10, MOST_DEVICES = 1024 };

struct bench_devices {
    const joules_config *config;
    joules_machine *machine;
    struct settings_guard guard;
    size_t count;
    struct bench_device {
        size_t index; /* In the machine. */
        bool gpu;
        bool busy;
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

struct bench_devices *devices_new(const struct bench *bench, const joules_config *config)
{
    struct bench_devices *devices = calloc(1, sizeof *devices);
    if (devices && (bench->limit_count == 0 || guard_start(&devices->guard))) {
        devices->config = config;
        return devices;
    }
    say("cannot start the benchmark: %s", strerror(errno));
    devices_free(devices);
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
        devices->all[devices->count++] = (struct bench_device){i, found->kind == JOULES_KIND_GPU};
    }
    return 0;
}

void devices_free(struct bench_devices *devices)
{
    if (!devices)
        return;
    guard_stop(&devices->guard);
    joules_machine_close(devices->machine);
    free(devices);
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
    for (size_t i = 0; !error && !isnan(limit_w) && i < devices->count; i++)
        if (devices->all[i].gpu)
            error = guard_set(&devices->guard, devices->machine, devices->all[i].index,
                              JOULES_CONTROL_POWER_LIMIT, (joules_range){limit_w, limit_w});
    return error;
}

int devices_restore_limits(struct bench_devices *devices)
{
    return guard_restore(&devices->guard, devices->machine) ? 0 : STATUS_FAILED;
}

void devices_restore_by_guard(const struct bench_devices *devices)
{
    guard_hand_over(&devices->guard);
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
