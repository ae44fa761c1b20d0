/* NVML: the clocks that a board supports, and persistence mode. */
#include "telemetry.h"

enum { TOP_MHZ = 1980, LOWEST_MHZ = 345, STEP_MHZ = 15, SLOW_MEMORY_TOP_MHZ = 1755 };

static const unsigned memory_mhz[] = {2619, 1593};

/* Lists `needed` clocks from the highest down. */
static int list_clocks(void *handle, unsigned *count, unsigned *clocks_mhz, unsigned needed,
                       unsigned top_mhz, unsigned step_mhz)
{
    struct telemetry now;
    int status = get_telemetry(handle, count, &now);
    if (status != SUCCESS)
        return status;
    unsigned room = *count;
    *count = needed;
    if (room < needed)
        return TOO_SMALL;
    if (!clocks_mhz)
        return BAD_ARGUMENT;
    for (unsigned i = 0; i < needed; i++)
        clocks_mhz[i] = top_mhz - i * step_mhz;
    return SUCCESS;
}

NVSIM_API int nvmlDeviceGetSupportedMemoryClocks(void *handle, unsigned *count,
                                                 unsigned *clocks_mhz)
{
    return list_clocks(handle, count, clocks_mhz, 2, memory_mhz[0], memory_mhz[0] - memory_mhz[1]);
}

NVSIM_API int nvmlDeviceGetSupportedGraphicsClocks(void *handle, unsigned memory_clock_mhz,
                                                   unsigned *count, unsigned *clocks_mhz)
{
    if (memory_clock_mhz != memory_mhz[0] && memory_clock_mhz != memory_mhz[1])
        return NOT_FOUND;
    unsigned top_mhz = memory_clock_mhz == memory_mhz[0] ? TOP_MHZ : SLOW_MEMORY_TOP_MHZ;
    return list_clocks(handle, count, clocks_mhz, (top_mhz - LOWEST_MHZ) / STEP_MHZ + 1, top_mhz,
                       STEP_MHZ);
}

NVSIM_API int nvmlDeviceGetPersistenceMode(void *handle, unsigned *mode)
{
    struct call call;
    int status = call_begin(&call, handle, mode);
    if (status != SUCCESS)
        return status;
    if (!call.gpu->board->telemetry)
        return call_end(&call, NOT_SUPPORTED);
    *mode = call.gpu->state->persistent;
    return call_end(&call, SUCCESS);
}

NVSIM_API int nvmlDeviceSetPersistenceMode(void *handle, unsigned mode)
{
    struct call call;
    int status = call_begin_as(&call, handle, 1U << CALL_OTHER);
    if (status != SUCCESS)
        return status;
    if (!call.gpu->board->telemetry)
        return call_end(&call, NOT_SUPPORTED);
    if (mode > 1)
        return call_end(&call, BAD_ARGUMENT);
    if (!call.gpu->board->root)
        return call_end(&call, NO_PERMISSION);
    call.gpu->state->persistent = mode;
    return call_end(&call, SUCCESS);
}
