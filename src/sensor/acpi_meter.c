#include "sensor/acpi_meter.h"

#include "base/duration.h"

#define USUAL_WINDOW_MS 50
/* Past this, the end of a run could not wait for the reading that speaks of it. */
#define LONGEST_WINDOW_MS 2000

/* The files are the ACPI device's on some kernels, and hwmon's own on others. */
char *acpi_meter_directory(const char *hwmon)
{
    bool own = sysfs_exists("%s/power1_average", hwmon);
    return sysfs_resolve("%s%s", hwmon, own ? "" : "/device");
}

struct channel *acpi_meter_add(struct sysfs_channels *channels, const char *directory,
                               joules_kind kind)
{
    struct channel_files files = {.unit_w = 1e-6, .domain = POWER_AVERAGE};
    if (!directory || !number_file_find(&files.value, directory, "power1_average"))
        return NULL;
    uint64_t window_ms = 0;
    sysfs_number(&window_ms, "%s/power1_average_interval", directory);
    if (window_ms > LONGEST_WINDOW_MS) {
        notices_note(&channels->found->notices, channels->sensor, "slow",
                     "As root, write 1000 or less to its power1_average_interval file in sysfs.",
                     "A power meter averages over %.1f s, so it is in no total.",
                     (double)window_ms / 1e3);
        window_ms = LONGEST_WINDOW_MS;
        kind = JOULES_KIND_OTHER;
    }
    struct channel *channel = sysfs_channels_add(channels, &files, kind);
    if (!channel)
        return NULL;
    channel->inside = kind == JOULES_KIND_OTHER;
    channel->max_power_w = 30000;
    channel->window_ns = (int64_t)(window_ms ? window_ms : USUAL_WINDOW_MS) * NS_PER_MS;
    channel->sample_ns = clamp_ns(channel->window_ns / 2, 20 * NS_PER_MS, 100 * NS_PER_MS);
    return channel;
}
