/*
 * NVIDIA Grace and Grace Hopper, through ACPI power meters that are told apart by a label.
 *
 * Ordinary servers have such a meter too. What it covers is not stated, and a read may go to the
 * BMC and take long, so it is left alone.
 */
#include "base/duration.h"
#include "sensor/dial.h"
#include "sensor/shortage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_WINDOW_MS 50

static const struct role {
    const char *label, *id, *name;
    joules_kind kind;
} roles[] = {
    {"Module Power Socket ", "module", "Module: CPU, GPU and their memory", JOULES_KIND_PLATFORM},
    {"Grace Power Socket ", "grace", "Grace CPU with its memory", JOULES_KIND_CPU},
    {"CPU Power Socket ", "cores", "CPU cores", JOULES_KIND_OTHER},
    {"SysIO Power Socket ", "sysio", "System I/O", JOULES_KIND_OTHER},
    {NULL, NULL, "Unknown power meter", JOULES_KIND_OTHER},
};

struct meter {
    char *directory;
    char label[64];
};

/* The files are the ACPI device's on some kernels, and hwmon's own on others. */
static struct meter find_meter(const char *hwmon)
{
    bool own = sysfs_exists("%s/power1_average", hwmon);
    struct meter meter = {sysfs_resolve("%s%s", hwmon, own ? "" : "/device")};
    if (meter.directory)
        sysfs_line(meter.label, sizeof meter.label, "%s/power1_oem_info", meter.directory);
    return meter;
}

static int by_label(const void *left, const void *right)
{
    return strverscmp(((const struct meter *)left)->label, ((const struct meter *)right)->label);
}

static const struct role *role_of(const char *label, long *socket)
{
    const struct role *role = roles;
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

static void add_meter(struct panel *panel, struct discovery *found, const struct meter *meter,
                      bool repeated)
{
    long socket = 0;
    const struct role *role = role_of(repeated ? "" : meter->label, &socket);
    struct instrument instrument = {.unit_w = 1e-6, .domain = POWER_AVERAGE};
    if (!meter->directory || !dial_find(&instrument.dial, meter->directory, "power1_average"))
        return;
    struct channel *channel = panel_add(panel, found, "grace", &instrument, role->kind);
    if (!channel)
        return;
    if (role->label)
        snprintf(channel->id, sizeof channel->id, "socket-%ld/%s", socket, role->id);
    else
        snprintf(channel->id, sizeof channel->id, "meter-%zu/%s", channel->handle, meter->label);
    snprintf(channel->name, sizeof channel->name, "%s", role->name);
    channel->inside = role->kind == JOULES_KIND_OTHER;
    channel->max_power_w = 30000;

    uint64_t window_ms = 0;
    sysfs_number(&window_ms, "%s/power1_average_interval", meter->directory);
    /* Past 2 s, the end of a run could not wait for the reading that speaks of it. */
    window_ms = window_ms == 0 ? USUAL_WINDOW_MS : window_ms < 2000 ? window_ms : 2000;
    channel->window_ns = (int64_t)window_ms * NS_PER_MS;
    channel->sample_ns = clamp_ns(channel->window_ns / 2, 20 * NS_PER_MS, 100 * NS_PER_MS);
}

static void *grace_open(struct discovery *found)
{
    struct path_list hwmons = {0};
    hwmon_list(&hwmons, found->sysfs_root, "power_meter");
    struct meter *meters = shortage_check(calloc(hwmons.count + 1, sizeof *meters));
    size_t count = meters ? hwmons.count : 0;
    bool by_socket = false;
    for (size_t i = 0; i < count; i++) {
        meters[i] = find_meter(hwmons.paths[i]);
        by_socket |= strstr(meters[i].label, "Socket") != NULL;
    }
    path_list_free(&hwmons);
    if (count > 0)
        qsort(meters, count, sizeof *meters, by_label);

    struct panel panel = {0};
    for (size_t i = 0; i < count; i++) {
        if (by_socket)
            add_meter(&panel, found, &meters[i],
                      i > 0 && by_label(&meters[i - 1], &meters[i]) == 0);
        free(meters[i].directory);
    }
    free(meters);
    return panel_finish(&panel, found);
}

const struct sensor grace_sensor = {
    .name = "grace",
    .kinds = 1U << JOULES_KIND_CPU | 1U << JOULES_KIND_PLATFORM,
    .open = grace_open,
    .close = panel_close,
    .read_power = panel_read_power,
};
