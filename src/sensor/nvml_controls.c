#include "sensor/nvml_controls.h"

#include "sensor/nvml_gpus.h"

#include <math.h>

static int outcome(const struct nv_api *api, nv_status status, struct text *why)
{
    if (status == NV_SUCCESS)
        return 0;
    text_printf(why, "NVML error %u: %s", status, nv_describe(api, status));
    switch (status) {
    case NV_ERROR_INVALID_ARGUMENT:
        return JOULES_ERANGE;
    case NV_ERROR_NO_PERMISSION:
    case NV_ERROR_OPERATING_SYSTEM:
        return JOULES_EPERM;
    case NV_ERROR_NOT_SUPPORTED:
    case NV_ERROR_FUNCTION_NOT_FOUND:
    case NV_ERROR_DEPRECATED:
        return JOULES_ENOTSUP;
    default:
        return nv_is_lost(status) ? JOULES_ELOST : JOULES_EDRIVER;
    }
}

static int read_control(void *state, size_t handle, joules_control control,
                        enum control_aspect aspect, joules_range *value, struct text *why)
{
    const struct nv_driver *driver = state;
    const struct nv_api *api = &driver->api;
    nv_device device = driver->gpus[handle].device;
    unsigned low = 0, high = 0;
    nv_status status;
    if (control == JOULES_CONTROL_PERSISTENCE) {
        status = NV_CALL(api, persistence, device, &low);
        *value = aspect == CONTROL_VALUE ? (joules_range){low, low}
                                         : (joules_range){0, aspect == CONTROL_RANGE};
        return outcome(api, status, why);
    }
    /* Not the enforced limit: that includes outside caps, which restoring it would make ours. */
    if (aspect == CONTROL_VALUE)
        status = NV_CALL(api, limit, device, &low);
    else if (aspect == CONTROL_DEFAULT)
        status = NV_CALL(api, default_limit, device, &low);
    else
        status = NV_CALL(api, limit_range, device, &low, &high);
    *value = (joules_range){low / 1e3, (aspect == CONTROL_RANGE ? high : low) / 1e3};
    return outcome(api, status, why);
}

static unsigned whole(double value)
{
    return (unsigned)fmin(round(value), UINT32_MAX);
}

static nv_status send(const struct nv_api *api, nv_device device, joules_control control,
                      const joules_range *value)
{
    bool graphics = control == JOULES_CONTROL_GRAPHICS_CLOCKS;
    if (!value)
        return graphics ? NV_CALL(api, unlock_graphics, device)
                        : NV_CALL(api, unlock_memory, device);
    if (control == JOULES_CONTROL_POWER_LIMIT)
        return NV_CALL(api, set_limit, device, whole(value->low * 1e3));
    if (control == JOULES_CONTROL_PERSISTENCE)
        return NV_CALL(api, set_persistence, device, whole(value->low));
    return graphics ? NV_CALL(api, lock_graphics, device, whole(value->low), whole(value->high))
                    : NV_CALL(api, lock_memory, device, whole(value->low), whole(value->high));
}

static int write_control(void *state, size_t handle, joules_control control,
                         const joules_range *value, struct text *why)
{
    const struct nv_driver *driver = state;
    const struct nv_api *api = &driver->api;
    return outcome(api, send(api, driver->gpus[handle].device, control, value), why);
}

static int list_clocks(void *state, size_t handle, joules_control control, double memory_clock_mhz,
                       double *clocks_mhz, size_t *count, struct text *why)
{
    const struct nv_driver *driver = state;
    const struct nv_api *api = &driver->api;
    nv_device device = driver->gpus[handle].device;
    unsigned found_mhz[CLOCK_CAPACITY], found = CLOCK_CAPACITY;
    nv_status status =
        control == JOULES_CONTROL_MEMORY_CLOCKS
            ? NV_CALL(api, memory_clocks, device, &found, found_mhz)
            : NV_CALL(api, graphics_clocks, device, whole(memory_clock_mhz), &found, found_mhz);
    for (*count = 0; status == NV_SUCCESS && *count < found && *count < CLOCK_CAPACITY; ++*count)
        clocks_mhz[*count] = found_mhz[*count];
    int error = outcome(api, status, why);
    /* That is its answer to a memory clock that it does not have. */
    return status == NV_ERROR_NOT_FOUND ? JOULES_ERANGE : error;
}

const struct controls nv_controls = {read_control, write_control, list_clocks};
