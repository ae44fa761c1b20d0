#include "sensor/nvml_gpus.h"

#include "base/text.h"
#include "sensor/cuda_visible.h"
#include "sensor/shortage.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void identify(const struct nv_api *api, struct nv_gpu *gpu)
{
    nv_status status = NV_CALL(api, uuid, gpu->device, gpu->uuid, sizeof gpu->uuid);
    if (status == NV_ERROR_GPU_IS_LOST || status == NV_ERROR_RESET_REQUIRED) {
        gpu->fault = status;
        gpu->uuid[0] = '\0';
        return;
    }
    if (status != NV_SUCCESS || !gpu->uuid[0])
        snprintf(gpu->uuid, sizeof gpu->uuid, "nvml-%u", gpu->nvml_index);
    if (NV_CALL(api, name, gpu->device, gpu->name, sizeof gpu->name) != NV_SUCCESS)
        snprintf(gpu->name, sizeof gpu->name, "NVIDIA GPU");
    gpu->uuid[sizeof gpu->uuid - 1] = gpu->name[sizeof gpu->name - 1] = '\0';
}

/* Lists the GPUs that CUDA would count: all but those that a device cgroup withholds. */
static void list_gpus(struct nv_driver *driver, unsigned count, struct discovery *found)
{
    for (unsigned index = 0; index < count; index++) {
        struct nv_gpu gpu = {.nvml_index = index};
        gpu.fault = NV_CALL(&driver->api, handle, index, &gpu.device);
        found->progress++;
        if (gpu.fault == NV_ERROR_NO_PERMISSION || gpu.fault == NV_ERROR_OPERATING_SYSTEM)
            continue;
        if (gpu.fault == NV_SUCCESS)
            identify(&driver->api, &gpu);
        driver->gpus[driver->gpu_count++] = gpu;
    }
}

static bool is_sliced(const struct nv_api *api, const struct nv_gpu *gpu)
{
    unsigned current, pending;
    return gpu->fault == NV_SUCCESS &&
           NV_CALL(api, mig_mode, gpu->device, &current, &pending) == NV_SUCCESS &&
           current == NV_DEVICE_MIG_ENABLE;
}

static const char *uuid_of(void *context, size_t gpu)
{
    return ((struct nv_driver *)context)->gpus[gpu].uuid;
}

static bool has_slice(void *context, size_t index, const char *prefix, size_t length)
{
    const struct nv_driver *driver = context;
    const struct nv_api *api = &driver->api;
    const struct nv_gpu *gpu = &driver->gpus[index];
    unsigned slots;
    if (!is_sliced(api, gpu) || NV_CALL(api, mig_slots, gpu->device, &slots) != NV_SUCCESS)
        return false;
    for (unsigned slot = 0; slot < slots; slot++) {
        nv_device slice;
        char uuid[NV_DEVICE_UUID_V2_BUFFER_SIZE + 1] = "";
        if (NV_CALL(api, mig_handle, gpu->device, slot, &slice) == NV_SUCCESS &&
            NV_CALL(api, uuid, slice, uuid, sizeof uuid - 1) == NV_SUCCESS &&
            strncasecmp(uuid, prefix, length) == 0)
            return true;
    }
    return false;
}

double nv_power_limit_w(const struct nv_api *api, nv_device device)
{
    unsigned limit_mw;
    bool known = NV_CALL(api, enforced_limit, device, &limit_mw) == NV_SUCCESS ||
                 NV_CALL(api, limit, device, &limit_mw) == NV_SUCCESS;
    return known && limit_mw > 0 ? limit_mw / 1e3 : NAN;
}

static void read_limits(const struct nv_api *api, const struct nv_gpu *gpu, struct channel *channel)
{
    nv_device device = gpu->device;
    unsigned lowest_mw, highest_mw;
    channel->power_limit_w = fmax(0, nv_power_limit_w(api, device));
    /* A cap can be lifted during the run, so nonsense is judged by the highest possible one. */
    if (NV_CALL(api, limit_range, device, &lowest_mw, &highest_mw) != NV_SUCCESS)
        highest_mw = 0;
    channel->max_power_w =
        nv_most_power_w(&gpu->model, fmax(channel->power_limit_w, highest_mw / 1e3));
}

static void add_channel(struct nv_driver *driver, size_t handle, int number,
                        struct discovery *found)
{
    const struct nv_api *api = &driver->api;
    struct nv_gpu *gpu = &driver->gpus[handle];
    struct channel *channel = discovery_add(found);
    if (!channel)
        return;
    unsigned architecture;
    if (NV_CALL(api, architecture, gpu->device, &architecture) != NV_SUCCESS)
        architecture = 0;
    gpu->model = nv_model_of(gpu->name, architecture);

    *channel = (struct channel){
        .kind = JOULES_KIND_GPU,
        .index = number,
        .physical_index = (int)gpu->nvml_index,
        .handle = handle,
        .shared = is_sliced(api, gpu),
        .period_ns = gpu->model.period_ns,
        .window_ns = gpu->model.window_ns,
        .filter_ns = gpu->model.filter_ns,
        .slow_period_ns = gpu->model.slow_period_ns,
        .on_module = gpu->model.on_module,
        .counter_unit_j = 1e-3,
        .counter_lossy = gpu->model.counter_lossy,
    };
    snprintf(channel->id, sizeof channel->id, "%s", gpu->uuid);
    snprintf(channel->name, sizeof channel->name, "%s", gpu->name);
    if (NV_CALL(api, driver_version, channel->driver_version, sizeof channel->driver_version))
        channel->driver_version[0] = '\0';
    channel->driver_version[sizeof channel->driver_version - 1] = '\0';
    struct nv_pci pci;
    if (NV_CALL(api, pci, gpu->device, &pci) == NV_SUCCESS)
        snprintf(channel->pci_address, sizeof channel->pci_address, "%04x:%02x:%02x.0",
                 pci.domain & 0xFFFFFFU, pci.bus & 0xFFU, pci.device & 0xFFU);
    read_limits(api, gpu, channel);
    found->progress++;
}

static void warn_lost(const struct nv_driver *driver, const struct nv_gpu *gpu, int number,
                      struct notices *notices)
{
    notices_warn(notices, "nvml", "lost",
                 gpu->fault == NV_ERROR_INSUFFICIENT_POWER
                     ? "Check the board's power cables."
                     : "Look for Xid errors in dmesg; the GPU may need a reset or a reboot.",
                 "GPU %d does not answer, so it is not measured (NVML error %u: %s).", number,
                 gpu->fault, nv_describe(&driver->api, gpu->fault));
}

/* CUDA's default order puts the fastest first, which is NVML's order only among equals. */
static void check_order(const struct nv_driver *driver, struct notices *notices)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (order && strcmp(order, "PCI_BUS_ID") == 0)
        return;
    const char *first = NULL;
    for (size_t i = 0; i < driver->gpu_count; i++) {
        const struct nv_gpu *gpu = &driver->gpus[i];
        if (gpu->fault != NV_SUCCESS)
            continue;
        if (!first) {
            first = gpu->name;
        } else if (strcmp(first, gpu->name) != 0) {
            notices_warn(notices, "nvml", "order",
                         "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or list UUIDs in CUDA_VISIBLE_DEVICES.",
                         "The GPUs are of different models (%s, %s), so CUDA may number them "
                         "differently from joules, which follows their PCI order.",
                         first, gpu->name);
            return;
        }
    }
}

static void explain_selection(const struct cuda_selection *selection, bool any_visible,
                              struct notices *notices)
{
    static const char fix[] = "List indices or UUIDs from `nvidia-smi -L` in CUDA_VISIBLE_DEVICES, "
                              "each once, or unset it.";
    const char *entry = selection->entry;
    /* "-1" is the customary way to hide GPUs, and "NoDevFiles" is Slurm's. */
    if (selection->fault && entry[0] != '-' && strcmp(entry, "NoDevFiles") != 0) {
        char raw[64];
        struct text shown = {0};
        snprintf(raw, sizeof raw, "%.*s", (int)strcspn(entry, ","), entry);
        text_add_printable(&shown, raw);
        notices_warn(notices, "nvml", "visibility", fix,
                     "The entry \"%s\" of CUDA_VISIBLE_DEVICES %s, so CUDA and joules see %s.",
                     text_string(&shown), selection->fault,
                     any_visible ? "only the GPUs before it" : "no GPU");
        text_free(&shown);
    } else if (!any_visible) {
        notices_note(notices, "nvml", "hidden", fix, "CUDA_VISIBLE_DEVICES hides every GPU.");
    }
}

static void add_visible(struct nv_driver *driver, int *numbers, struct discovery *found)
{
    struct cuda_gpus gpus = {driver->gpu_count, driver, uuid_of, has_slice};
    struct cuda_selection selection = {.by_uuid = true};
    if (!found->physical)
        selection = cuda_select(getenv("CUDA_VISIBLE_DEVICES"), &gpus, numbers);
    for (size_t i = 0; found->physical && i < driver->gpu_count; i++)
        numbers[i] = (int)driver->gpus[i].nvml_index;
    int last = -1;
    for (size_t i = 0; i < driver->gpu_count; i++)
        last = numbers[i] > last ? numbers[i] : last;
    explain_selection(&selection, last >= 0, &found->notices);
    if (last >= 0 && !selection.by_uuid)
        check_order(driver, &found->notices);

    for (int number = 0; number <= last; number++) {
        for (size_t i = 0; i < driver->gpu_count; i++) {
            if (numbers[i] == number && driver->gpus[i].fault == NV_SUCCESS)
                add_channel(driver, i, number, found);
            else if (numbers[i] == number)
                warn_lost(driver, &driver->gpus[i], number, &found->notices);
        }
    }
}

void nv_find_gpus(struct nv_driver *driver, struct discovery *found)
{
    static const char ask[] =
        "Ask for GPUs in the job or container (`--gres=gpu:N`, `--gpus all`).";
    unsigned count = 0;
    nv_status status = NV_CALL(&driver->api, count, &count);
    if (status != NV_SUCCESS) {
        notices_warn(&found->notices, "nvml", "broken",
                     "See whether nvidia-smi works, and look in dmesg.",
                     "The NVIDIA driver cannot list its GPUs (NVML error %u: %s).", status,
                     nv_describe(&driver->api, status));
        return;
    }
    if (count == 0) {
        notices_note(&found->notices, "nvml", "absent", ask, "The NVIDIA driver shows no GPU.");
        return;
    }
    found->gpu_total = (int)count;
    driver->gpus = shortage_check(calloc(count, sizeof *driver->gpus));
    int *numbers = shortage_check(calloc(count, sizeof *numbers));
    if (driver->gpus && numbers) {
        list_gpus(driver, count, found);
        if (driver->gpu_count > 0)
            add_visible(driver, numbers, found);
        else
            notices_note(&found->notices, "nvml", "denied", ask,
                         "This process may not use any of the machine's NVIDIA GPUs.");
    }
    free(numbers);
}
