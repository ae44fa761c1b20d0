/*
 * Intel's discrete GPUs, through the hwmon energy counters of the i915 and xe drivers.
 *
 * i915 has a hwmon for the device and one for each of its tiles. xe has one, with a counter for the
 * card, or for the package within it, or both.
 */
#include "sensor/sysfs_channel.h"
#include "sensor/ze_visible.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The register has 32 bits of 2^-14 J, and the driver widens it only when it is read. */
#define LAP_J 262144.0
/* Well above what any such card draws: Arc's limits reach 225 W, and Data Center GPU Max's 600 W.
 */
#define ARC_MAX_POWER_W 600
#define MAX_POWER_W 1500

static bool is_arc(const char *model)
{
    return strncmp(model, "0x56", 4) == 0 || strncmp(model, "0xe2", 4) == 0;
}

/* `part` is NULL for the GPU's own figure. False if there is no such counter. */
static bool add_counter(struct sysfs_channels *channels, const char *hwmon, const char *file,
                        const char *part, const char *stand_in)
{
    struct channel_files files = {0};
    if (!number_file_find(&files.value, hwmon, file))
        return false;
    if (stand_in)
        number_file_find(&files.stand_in, hwmon, stand_in);
    files.device = sysfs_resolve("%s/device", hwmon);
    char place[32], model[16];
    snprintf(place, sizeof place, "%s", base_name(files.device ? files.device : hwmon));
    sysfs_line(model, sizeof model, "%s/device/device", hwmon);

    struct channel *channel =
        sysfs_channels_add(channels, &files, part ? JOULES_KIND_OTHER : JOULES_KIND_GPU);
    if (!channel)
        return true;
    snprintf(channel->id, sizeof channel->id, "intel-%s%s%s", place, part ? "/" : "",
             part ? part : "");
    snprintf(channel->name, sizeof channel->name, "%sIntel GPU%s%s", part ? "Part of an " : "",
             *model ? " " : "", model);
    if (strchr(place, ':'))
        snprintf(channel->pci_address, sizeof channel->pci_address, "%.15s", place);
    channel->inside = part != NULL;
    channel->can_rest = part && strcmp(part, "pkg") != 0;
    channel->max_power_w = is_arc(model) ? ARC_MAX_POWER_W : MAX_POWER_W;
    channel->counter_unit_j = 1e-6;
    channel->counter_lap_j = LAP_J;
    return true;
}

static bool reads_zero(const char *hwmon, const char *file)
{
    uint64_t energy_uj = 0;
    return sysfs_number(&energy_uj, "%s/%s", hwmon, file) == 0 && energy_uj == 0;
}

/*
 * On some B580s the card's counter stays at 0. One that is merely below the package's proves
 * nothing, since either may have lost laps while nobody read it. A GPU that is asleep now is
 * judged by its first reading.
 */
static bool counts_only_package(const char *hwmon, const char *card, const char *package)
{
    char *device = sysfs_resolve("%s/device", hwmon);
    bool asleep = device && sysfs_is_suspended(device);
    free(device);
    return !asleep && sysfs_exists("%s/%s", hwmon, package) && reads_zero(hwmon, card);
}

static void add_hwmon(struct sysfs_channels *channels, const char *hwmon)
{
    char name[32], label[16];
    sysfs_line(name, sizeof name, "%s/name", hwmon);
    if (strcmp(name, "i915") == 0) {
        add_counter(channels, hwmon, "energy1_input", NULL, NULL);
    } else if (strncmp(name, "i915_", strlen("i915_")) == 0) {
        add_counter(channels, hwmon, "energy1_input", name + strlen("i915_"), NULL);
    } else if (strcmp(name, "xe") == 0) {
        sysfs_line(label, sizeof label, "%s/energy2_label", hwmon);
        bool swapped = strcmp(label, "card") == 0;
        const char *card = swapped ? "energy2_input" : "energy1_input";
        const char *package = swapped ? "energy1_input" : "energy2_input";
        bool has_card = !counts_only_package(hwmon, card, package) &&
                        add_counter(channels, hwmon, card, NULL, package);
        add_counter(channels, hwmon, package, has_card ? "pkg" : NULL, NULL);
    }
}

static int by_id(const void *left, const void *right)
{
    return strcmp(((const struct channel *)left)->id, ((const struct channel *)right)->id);
}

static void *intel_open(struct discovery *found)
{
    struct sysfs_channels channels = {"intel", found};
    struct path_list hwmons = {0};
    hwmon_list(&hwmons, found->sysfs_root, "[ix][9e]*"); /* i915* and xe, in one pass. */
    for (size_t i = 0; i < hwmons.count; i++)
        add_hwmon(&channels, hwmons.paths[i]);
    path_list_free(&hwmons);

    /* Into PCI order. */
    if (found->channel_count > 0)
        qsort(found->channels, found->channel_count, sizeof *found->channels, by_id);
    int gpus = 0, parts = 0;
    for (size_t i = 0; i < found->channel_count; i++) {
        struct channel *channel = &found->channels[i];
        channel->index = channel->physical_index = channel->inside ? parts++ : gpus++;
    }
    found->gpu_total = gpus;
    if (!found->physical)
        ze_keep_visible(&channels);
    return sysfs_channels_finish(&channels);
}

const struct sensor intel_gpu_sensor = {
    .name = "intel",
    .kinds = 1U << JOULES_KIND_GPU,
    .visibility_variables = ze_variables,
    .open = intel_open,
    .close = sysfs_channels_close,
    .read_counter = sysfs_channels_read_counter,
    .asleep = sysfs_channels_asleep,
};
