/*
 * HIP lists GPUs in the order of the KFD's topology nodes, which need not be PCI order. The ROCm
 * runtime then applies ROCR_VISIBLE_DEVICES, and HIP applies its own variable, or else CUDA's, to
 * what is left. GPU_DEVICE_ORDINAL is for OpenCL only.
 */
#include "sensor/hip_visible.h"

#include "base/text.h"
#include "sensor/shortage.h"
#include "sensor/sysfs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { ROCR_VARIABLE, HIP_VARIABLE, CUDA_VARIABLE };
const char *const hip_variables[] = {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                     "CUDA_VISIBLE_DEVICES", NULL};

void hip_devices_add(struct hip_devices *devices, struct hip_device device)
{
    device.place = (int)devices->count;
    if (RESERVE_OR_NOTE(devices->items, devices->capacity, devices->count + 1))
        devices->items[devices->count++] = device;
}

/* From lines of "name value". 0 if there is none. */
static uint64_t property(const char *properties, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = properties; *line; line += strspn(line, "\n")) {
        if (strncmp(line, name, length) == 0 && line[length] == ' ')
            return strtoull(line + length, NULL, 10);
        line += strcspn(line, "\n");
    }
    return 0;
}

static bool is_refusal(int error)
{
    return error == EPERM || error == EACCES;
}

void hip_devices_find(struct hip_devices *devices, const char *sysfs_root)
{
    struct path_list nodes = {0};
    sysfs_list(&nodes, "[0-9]*", "%s/class/kfd/kfd/topology/nodes", sysfs_root);
    for (size_t i = 0; i < nodes.count; i++) {
        char properties[4096];
        uint64_t kfd_id = 0;
        int error = sysfs_number(&kfd_id, "%s/gpu_id", nodes.paths[i]);
        if (!error && kfd_id == 0)
            continue; /* A CPU. */
        int other = sysfs_text(properties, sizeof properties, "%s/properties", nodes.paths[i]);
        uint64_t location =
            property(properties, "domain") << 16 | (property(properties, "location_id") & 0xffff);
        if (is_refusal(error) || is_refusal(other) ||
            (location && !sysfs_may_render(sysfs_root, property(properties, "drm_render_minor"))))
            devices->withheld++;
        else if (!error || location) /* Either file shows a GPU, which then keeps its number. */
            hip_devices_add(devices,
                            (struct hip_device){location, property(properties, "unique_id"), kfd_id,
                                                property(properties, "cpu_cores_count") > 0});
    }
    path_list_free(&nodes);
}

enum { NO_MATCH = -1, AMBIGUOUS = -2 };

static long match(const struct hip_devices *devices, const char *entry, size_t length)
{
    if (length > 0 && strspn(entry, "0123456789") == length) {
        unsigned long index = strtoul(entry, NULL, 10);
        return index < devices->count ? (long)index : NO_MATCH;
    }
    long found = NO_MATCH;
    for (size_t i = 0; length > strlen("GPU-") && i < devices->count; i++) {
        char uuid[24];
        snprintf(uuid, sizeof uuid, "GPU-%016" PRIx64, devices->items[i].unique_id);
        if (devices->items[i].unique_id != 0 && strncasecmp(uuid, entry, length) == 0)
            found = found == NO_MATCH ? (long)i : AMBIGUOUS;
    }
    return found;
}

static void explain(int variable, const char *entry, const char *fault, bool any_visible,
                    struct notices *notices)
{
    static const char fix[] =
        "List indices or UUIDs from `rocminfo` in it, each once, or unset it.";
    /* "-1" is the customary way to hide GPUs, and "NoDevFiles" is Slurm's. */
    if (!fault || entry[0] == '-' || strcmp(entry, "NoDevFiles") == 0) {
        if (!any_visible)
            notices_note(notices, "amdgpu", "hidden", fix, "%s hides every AMD GPU.",
                         hip_variables[variable]);
        return;
    }
    char raw[64];
    struct text shown = {0};
    snprintf(raw, sizeof raw, "%.*s", (int)strcspn(entry, ","), entry);
    text_add_printable(&shown, raw);
    /* CUDA's variable may well be meant for another vendor's GPUs. */
    (variable == CUDA_VARIABLE ? notices_note : notices_warn)(
        notices, "amdgpu", "visibility", fix,
        "The entry \"%s\" of %s %s, so HIP and joules see %s.", text_string(&shown),
        hip_variables[variable], fault, any_visible ? "only the AMD GPUs before it" : "no AMD GPU");
    text_free(&shown);
}

static void apply(struct hip_devices *devices, int variable, struct notices *notices)
{
    const char *entry = getenv(hip_variables[variable]), *fault = NULL;
    if (!entry || devices->count == 0)
        return;
    struct hip_device *kept = shortage_check(calloc(devices->count, sizeof *kept));
    size_t count = 0;
    for (; kept && *(entry += strspn(entry, " ")); entry += *entry == ',') {
        size_t length = strcspn(entry, ",");
        while (length > 0 && entry[length - 1] == ' ')
            length--;
        long index = match(devices, entry, length);
        bool repeated = false;
        for (size_t i = 0; index >= 0 && i < count; i++)
            repeated |= kept[i].place == devices->items[index].place;
        if (index < 0 || (repeated && variable == ROCR_VARIABLE)) {
            fault = repeated             ? "repeats a GPU"
                    : index == AMBIGUOUS ? "matches several GPUs"
                                         : "names no AMD GPU";
            break;
        }
        if (!repeated)
            kept[count++] = devices->items[index];
        entry += strcspn(entry, ",");
    }
    explain(variable, entry, fault, count > 0, notices);
    free(devices->items);
    devices->items = kept;
    devices->count = devices->capacity = count;
}

void hip_devices_filter(struct hip_devices *devices, struct notices *notices)
{
    apply(devices, ROCR_VARIABLE, notices);
    apply(devices, getenv(hip_variables[HIP_VARIABLE]) ? HIP_VARIABLE : CUDA_VARIABLE, notices);
}
