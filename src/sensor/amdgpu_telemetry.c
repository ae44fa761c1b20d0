/* An AMD GPU's state. For a module's dies: memory summed, load averaged, the hotter temperature. */
#include "sensor/amdgpu_cards.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TEMPERATURES = 8 };

#define POWER_THROTTLERS UINT64_C(0x0000000000ff00ff)
#define HOTSPOT_THROTTLER (UINT64_C(1) << 36)
#define THERMAL_THROTTLERS UINT64_C(0x00000fff00000000)
#define ALARM_THROTTLERS UINT64_C(0x0000f00000000000)
/* Below any chip's limit. Some firmware sets the hotspot's bit whatever the temperature. */
#define HOT_C 85

static double or_metric(double value, const struct amd_card *card, enum metric metric)
{
    struct gpu_metrics metrics;
    if (!isnan(value) || amd_read_table(card, &metrics) != READ_OK)
        return value;
    return metrics.values[metric] == METRIC_ABSENT ? NAN : (double)metrics.values[metric];
}

/* Which number a sensor has depends on the chip. */
static double labelled_temperature_c(const struct amd_card *card, const char *wanted)
{
    for (int n = 1; card->hwmon && n <= MOST_TEMPERATURES; n++) {
        char label[16], file[16];
        sysfs_line(label, sizeof label, "%s/temp%d_label", card->hwmon, n);
        snprintf(file, sizeof file, "temp%d_input", n);
        if (strcmp(label, wanted) == 0)
            return amd_hwmon_value(card, file, 1e-3);
    }
    return NAN;
}

static double temperature_c(const struct amd_card *card)
{
    double hotspot_c = or_metric(labelled_temperature_c(card, "junction"), card, METRIC_HOTSPOT_C);
    return isnan(hotspot_c) ? labelled_temperature_c(card, "edge") : hotspot_c;
}

static void read_load(struct amd_card *const *dies, joules_telemetry *telemetry)
{
    double busy_pct = 0, memory_busy_pct = 0, total_bytes = 0, used_bytes = 0, count = 0;
    for (size_t i = 0; i < MOST_DIES && dies[i]; i++, count++) {
        const char *directory = dies[i]->directory;
        busy_pct +=
            or_metric(amd_file_value(directory, "gpu_busy_percent", 1), dies[i], METRIC_BUSY_PCT);
        memory_busy_pct += amd_file_value(directory, "mem_busy_percent", 1);
        total_bytes += amd_file_value(directory, "mem_info_vram_total", 1);
        used_bytes += amd_file_value(directory, "mem_info_vram_used", 1);
        telemetry->temperature_c = fmax(telemetry->temperature_c, temperature_c(dies[i]));
    }
    telemetry->utilization_pct = busy_pct / count;
    telemetry->memory_utilization_pct = memory_busy_pct / count;
    telemetry->memory_total_bytes = total_bytes;
    telemetry->memory_used_bytes = used_bytes;
    telemetry->memory_free_bytes = total_bytes - used_bytes;
}

static void read_throttle(const struct amd_card *card, joules_telemetry *telemetry)
{
    struct gpu_metrics metrics;
    amd_read_table(card, &metrics);
    uint64_t bits = metrics.values[METRIC_THROTTLERS];
    if (bits == METRIC_ABSENT)
        return;
    if (metrics.values[METRIC_HOTSPOT_C] < HOT_C)
        bits &= ~HOTSPOT_THROTTLER;
    telemetry->has_throttle_reasons = true;
    telemetry->throttle_reasons |=
        (bits & POWER_THROTTLERS ? JOULES_THROTTLE_POWER_CAP : 0) |
        (bits & THERMAL_THROTTLERS ? JOULES_THROTTLE_SOFTWARE_THERMAL : 0) |
        (bits & ALARM_THROTTLERS ? JOULES_THROTTLE_HARDWARE_THERMAL : 0);
}

void amd_read_telemetry(void *state, size_t handle, unsigned groups, joules_telemetry *telemetry)
{
    const struct amd_card *card = &((const struct amd_driver *)state)->cards[handle];
    telemetry->lost = !sysfs_exists("%s", card->directory);
    if (groups & TELEMETRY_LOAD)
        read_load(card->dies, telemetry);
    for (size_t i = 0; groups & TELEMETRY_THROTTLE && i < MOST_DIES && card->dies[i]; i++)
        read_throttle(card->dies[i], telemetry);
    if (groups & TELEMETRY_LIMIT) {
        double limit_w = amd_hwmon_value(card, "power1_cap", 1e-6);
        telemetry->power_limit_w = limit_w > 0 ? limit_w : NAN;
    }
    if (groups & TELEMETRY_CLOCKS && card->dies[0]) {
        telemetry->graphics_clock_mhz = amd_hwmon_value(card->dies[0], "freq1_input", 1e-6);
        telemetry->memory_clock_mhz = amd_hwmon_value(card->dies[0], "freq2_input", 1e-6);
    }
}

/* The compute driver lists each process under every GPU, so only memory shows whose it is. */
bool amd_read_processes(void *state, size_t handle, bool graphics, struct process_list *list)
{
    const struct amd_driver *driver = state;
    const uint64_t *kfd_ids = driver->cards[handle].kfd_ids;
    const char *root = driver->sysfs_root;
    DIR *directory =
        graphics || !kfd_ids[0] ? NULL : sysfs_directory("%s/class/kfd/kfd/proc", root);
    if (!directory)
        return false;
    bool whole = true;
    for (struct dirent *entry; whole && (entry = readdir(directory));) {
        char *end;
        long pid = strtol(entry->d_name, &end, 10);
        if (*end || pid <= 0 || pid > INT_MAX)
            continue;
        joules_process process = {(int)pid};
        for (size_t i = 0; i < MOST_KFD_IDS && kfd_ids[i]; i++) {
            uint64_t bytes = 0;
            sysfs_number(&bytes, "%s/class/kfd/kfd/proc/%ld/vram_%" PRIu64, root, pid, kfd_ids[i]);
            process.memory_bytes += (double)bytes;
        }
        if (process.memory_bytes == 0)
            continue;
        sysfs_line(process.name, sizeof process.name, "%s/../proc/%ld/comm", root, pid);
        whole = process_list_add(list, &process);
    }
    closedir(directory);
    return whole;
}
