/* An R580 driver, and the entry points added since R450. */
#include "telemetry.h"

const struct driver driver = {"580.82.07", "13.580.82.07", 13000, .scoped_power = true};

NVSIM_API int nvmlDeviceGetMemoryInfo_v2(void *handle, struct memory_v2 *memory)
{
    if (!memory)
        return BAD_ARGUMENT;
    if (memory->version != STRUCT_VERSION(struct memory_v2, 2))
        return WRONG_VERSION;
    struct telemetry now;
    int status = get_telemetry(handle, memory, &now);
    if (status == SUCCESS)
        *memory = now.memory;
    return status;
}

NVSIM_API int nvmlDeviceGetTemperatureV(void *handle, struct temperature *temperature)
{
    if (!temperature)
        return BAD_ARGUMENT;
    if (temperature->version != STRUCT_VERSION(struct temperature, 1))
        return WRONG_VERSION;
    return get_temperature(handle, temperature->sensor, (unsigned *)&temperature->celsius);
}

NVSIM_API int nvmlDeviceGetCurrentClocksEventReasons(void *handle, uint64_t *reasons)
{
    return get_event_reasons(handle, reasons);
}

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v2, false, 24)
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v3, false, 24)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v2, true, 24)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, true, 24)

NVSIM_API int nvmlDeviceSetPowerManagementLimit_v2(void *handle, const struct power_value *limit)
{
    if (!limit)
        return BAD_ARGUMENT;
    if (limit->version != STRUCT_VERSION(struct power_value, 2))
        return WRONG_VERSION;
    return limit->scope == SCOPE_GPU ? set_limit(handle, limit->power_mw) : NOT_SUPPORTED;
}

NVSIM_API int nvmlDeviceSetMemoryLockedClocks(void *handle, unsigned min_mhz, unsigned max_mhz)
{
    return lock_clock(handle, CLOCK_MEMORY, min_mhz, max_mhz);
}

NVSIM_API int nvmlDeviceResetMemoryLockedClocks(void *handle)
{
    return lock_clock(handle, CLOCK_MEMORY, 0, 0);
}
