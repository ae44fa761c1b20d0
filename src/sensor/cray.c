/*
 * The node counters of HPE Cray machines: whole joules, which the blade's controller scans about
 * ten times a second.
 *
 * Each file is a counter with a curve of its own, and no figure combines two files. So it does not
 * matter if a scan falls between two reads, which is what `freshness` is there to show.
 */
#include "base/duration.h"
#include "sensor/sysfs_channel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_SCAN_HZ 10

static void add_counter(struct sysfs_channels *channels, const char *directory, const char *file,
                        const char *name, joules_kind kind)
{
    struct channel_files files = {.unit = "J"};
    number_file_find(&files.value, directory, file);
    struct channel *channel = sysfs_channels_add(channels, &files, kind);
    if (!channel)
        return;
    bool node = kind == JOULES_KIND_PLATFORM;
    snprintf(channel->id, sizeof channel->id, "node%s%.*s", node ? "" : "/",
             node ? 0 : (int)strcspn(file, "_"), file);
    snprintf(channel->name, sizeof channel->name, "%s", name);
    channel->leads = node;
    channel->spare = !node;
    channel->inside = channel->can_rest = kind == JOULES_KIND_OTHER;
    channel->max_power_w = 30000;
    channel->counter_unit_j = 1;

    uint64_t scan_hz = 0;
    sysfs_number(&scan_hz, "%s/raw_scan_hz", directory);
    channel->period_ns = NS_PER_S / (scan_hz > 0 && scan_hz <= 100 ? (int)scan_hz : USUAL_SCAN_HZ);
}

static void *cray_open(struct discovery *found)
{
    char *directory = sysfs_resolve("%s/cray/pm_counters", found->sysfs_root);
    if (!directory)
        return NULL;
    struct sysfs_channels channels = {"cray", found};
    add_counter(&channels, directory, "energy", "Whole node", JOULES_KIND_PLATFORM);
    add_counter(&channels, directory, "cpu_energy", "The node's CPUs", JOULES_KIND_CPU);
    add_counter(&channels, directory, "memory_energy", "The node's memory", JOULES_KIND_DRAM);

    /* Nothing ties these to a framework's GPU numbers, so they do not pass for GPUs. */
    struct path_list files = {0};
    sysfs_list(&files, "accel[0-9]*_energy", "%s", directory);
    for (size_t i = 0; i < files.count; i++)
        add_counter(&channels, directory, base_name(files.paths[i]), "Accelerator slot",
                    JOULES_KIND_OTHER);
    path_list_free(&files);
    free(directory);
    return sysfs_channels_finish(&channels);
}

const struct sensor cray_sensor = {
    .name = "cray",
    .kinds = 1U << JOULES_KIND_CPU | 1U << JOULES_KIND_DRAM | 1U << JOULES_KIND_PLATFORM,
    .open = cray_open,
    .close = sysfs_channels_close,
    .read_counter = sysfs_channels_read_counter,
};
