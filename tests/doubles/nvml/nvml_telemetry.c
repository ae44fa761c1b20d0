/* NVML: plausible telemetry that follows the load, and the limits and clocks that root may set. */
#include "clock.h"
#include "telemetry.h"

#include <math.h>

enum { EVENT_IDLE = 0x1, EVENT_POWER_CAP = 0x4 };

static const unsigned idle_mhz[CLOCK_KINDS] = {345, 345, 2619, 765};
static const unsigned top_mhz[CLOCK_KINDS] = {1980, 1980, 2619, 1755};

int limit_of(const struct call *call, enum limit limit, unsigned *limit_mw)
{
    unsigned default_mw = (unsigned)lround(call->gpu->board->limit_w * 1000);
    if (default_mw == 0 || call->slice >= 0)
        return NOT_SUPPORTED;
    unsigned set_mw = call->gpu->state->limit_mw;
    if (limit == LIMIT_MIN && call->gpu->board->curve_count > 0)
        *limit_mw = (unsigned)lround(call->gpu->board->curve[0].limit_w * 1000);
    else if (limit == LIMIT_MIN)
        *limit_mw = default_mw / 7 * 2;
    else
        *limit_mw = limit == LIMIT_CURRENT && set_mw > 0 ? set_mw : default_mw;
    return SUCCESS;
}

struct telemetry telemetry_of(const struct call *call)
{
    const struct gpu *gpu = call->gpu;
    int64_t time_ns = model_time_ns(gpu);
    unsigned busy_pct = model_utilisation_pct(gpu, time_ns);
    struct telemetry telemetry = {
        .is_slice = call->slice >= 0,
        .partitioned = gpu->board->mig > 0,
        .utilisation = {busy_pct, busy_pct / 2},
        .celsius = (unsigned)lround(model_temperature_c(gpu, time_ns)),
        .event_reasons = gpu->state->event_reasons | (busy_pct == 0 ? EVENT_IDLE : 0),
    };

    struct memory_v2 *memory = &telemetry.memory;
    memory->version = STRUCT_VERSION(struct memory_v2, 2);
    memory->total_bytes = (uint64_t)gpu->board->memory_gib << (telemetry.is_slice ? 27 : 30);
    memory->reserved_bytes = memory->total_bytes / 128;
    memory->used_bytes = busy_pct > 0 ? memory->total_bytes / 2 : 0;
    memory->free_bytes = memory->total_bytes - memory->reserved_bytes - memory->used_bytes;

    for (int clock = 0; clock < CLOCK_KINDS; clock++) {
        unsigned locked_mhz = gpu->state->locked_mhz[clock == CLOCK_SM ? CLOCK_GRAPHICS : clock];
        unsigned free_mhz = busy_pct > 0 ? top_mhz[clock] : idle_mhz[clock];
        telemetry.clock_mhz[clock] = locked_mhz > 0 ? locked_mhz : free_mhz;
    }

    unsigned limit_mw;
    if (limit_of(call, LIMIT_CURRENT, &limit_mw) == SUCCESS &&
        lround(model_load_w(gpu, time_ns) * 1000) >= limit_mw)
        telemetry.event_reasons |= EVENT_POWER_CAP;
    return telemetry;
}

int get_telemetry(void *handle, const void *result, struct telemetry *telemetry)
{
    struct call call;
    int status = call_begin(&call, handle, result);
    if (status != SUCCESS)
        return status;
    *telemetry = telemetry_of(&call);
    return call_end(&call, call.gpu->board->telemetry ? SUCCESS : NOT_SUPPORTED);
}

NVSIM_API int nvmlDeviceGetUtilizationRates(void *handle, struct utilisation *utilisation)
{
    struct telemetry now;
    int status = get_telemetry(handle, utilisation, &now);
    if (status != SUCCESS)
        return status;
    if (now.partitioned)
        return NOT_SUPPORTED;
    *utilisation = now.utilisation;
    return SUCCESS;
}

NVSIM_API int nvmlDeviceGetMemoryInfo(void *handle, struct memory_v1 *memory)
{
    struct telemetry now;
    int status = get_telemetry(handle, memory, &now);
    if (status == SUCCESS)
        *memory = (struct memory_v1){now.memory.total_bytes, now.memory.free_bytes,
                                     now.memory.used_bytes + now.memory.reserved_bytes};
    return status;
}

int get_temperature(void *handle, int sensor, unsigned *celsius)
{
    struct telemetry now;
    int status = sensor == 0 ? get_telemetry(handle, celsius, &now) : BAD_ARGUMENT;
    if (status == SUCCESS)
        *celsius = now.celsius;
    return status;
}

NVSIM_API int nvmlDeviceGetTemperature(void *handle, int sensor, unsigned *celsius)
{
    return get_temperature(handle, sensor, celsius);
}

NVSIM_API int nvmlDeviceGetClockInfo(void *handle, unsigned clock, unsigned *clock_mhz)
{
    struct telemetry now;
    int status = clock < CLOCK_KINDS ? get_telemetry(handle, clock_mhz, &now) : BAD_ARGUMENT;
    if (status == SUCCESS)
        *clock_mhz = now.clock_mhz[clock];
    return status;
}

NVSIM_API int nvmlDeviceGetMaxClockInfo(void *handle, unsigned clock, unsigned *clock_mhz)
{
    struct telemetry now;
    int status = clock < CLOCK_KINDS ? get_telemetry(handle, clock_mhz, &now) : BAD_ARGUMENT;
    if (status == SUCCESS)
        *clock_mhz = top_mhz[clock];
    return status;
}

int get_event_reasons(void *handle, uint64_t *reasons)
{
    struct telemetry now;
    int status = get_telemetry(handle, reasons, &now);
    if (status == SUCCESS)
        *reasons = now.event_reasons;
    return status;
}

NVSIM_API int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, uint64_t *reasons)
{
    return get_event_reasons(handle, reasons);
}

NVSIM_API int nvmlDeviceGetProcessUtilization(void *handle, void *samples, unsigned *count,
                                              uint64_t last_seen_us)
{
    (void)samples;
    (void)last_seen_us;
    struct telemetry now;
    int status = get_telemetry(handle, count, &now);
    if (status != SUCCESS)
        return status;
    *count = 0;
    return now.partitioned ? NOT_SUPPORTED : NOT_FOUND;
}

static int get_limit(void *handle, enum limit limit, unsigned *limit_mw)
{
    struct call call;
    int status = call_begin(&call, handle, limit_mw);
    return status == SUCCESS ? call_end(&call, limit_of(&call, limit, limit_mw)) : status;
}

NVSIM_API int nvmlDeviceGetPowerManagementLimit(void *handle, unsigned *limit_mw)
{
    return get_limit(handle, LIMIT_CURRENT, limit_mw);
}

NVSIM_API int nvmlDeviceGetEnforcedPowerLimit(void *handle, unsigned *limit_mw)
{
    return get_limit(handle, LIMIT_CURRENT, limit_mw);
}

NVSIM_API int nvmlDeviceGetPowerManagementDefaultLimit(void *handle, unsigned *limit_mw)
{
    return get_limit(handle, LIMIT_DEFAULT, limit_mw);
}

NVSIM_API int nvmlDeviceGetPowerManagementLimitConstraints(void *handle, unsigned *min_mw,
                                                           unsigned *max_mw)
{
    int status = get_limit(handle, LIMIT_MIN, min_mw);
    return status == SUCCESS ? get_limit(handle, LIMIT_MAX, max_mw) : status;
}

int set_limit(void *handle, unsigned limit_mw)
{
    struct call call;
    int status = call_begin_as(&call, handle, 1U << CALL_OTHER);
    if (status != SUCCESS)
        return status;
    unsigned min_mw, max_mw;
    if (limit_of(&call, LIMIT_MIN, &min_mw) != SUCCESS ||
        limit_of(&call, LIMIT_MAX, &max_mw) != SUCCESS)
        return call_end(&call, NOT_SUPPORTED);
    if (limit_mw < min_mw || limit_mw > max_mw)
        return call_end(&call, BAD_ARGUMENT);
    if (!call.gpu->board->root)
        return call_end(&call, NO_PERMISSION);
    call.gpu->state->limit_mw = limit_mw;
    model_change(call.gpu, clock_now_ns(), NAN, limit_mw / 1e3);
    return call_end(&call, SUCCESS);
}

NVSIM_API int nvmlDeviceSetPowerManagementLimit(void *handle, unsigned limit_mw)
{
    return set_limit(handle, limit_mw);
}

/* A maximum of 0 unlocks. */
int lock_clock(void *handle, int clock, unsigned min_mhz, unsigned max_mhz)
{
    struct call call;
    int status = call_begin_as(&call, handle, 1U << CALL_OTHER);
    if (status != SUCCESS)
        return status;
    const struct board *board = call.gpu->board;
    if (!board->telemetry || board->arch < (clock == CLOCK_MEMORY ? ARCH_AMPERE : ARCH_VOLTA))
        return call_end(&call, NOT_SUPPORTED);
    if (min_mhz > max_mhz)
        return call_end(&call, BAD_ARGUMENT);
    if (!board->root)
        return call_end(&call, NO_PERMISSION);
    call.gpu->state->locked_mhz[clock] = max_mhz < top_mhz[clock] ? max_mhz : top_mhz[clock];
    return call_end(&call, SUCCESS);
}

NVSIM_API int nvmlDeviceSetGpuLockedClocks(void *handle, unsigned min_mhz, unsigned max_mhz)
{
    return lock_clock(handle, CLOCK_GRAPHICS, min_mhz, max_mhz);
}

NVSIM_API int nvmlDeviceResetGpuLockedClocks(void *handle)
{
    return lock_clock(handle, CLOCK_GRAPHICS, 0, 0);
}
