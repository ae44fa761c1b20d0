/*
 * Arm servers other than Grace, which have no RAPL: the two rails of each Ampere socket, and the
 * ACPI power meter, which is the whole machine's.
 *
 * An x86 server has such a meter too. A read may go to the BMC and take long, so beside RAPL it is
 * left alone.
 */
#include "base/duration.h"
#include "sensor/acpi_meter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SENSOR "arm"
/* Each read is a message to the management processor. */
#define SAMPLE_NS (50 * NS_PER_MS)
#define RAIL_MAX_POWER_W 1500

static bool is_arm(const char *sysfs_root)
{
    char alias[32];
    sysfs_line(alias, sizeof alias, "%s/devices/system/cpu/modalias", sysfs_root);
    return strstr(alias, ":aarch64:") != NULL;
}

/* The kernel's xgene-hwmon.c names these "CPU power" and "IO power". Neither includes the other. */
static void add_socket(struct sysfs_channels *channels, const char *hwmon, size_t socket)
{
    static const struct {
        const char *file, *id, *name;
    } rails[] = {{"power1_input", "cores", "CPU cores"}, {"power2_input", "io", "CPU I/O"}};
    for (size_t i = 0; i < sizeof rails / sizeof *rails; i++) {
        struct channel_files files = {.unit_w = 1e-6, .domain = POWER_INSTANT};
        number_file_find(&files.value, hwmon, rails[i].file);
        struct channel *channel = sysfs_channels_add(channels, &files, JOULES_KIND_CPU);
        if (!channel)
            continue;
        snprintf(channel->id, sizeof channel->id, "socket-%zu/%s", socket, rails[i].id);
        snprintf(channel->name, sizeof channel->name, "%s", rails[i].name);
        channel->max_power_w = RAIL_MAX_POWER_W;
        channel->sample_ns = SAMPLE_NS;
    }
}

/* Nothing says how several meters overlap. */
static void add_meter(struct sysfs_channels *channels, const char *hwmon, size_t number, bool alone)
{
    char *directory = acpi_meter_directory(hwmon);
    struct channel *channel =
        acpi_meter_add(channels, directory, alone ? JOULES_KIND_PLATFORM : JOULES_KIND_OTHER);
    free(directory);
    if (!channel)
        return;
    snprintf(channel->id, sizeof channel->id, "meter-%zu", number);
    snprintf(channel->name, sizeof channel->name, alone ? "Whole machine" : "Unknown power meter");
}

static void *arm_open(struct discovery *found)
{
    struct sysfs_channels channels = {SENSOR, found};
    struct path_list hwmons = {0};
    hwmon_list(&hwmons, found->sysfs_root, "apm_xgene");
    for (size_t i = 0; i < hwmons.count; i++)
        add_socket(&channels, hwmons.paths[i], i);
    path_list_free(&hwmons);
    hwmon_list(&hwmons, found->sysfs_root, "power_meter");
    for (size_t i = 0; i < hwmons.count; i++)
        add_meter(&channels, hwmons.paths[i], i, hwmons.count == 1);
    path_list_free(&hwmons);
    return sysfs_channels_finish(&channels);
}

const struct sensor arm_server_sensor = {
    .name = SENSOR,
    .kinds = 1U << JOULES_KIND_CPU | 1U << JOULES_KIND_PLATFORM,
    .may_hang = true,
    .fallback = true, /* Grace's meters are of the same sort. */
    .plausible = is_arm,
    .open = arm_open,
    .close = sysfs_channels_close,
    .read_power = sysfs_channels_read_power,
};
