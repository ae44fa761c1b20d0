/*
 * NVIDIA Jetson modules, through the current monitors on their power rails. There is no counter.
 *
 * Most modules have an input rail that feeds all the others. On the AGX modules the total is a sum
 * of certain rails, and gets a channel of its own. Carrier boards add monitors, and other machines
 * use the same chips, so a rail means something only if its whole name is known.
 */
#include "base/duration.h"
#include "sensor/sysfs_channel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_POWER_W 1000
#define SAMPLE_NS (20 * NS_PER_MS)

static const struct rail_role {
    const char *label, *name;
    joules_kind kind;
} roles[] = {
    /* Inputs, outermost first. */
    {"VIN", "Module and carrier board", JOULES_KIND_PLATFORM},
    {"VDD_IN", "Module", JOULES_KIND_PLATFORM},
    {"POM_5V_IN", "Module", JOULES_KIND_PLATFORM},

    {"GPU", "Jetson GPU", JOULES_KIND_GPU},
    {"POM_5V_GPU", "Jetson GPU", JOULES_KIND_GPU},
    {"VDD_GPU", "Jetson GPU", JOULES_KIND_GPU},
    {"VDD_SYS_GPU", "Jetson GPU", JOULES_KIND_GPU},
    {"CPU", "CPU", JOULES_KIND_CPU},
    {"POM_5V_CPU", "CPU", JOULES_KIND_CPU},
    {"VDD_CPU", "CPU", JOULES_KIND_CPU},
    {"VDD_SYS_CPU", "CPU", JOULES_KIND_CPU},
    {"VDDRQ", "Memory", JOULES_KIND_DRAM},
    {"VDD_SYS_DDR", "Memory", JOULES_KIND_DRAM},
    {"VDDQ_VDD2_1V8AO", "Memory", JOULES_KIND_DRAM},
    {"CV", "Vision and deep-learning accelerators", JOULES_KIND_NPU},

    {"VDD_CPU_GPU", "CPU and GPU together", JOULES_KIND_OTHER},
    {"VDD_CPU_GPU_CV", "CPU, GPU and accelerators together", JOULES_KIND_OTHER},
    {"VDD_GPU_SOC", "GPU and SoC together", JOULES_KIND_OTHER},
    {"VDD_CPU_CV", "CPU and accelerators together", JOULES_KIND_OTHER},
    {"VDD_CPU_SOC_MSS", "CPU, SoC and memory system together", JOULES_KIND_OTHER},
    {"SOC", "SoC", JOULES_KIND_OTHER},
    {"VDD_SOC", "SoC", JOULES_KIND_OTHER},
    {"VDD_SYS_SOC", "SoC", JOULES_KIND_OTHER},
    {"SYS5V", "5 V system rail", JOULES_KIND_OTHER},
    {"VIN_SYS_5V0", "5 V system rail", JOULES_KIND_OTHER},

    {NULL, "Unknown rail", JOULES_KIND_OTHER},
};

enum { MOST_TERMS = 6 };

/* AGX Xavier; AGX Orin, whose memory rail lies inside the 5 V one; and Thor. */
static const char *const sums[][MOST_TERMS + 1] = {
    {"GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"},
    {"VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"},
    {"VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"},
};

static struct channel *find_rail(const struct discovery *found, const char *label)
{
    for (size_t i = 0; i < found->channel_count; i++)
        if (strcmp(found->channels[i].id, label) == 0)
            return &found->channels[i];
    return NULL;
}

static void add_rail(struct sysfs_channels *channels, const char *label,
                     struct channel_files *files, int64_t window_ns)
{
    /* A second rail of a name is a carrier's, whose monitors come after the module's. */
    bool repeated = find_rail(channels->found, label) != NULL;
    const struct rail_role *role = roles;
    while (role->label && (repeated || strcmp(role->label, label) != 0))
        role++;
    struct channel *channel = sysfs_channels_add(channels, files, role->kind);
    if (!channel)
        return;
    if (repeated)
        snprintf(channel->id, sizeof channel->id, "%.63s-%zu", label, channel->handle);
    else
        snprintf(channel->id, sizeof channel->id, "%s", label);
    snprintf(channel->name, sizeof channel->name, "%s", role->name);
    channel->inside = role->kind == JOULES_KIND_OTHER || role->kind == JOULES_KIND_PLATFORM;
    channel->spare = channel->can_rest = role->kind != JOULES_KIND_PLATFORM;
    channel->max_power_w = MAX_POWER_W;
    channel->sample_ns = SAMPLE_NS;
    channel->window_ns = window_ns;
}

/* The names of a monitor's files, each as what comes before and after the channel's number. */
struct monitor_layout {
    int first;
    const char *label[2], *power[2], *voltage[2], *current[2];
    double power_unit_w;
};

/* Only three channels are rails: hwmon's fourth to seventh are shunt voltages and sums. */
static const struct monitor_layout iio_layout = {0,
                                                 {"rail_name_", ""},
                                                 {"in_power", "_input"},
                                                 {"in_voltage", "_input"},
                                                 {"in_current", "_input"},
                                                 1e-3};
static const struct monitor_layout hwmon_layout = {
    1, {"in", "_label"}, {"power", "_input"}, {"in", "_input"}, {"curr", "_input"}, 1e-6};

static bool find_numbered(struct number_file *file, const char *directory,
                          const char *const name[2], int number)
{
    file->path = sysfs_resolve("%s/%s%d%s", directory, name[0], number, name[1]);
    return file->path != NULL;
}

/* The chip averages for this long. */
static int64_t read_window_ns(const char *directory)
{
    uint64_t interval_ms = 0;
    sysfs_number(&interval_ms, "%s/update_interval", directory);
    return interval_ms <= 2000 ? (int64_t)interval_ms * NS_PER_MS : 2 * NS_PER_S;
}

static void add_monitor(struct sysfs_channels *channels, const char *directory,
                        const struct monitor_layout *layout)
{
    for (int n = layout->first; n < layout->first + 3; n++) {
        char label[64];
        if (sysfs_line(label, sizeof label, "%s/%s%d%s", directory, layout->label[0], n,
                       layout->label[1]) != 0 ||
            strcmp(label, "NC") == 0)
            continue;
        struct channel_files rail = {.unit_w = layout->power_unit_w};
        if (!find_numbered(&rail.value, directory, layout->power, n)) {
            rail.unit_w = 1e-6; /* mV x mA */
            if (!find_numbered(&rail.factor, directory, layout->current, n) ||
                !find_numbered(&rail.value, directory, layout->voltage, n)) {
                free(rail.factor.path);
                continue;
            }
        }
        add_rail(channels, label, &rail, read_window_ns(directory));
    }
}

static void list_monitors(struct path_list *monitors, const char *sysfs_root, const char *driver)
{
    struct path_list chips = {0};
    sysfs_list(&chips, "*-00*", "%s/bus/i2c/drivers/%s", sysfs_root, driver);
    for (size_t i = 0; i < chips.count; i++) {
        sysfs_list(monitors, "iio[:_]device*", "%s", chips.paths[i]);
        sysfs_list(monitors, "hwmon*", "%s/hwmon", chips.paths[i]);
    }
    path_list_free(&chips);
}

static void add_rails(struct sysfs_channels *channels)
{
    const char *root = channels->found->sysfs_root;
    struct path_list monitors = {0};
    list_monitors(&monitors, root, "ina3221x");
    list_monitors(&monitors, root, "ina3221");
    for (size_t i = 0; i < monitors.count; i++) {
        bool iio = base_name(monitors.paths[i])[0] == 'i';
        add_monitor(channels, monitors.paths[i], iio ? &iio_layout : &hwmon_layout);
    }
    path_list_free(&monitors);

    /* Thor's input has a chip of its own, with no label. On another module it could be anything. */
    if (find_rail(channels->found, "VDD_CPU_SOC_MSS"))
        list_monitors(&monitors, root, "ina238");
    struct channel_files input = {.unit_w = 1e-6};
    if (monitors.count == 1 && number_file_find(&input.value, monitors.paths[0], "power1_input"))
        add_rail(channels, "VIN", &input, read_window_ns(monitors.paths[0]));
    path_list_free(&monitors);
}

static struct channel *add_sum(struct sysfs_channels *channels, const char *const *labels)
{
    const struct channel *terms[MOST_TERMS];
    size_t count = 0;
    for (; labels[count]; count++)
        if (!(terms[count] = find_rail(channels->found, labels[count])))
            return NULL;
    int64_t window_ns = 0;
    for (size_t i = 0; channels->files && i < count; i++) {
        channels->files[terms[i]->handle].summed = true;
        window_ns = max_ns(window_ns, terms[i]->window_ns);
    }
    struct channel *sum = discovery_add(channels->found);
    if (sum)
        *sum = (struct channel){"module",
                                "Module, as the sum of its rails",
                                .kind = JOULES_KIND_PLATFORM,
                                .handle = SUM_HANDLE,
                                .max_power_w = MAX_POWER_W,
                                .window_ns = window_ns};
    return sum;
}

static struct channel *find_total(struct sysfs_channels *channels)
{
    struct channel *total = NULL;
    for (const struct rail_role *role = roles; !total && role->kind == JOULES_KIND_PLATFORM; role++)
        total = find_rail(channels->found, role->label);
    for (size_t i = 0; !total && i < sizeof sums / sizeof *sums; i++)
        total = add_sum(channels, sums[i]);
    return total;
}

static bool is_jetson(const char *sysfs_root)
{
    char model[128];
    sysfs_line(model, sizeof model, "%s/firmware/devicetree/base/model", sysfs_root);
    return strstr(model, "Jetson") || sysfs_exists("%s/../etc/nv_tegra_release", sysfs_root);
}

static void *jetson_open(struct discovery *found)
{
    struct sysfs_channels channels = {"jetson", found};
    add_rails(&channels);
    struct channel *total = find_total(&channels);
    bool has_gpu = false;
    for (size_t i = 0; i < found->channel_count; i++)
        has_gpu |= found->channels[i].kind == JOULES_KIND_GPU;

    if (total) {
        total->inside = false;
        total->leads = true;
        total->sample_ns = SAMPLE_NS;
        if (!has_gpu)
            notices_note(&found->notices, "jetson", "rail", "",
                         "This module's GPU shares a power rail with other parts, so it has no "
                         "figure of its own. Totals cover the whole module.");
    } else if (found->channel_count > 0 && is_jetson(found->sysfs_root)) {
        notices_note(&found->notices, "jetson", "unknown", "",
                     "No known set of rails adds up to this module, so none is in a total.");
        for (size_t i = 0; i < found->channel_count; i++)
            found->channels[i].inside = true;
    } else {
        found->channel_count = 0;
    }
    return sysfs_channels_finish(&channels);
}

const struct sensor jetson_sensor = {
    .name = "jetson",
    .kinds = ~0U,
    .open = jetson_open,
    .close = sysfs_channels_close,
    .read_power = sysfs_channels_read_power,
};
