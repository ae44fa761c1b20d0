/* NVML: starting up, and finding and naming devices. */
#include "call.h"
#include "clock.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BUS = 0x1a, BUS_STRIDE = 3 };

NVSIM_API int nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    struct sim *sim = sim_acquire();
    int status = sim->config.init_error;
    if (status == INIT_HANGS) {
        while (!sim->replaced)
            clock_nap();
        status = TIMEOUT;
    }
    if (status == SUCCESS) {
        int64_t now_ns = clock_now_ns();
        for (int gpu = 0; gpu < sim->config.board_count; gpu++) {
            int64_t unset_ns = NEVER_NS;
            atomic_compare_exchange_strong(&sim->states[gpu].replay_zero_ns, &unset_ns, now_ns);
        }
        sim->init_count++;
    }
    sim_release(sim);
    return status;
}

NVSIM_API int nvmlInit_v2(void)
{
    return nvmlInitWithFlags(0);
}

NVSIM_API int nvmlShutdown(void)
{
    struct sim *sim = sim_acquire();
    int count = sim->init_count;
    while (count > 0 && !atomic_compare_exchange_weak(&sim->init_count, &count, count - 1))
        continue;
    sim_release(sim);
    return count > 0 ? SUCCESS : UNINITIALISED;
}

NVSIM_API const char *nvmlErrorString(int status)
{
    static const char *const messages[] = {
        [0] = "Success",
        [1] = "Uninitialized",
        [2] = "Invalid Argument",
        [3] = "Not Supported",
        [4] = "Insufficient Permissions",
        [6] = "Not Found",
        [7] = "Insufficient Size",
        [8] = "Insufficient External Power",
        [9] = "Driver Not Loaded",
        [10] = "Timeout",
        [11] = "Interrupt Request Issue",
        [12] = "NVML Shared Library Not Found",
        [13] = "Function Not Found",
        [15] = "GPU is lost",
        [16] = "GPU requires reset",
        [17] = "GPU access blocked by the operating system",
        [18] = "Driver/library version mismatch",
        [25] = "Argument version mismatch",
    };
    bool known = (size_t)status < sizeof messages / sizeof *messages && messages[status];
    return known ? messages[status] : "Unknown Error";
}

static int copy_text(char *buffer, unsigned size, const char *text)
{
    if (!buffer)
        return BAD_ARGUMENT;
    if (strlen(text) >= size)
        return TOO_SMALL;
    memcpy(buffer, text, strlen(text) + 1);
    return SUCCESS;
}

NVSIM_API int nvmlDeviceGetCount_v2(unsigned *count)
{
    if (!count)
        return BAD_ARGUMENT;
    struct sim *sim = sim_acquire();
    int status = sim->init_count > 0 ? SUCCESS : UNINITIALISED;
    if (status == SUCCESS)
        *count = sim->config.board_count;
    sim_release(sim);
    return status;
}

NVSIM_API int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    unsigned count;
    int status = nvmlDeviceGetCount_v2(&count);
    return status == SUCCESS ? copy_text(version, size, driver.version) : status;
}

NVSIM_API int nvmlSystemGetNVMLVersion(char *version, unsigned size)
{
    return copy_text(version, size, driver.nvml_version);
}

NVSIM_API int nvmlSystemGetCudaDriverVersion_v2(int *version)
{
    if (!version)
        return BAD_ARGUMENT;
    *version = driver.cuda_version;
    return SUCCESS;
}

static int open_handle(int index, int slice, void **handle)
{
    struct call call;
    int status = call_begin(&call, handle_of(index, slice), handle);
    if (status != SUCCESS)
        return status;
    *handle = handle_of(index, slice);
    return call_end(&call, SUCCESS);
}

NVSIM_API int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle)
{
    return index < MAX_BOARDS ? open_handle((int)index, -1, handle) : BAD_ARGUMENT;
}

static int find_uuid(const struct sim *sim, const char *wanted, int *index, int *slice)
{
    if (sim->init_count == 0)
        return UNINITIALISED;
    /* The real search touches every GPU, so a lost one fails it for the healthy ones too. */
    for (int gpu = 0; gpu < sim->config.board_count; gpu++)
        if (sim->states[gpu].fault == FAULT_LOST)
            return GPU_LOST;
    for (*index = 0; *index < sim->config.board_count; ++*index) {
        for (*slice = -1; *slice < sim->config.boards[*index].mig; ++*slice) {
            char uuid[NVSIM_TEXT_SIZE];
            sim_uuid(&sim->gpus[*index], *slice, uuid);
            if (strcmp(uuid, wanted) == 0)
                return SUCCESS;
        }
    }
    return NOT_FOUND;
}

NVSIM_API int nvmlDeviceGetHandleByUUID(const char *uuid, void **handle)
{
    if (!uuid)
        return BAD_ARGUMENT;
    int index, slice;
    struct sim *sim = sim_acquire();
    int status = find_uuid(sim, uuid, &index, &slice);
    sim_release(sim);
    return status == SUCCESS ? open_handle(index, slice, handle) : status;
}

NVSIM_API int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **handle)
{
    unsigned count;
    int status = nvmlDeviceGetCount_v2(&count);
    if (status != SUCCESS)
        return status;
    if (!bus_id)
        return BAD_ARGUMENT;
    char *rest;
    unsigned long domain = strtoul(bus_id, &rest, 16);
    if (*rest != ':')
        return BAD_ARGUMENT;
    unsigned long bus = strtoul(rest + 1, &rest, 16);
    for (unsigned index = 0; index < count; index++)
        if (domain == 0 && bus == FIRST_BUS + BUS_STRIDE * index && strcmp(rest, ":00.0") == 0)
            return open_handle((int)index, -1, handle);
    return NOT_FOUND;
}

NVSIM_API int nvmlDeviceGetName(void *handle, char *name, unsigned size)
{
    struct call call;
    int status = call_begin(&call, handle, name);
    if (status != SUCCESS)
        return status;
    char text[NVSIM_TEXT_SIZE + 32];
    const struct board *board = call.gpu->board;
    if (call.slice < 0)
        snprintf(text, sizeof text, "%s", board->name);
    else
        snprintf(text, sizeof text, "%s MIG 1g.%dgb", board->name, board->memory_gib / 8);
    return call_end(&call, copy_text(name, size, text));
}

NVSIM_API int nvmlDeviceGetUUID(void *handle, char *uuid, unsigned size)
{
    struct call call;
    int status = call_begin(&call, handle, uuid);
    if (status != SUCCESS)
        return status;
    char text[NVSIM_TEXT_SIZE];
    sim_uuid(call.gpu, call.slice, text);
    return call_end(&call, copy_text(uuid, size, text));
}

NVSIM_API int nvmlDeviceGetPciInfo_v3(void *handle, struct pci_info *pci)
{
    struct call call;
    int status = call_begin(&call, handle, pci);
    if (status != SUCCESS)
        return status;
    unsigned char bus = FIRST_BUS + BUS_STRIDE * call.index;
    *pci = (struct pci_info){.bus = bus, .device_id = 0x233010de, .subsystem_id = 0x16c110de};
    snprintf(pci->legacy_id, sizeof pci->legacy_id, "0000:%02X:00.0", bus);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", bus);
    return call_end(&call, SUCCESS);
}

enum property { INDEX, ARCH, VIRTUALISATION, IS_SLICE, MIG_ON, MIG_SLOTS, GPU_ID, COMPUTE_ID };

static bool has_mig(const struct board *board)
{
    bool datacenter = !strstr(board->name, "GeForce") && board->telemetry;
    return board->mig > 0 || (datacenter && board->arch >= ARCH_AMPERE);
}

static int get_property(void *handle, enum property property, unsigned *value)
{
    struct call call;
    int status = call_begin(&call, handle, value);
    if (status != SUCCESS)
        return status;
    const struct board *board = call.gpu->board;
    bool is_slice = call.slice >= 0;
    const struct {
        bool supported;
        int value;
    } answers[] = {
        [INDEX] = {true, call.index},
        [ARCH] = {true, board->arch},
        [VIRTUALISATION] = {true, 0},
        [IS_SLICE] = {true, is_slice},
        [MIG_ON] = {has_mig(board) && !is_slice, board->mig > 0},
        [MIG_SLOTS] = {true, has_mig(board) ? MAX_SLICES : 0},
        [GPU_ID] = {is_slice, call.slice + 1},
        [COMPUTE_ID] = {is_slice, 0},
    };
    if (!answers[property].supported)
        return call_end(&call, NOT_SUPPORTED);
    *value = (unsigned)answers[property].value;
    return call_end(&call, SUCCESS);
}

NVSIM_API int nvmlDeviceGetIndex(void *handle, unsigned *index)
{
    return get_property(handle, INDEX, index);
}

NVSIM_API int nvmlDeviceGetMinorNumber(void *handle, unsigned *minor)
{
    return get_property(handle, INDEX, minor);
}

NVSIM_API int nvmlDeviceGetArchitecture(void *handle, unsigned *arch)
{
    return get_property(handle, ARCH, arch);
}

NVSIM_API int nvmlDeviceGetVirtualizationMode(void *handle, unsigned *mode)
{
    return get_property(handle, VIRTUALISATION, mode);
}

NVSIM_API int nvmlDeviceIsMigDeviceHandle(void *handle, unsigned *is_slice)
{
    return get_property(handle, IS_SLICE, is_slice);
}

NVSIM_API int nvmlDeviceGetMigMode(void *handle, unsigned *current, unsigned *pending)
{
    int status = pending ? get_property(handle, MIG_ON, current) : BAD_ARGUMENT;
    if (status == SUCCESS)
        *pending = *current;
    return status;
}

NVSIM_API int nvmlDeviceGetMaxMigDeviceCount(void *handle, unsigned *count)
{
    return get_property(handle, MIG_SLOTS, count);
}

NVSIM_API int nvmlDeviceGetGpuInstanceId(void *handle, unsigned *id)
{
    return get_property(handle, GPU_ID, id);
}

NVSIM_API int nvmlDeviceGetComputeInstanceId(void *handle, unsigned *id)
{
    return get_property(handle, COMPUTE_ID, id);
}

NVSIM_API int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned slot, void **slice_handle)
{
    struct call call;
    int status = call_begin(&call, handle, slice_handle);
    if (status != SUCCESS)
        return status;
    if (!has_mig(call.gpu->board))
        return call_end(&call, NOT_SUPPORTED);
    if (call.slice >= 0 || slot >= MAX_SLICES)
        return call_end(&call, BAD_ARGUMENT);
    /* Where there is room, leave gaps, to catch a scan that stops at the first empty slot. */
    unsigned slices = call.gpu->board->mig, stride = slices <= 4 ? 2 : 1;
    if (slot % stride != 0 || slot / stride >= slices)
        return call_end(&call, NOT_FOUND);
    *slice_handle = handle_of(call.index, (int)(slot / stride));
    return call_end(&call, SUCCESS);
}

NVSIM_API int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *handle, void **parent)
{
    struct call call;
    int status = call_begin(&call, handle, parent);
    if (status != SUCCESS)
        return status;
    if (call.slice < 0)
        return call_end(&call, BAD_ARGUMENT);
    *parent = handle_of(call.index, -1);
    return call_end(&call, SUCCESS);
}
