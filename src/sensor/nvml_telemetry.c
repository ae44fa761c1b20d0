#include "sensor/nvml_telemetry.h"

#include "sensor/nvml_gpus.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

static const struct {
    unsigned long long theirs;
    unsigned ours;
} reasons[] = {
    {NV_REASON_GpuIdle, JOULES_THROTTLE_IDLE},
    {NV_REASON_ApplicationsClocksSetting, JOULES_THROTTLE_APPLICATION_CLOCKS},
    {NV_REASON_SwPowerCap, JOULES_THROTTLE_POWER_CAP},
    {NV_REASON_HwSlowdown, JOULES_THROTTLE_HARDWARE_SLOWDOWN},
    {NV_REASON_SyncBoost, JOULES_THROTTLE_SYNC_BOOST},
    {NV_REASON_SwThermalSlowdown, JOULES_THROTTLE_SOFTWARE_THERMAL},
    {NV_REASON_HwThermalSlowdown, JOULES_THROTTLE_HARDWARE_THERMAL},
    {NV_REASON_HwPowerBrakeSlowdown, JOULES_THROTTLE_POWER_BRAKE},
    {NV_REASON_DisplayClockSetting, JOULES_THROTTLE_DISPLAY_CLOCK},
};

static bool answered(nv_status status, joules_telemetry *out)
{
    out->lost |= nv_is_lost(status);
    return status == NV_SUCCESS;
}

static void read_load(const struct nv_api *api, nv_device device, joules_telemetry *out)
{
    struct nv_utilization busy;
    if (answered(NV_CALL(api, utilization, device, &busy), out)) {
        out->utilization_pct = busy.gpu_pct;
        out->memory_utilization_pct = busy.memory_pct;
    }
    /* The first version of the call, in which free and used add up to the total. */
    struct nv_memory memory;
    if (answered(NV_CALL(api, memory, device, &memory), out)) {
        out->memory_total_bytes = (double)memory.total_bytes;
        out->memory_free_bytes = (double)memory.free_bytes;
        out->memory_used_bytes = (double)memory.used_bytes;
    }
    nv_temperature heat = {NV_TEMPERATURE_VERSION, NV_TEMPERATURE_GPU};
    unsigned old_c = 0;
    if (answered(NV_CALL(api, temperature, device, &heat), out))
        out->temperature_c = heat.celsius;
    else if (answered(NV_CALL(api, old_temperature, device, NV_TEMPERATURE_GPU, &old_c), out))
        out->temperature_c = old_c;
}

static void read_throttle(const struct nv_api *api, nv_device device, joules_telemetry *out)
{
    unsigned long long bits = 0;
    out->has_throttle_reasons = answered(NV_CALL(api, reasons, device, &bits), out) ||
                                answered(NV_CALL(api, old_reasons, device, &bits), out);
    for (size_t i = 0; out->has_throttle_reasons && i < sizeof reasons / sizeof *reasons; i++)
        if (bits & reasons[i].theirs)
            out->throttle_reasons |= reasons[i].ours;
}

static double clock_mhz(const struct nv_api *api, nv_device device, unsigned clock,
                        joules_telemetry *out)
{
    unsigned mhz = 0;
    return answered(NV_CALL(api, clock, device, clock, &mhz), out) ? (double)mhz : NAN;
}

void nv_read_telemetry(void *state, size_t handle, unsigned groups, joules_telemetry *telemetry)
{
    const struct nv_driver *driver = state;
    const struct nv_api *api = &driver->api;
    nv_device device = driver->gpus[handle].device;
    if (groups & TELEMETRY_LOAD)
        read_load(api, device, telemetry);
    if (groups & TELEMETRY_THROTTLE)
        read_throttle(api, device, telemetry);
    if (groups & TELEMETRY_LIMIT)
        telemetry->power_limit_w = nv_power_limit_w(api, device);
    if (groups & TELEMETRY_CLOCKS) {
        telemetry->graphics_clock_mhz = clock_mhz(api, device, NV_CLOCK_GRAPHICS, telemetry);
        telemetry->memory_clock_mhz = clock_mhz(api, device, NV_CLOCK_MEM, telemetry);
    }
}

/* The _v3 calls add nothing that we use, and in early R535 they overrun their records. */
static nv_status list_processes(const struct nv_api *api, nv_device device, bool graphics,
                                unsigned *count, struct nv_process *records)
{
    nv_status status = graphics ? NV_CALL(api, graphics_processes, device, count, records)
                                : NV_CALL(api, compute_processes, device, count, records);
    if (status != NV_ERROR_FUNCTION_NOT_FOUND)
        return status;
    struct nv_old_process *old = calloc(*count, sizeof *old);
    unsigned room = *count;
    if (old)
        status = graphics ? NV_CALL(api, old_graphics_processes, device, count, old)
                          : NV_CALL(api, old_compute_processes, device, count, old);
    for (unsigned i = 0; old && status == NV_SUCCESS && i < *count && i < room; i++)
        records[i] = (struct nv_process){old[i].pid, old[i].memory_bytes};
    free(old);
    return status;
}

bool nv_read_processes(void *state, size_t handle, bool graphics, struct process_list *list)
{
    enum { SPARE = 16, TRIES = 3, MOST = 65536 };
    const struct nv_driver *driver = state;
    struct nv_process *records = NULL;
    nv_status status = NV_ERROR_INSUFFICIENT_SIZE;
    unsigned count = 0, room = 0;
    /* The list can grow between learning its length and asking again. */
    for (int i = 0; i < TRIES && status == NV_ERROR_INSUFFICIENT_SIZE && count < MOST; i++) {
        count = room = count + SPARE;
        free(records);
        records = calloc(room, sizeof *records);
        if (!records)
            return false;
        status =
            list_processes(&driver->api, driver->gpus[handle].device, graphics, &count, records);
    }

    bool known = status == NV_SUCCESS && count <= room;
    for (unsigned i = 0; known && i < count; i++) {
        joules_process process = {(int)records[i].pid, graphics, NAN};
        if (records[i].memory_bytes != ULLONG_MAX)
            process.memory_bytes = (double)records[i].memory_bytes;
        if (NV_CALL(&driver->api, process_name, records[i].pid, process.name,
                    sizeof process.name - 1) != NV_SUCCESS)
            process.name[0] = '\0';
        known = process_list_add(list, &process);
    }
    free(records);
    return known;
}
