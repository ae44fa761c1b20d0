/* NVIDIA Grace and Grace Hopper, through ACPI power meters that are told apart by a label. */
#include "sensor/acpi_meter.h"
#include "sensor/shortage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct meter_role {
    const char *label, *id, *name;
    joules_kind kind;
} roles[] = {
    {"Module Power Socket ", "module", "Module: CPU, GPU and their memory", JOULES_KIND_PLATFORM},
    {"Grace Power Socket ", "grace", "Grace CPU with its memory", JOULES_KIND_CPU},
    {"CPU Power Socket ", "cores", "CPU cores", JOULES_KIND_OTHER},
    {"SysIO Power Socket ", "sysio", "System I/O", JOULES_KIND_OTHER},
    {NULL, NULL, "Unknown power meter", JOULES_KIND_OTHER},
};

struct labelled_meter {
    char *directory;
    char label[64];
};

static struct labelled_meter find_meter(const char *hwmon)
{
    struct labelled_meter meter = {acpi_meter_directory(hwmon)};
    if (meter.directory)
        sysfs_line(meter.label, sizeof meter.label, "%s/power1_oem_info", meter.directory);
    return meter;
}

static int by_label(const void *left, const void *right)
{
    return strverscmp(((const struct labelled_meter *)left)->label,
                      ((const struct labelled_meter *)right)->label);
}

static const struct meter_role *role_of(const char *label, long *socket)
{
    const struct meter_role *role = roles;
    for (; role->label; role++) {
        size_t length = strlen(role->label);
        char *end;
        if (strncmp(label, role->label, length) != 0)
            continue;
        *socket = strtol(label + length, &end, 10);
        if (end != label + length && !end[strspn(end, " ")])
            break;
    }
    return role;
}

static void add_meter(struct sysfs_channels *channels, const struct labelled_meter *meter,
                      bool repeated)
{
    long socket = 0;
    const struct meter_role *role = role_of(repeated ? "" : meter->label, &socket);
    struct channel *channel = acpi_meter_add(channels, meter->directory, role->kind);
    if (!channel)
        return;
    if (role->label)
        snprintf(channel->id, sizeof channel->id, "socket-%ld/%s", socket, role->id);
    else
        snprintf(channel->id, sizeof channel->id, "meter-%zu/%s", channel->handle, meter->label);
    snprintf(channel->name, sizeof channel->name, "%s", role->name);
}

static void *grace_open(struct discovery *found)
{
    struct path_list hwmons = {0};
    hwmon_list(&hwmons, found->sysfs_root, "power_meter");
    struct labelled_meter *meters = shortage_check(calloc(hwmons.count + 1, sizeof *meters));
    size_t count = meters ? hwmons.count : 0;
    bool by_socket = false;
    for (size_t i = 0; i < count; i++) {
        meters[i] = find_meter(hwmons.paths[i]);
        by_socket |= strstr(meters[i].label, "Socket") != NULL;
    }
    path_list_free(&hwmons);
    if (count > 0)
        qsort(meters, count, sizeof *meters, by_label);

    struct sysfs_channels channels = {"grace", found};
    for (size_t i = 0; i < count; i++) {
        if (by_socket)
            add_meter(&channels, &meters[i], i > 0 && by_label(&meters[i - 1], &meters[i]) == 0);
        free(meters[i].directory);
    }
    free(meters);
    return sysfs_channels_finish(&channels);
}

const struct sensor grace_sensor = {
    .name = "grace",
    .kinds = 1U << JOULES_KIND_CPU | 1U << JOULES_KIND_PLATFORM,
    .open = grace_open,
    .close = sysfs_channels_close,
    .read_power = sysfs_channels_read_power,
};
