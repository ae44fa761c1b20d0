#include "sensor/cpu_zone.h"

#include "sensor/sysfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOP_ZONES = 64 };

/* The highest powers are several times those of the largest parts, to catch only nonsense. */
static const struct {
    const char *prefix, *name;
    double max_power_w;
    joules_kind kind;
    bool inside;
} roles[] = {
    [ZONE_PACKAGE] = {"package-", "CPU package", 2000, JOULES_KIND_CPU, false},
    [ZONE_CORE] = {"core", "CPU cores", 2000, JOULES_KIND_CPU, true},
    [ZONE_UNCORE] = {"uncore", "Integrated GPU", 2000, JOULES_KIND_CPU, true},
    /* A package's child in powercap's tree, but no part of the package's energy. */
    [ZONE_DRAM] = {"dram", "Memory", 2000, JOULES_KIND_DRAM, false},
    [ZONE_PSYS] = {"psys", "Whole platform", 30000, JOULES_KIND_PLATFORM, false},
    /* Nothing is known of what it overlaps, so it stays out of totals. */
    [ZONE_OTHER] = {"", "Unknown RAPL zone", 30000, JOULES_KIND_CPU, true},
};

enum zone_role zone_role_of(const char *name)
{
    enum zone_role role = ZONE_PACKAGE;
    while (role < ZONE_OTHER && strncmp(name, roles[role].prefix, strlen(roles[role].prefix)) != 0)
        role++;
    return role;
}

struct channel *zone_add(struct discovery *found, const char *id, enum zone_role role,
                         size_t handle)
{
    struct channel *channel = discovery_add(found);
    if (!channel)
        return NULL;
    snprintf(channel->id, sizeof channel->id, "%s", id);
    snprintf(channel->name, sizeof channel->name, "%s", roles[role].name);
    channel->kind = roles[role].kind;
    channel->inside = channel->can_rest = roles[role].inside;
    channel->max_power_w = roles[role].max_power_w;
    channel->handle = handle;
    return channel;
}

static int by_id(const void *left, const void *right)
{
    return strverscmp(((const struct channel *)left)->id, ((const struct channel *)right)->id);
}

bool zones_are_amd(const char *sysfs_root)
{
    char alias[32];
    return sysfs_line(alias, sizeof alias, "%s/devices/system/cpu/modalias", sysfs_root) == 0 &&
           (strstr(alias, ",ven0002") || strstr(alias, ",ven0009"));
}

/* AMD has one counter for a package, which some kernels show again for each of its dies. */
static void mark_mirrors(struct channel *channels, const struct channel *end)
{
    const char *first = "";
    for (struct channel *channel = channels; channel < end; channel++) {
        const char *die = strstr(channel->id, "-die-");
        if (!die || strchr(die, '/'))
            continue;
        if (strncmp(first, channel->id, (size_t)(die - channel->id) + strlen("-die-")) != 0) {
            first = channel->id;
            continue;
        }
        channel->inside = true;
        snprintf(channel->name, sizeof channel->name, "The same counter as %.60s", first);
    }
}

void zones_finish(struct discovery *found)
{
    if (found->channel_count == 0)
        return;
    qsort(found->channels, found->channel_count, sizeof *found->channels, by_id);
    struct channel *end = found->channels + found->channel_count;
    int next[JOULES_KIND_PLATFORM + 1] = {0};
    if (zones_are_amd(found->sysfs_root))
        mark_mirrors(found->channels, end);

    /* Whole zones come first, so that CPU 1 is the second package and not the first one's cores. */
    for (struct channel *channel = found->channels; channel < end; channel++) {
        /* There is one platform, however many sockets report it. */
        if (channel->kind == JOULES_KIND_PLATFORM && next[channel->kind] > 0)
            channel->inside = channel->can_rest = true;
        if (!channel->inside)
            channel->index = next[channel->kind]++;
    }
    for (struct channel *channel = found->channels; channel < end; channel++)
        if (channel->inside)
            channel->index = next[channel->kind]++;
}

bool zone_is_top(const joules_device *device)
{
    bool is_die = strstr(device->id, "-die-") && !strchr(device->id, '/');
    return (strcmp(device->sensor, "rapl") == 0 || strcmp(device->sensor, "perf") == 0) &&
           device->kind != JOULES_KIND_DRAM && (!device->inside || is_die);
}

int zone_kernel_name(const char *sysfs_root, uint64_t number, char *name, size_t size)
{
    return sysfs_line(name, size, "%s/class/powercap/intel-rapl:%" PRIx64 "/name", sysfs_root,
                      number);
}

unsigned zone_kernel_number(const joules_device *device)
{
    char name[40];
    for (unsigned number = 0; number < MOST_TOP_ZONES; number++)
        if (zone_kernel_name(sysfs_location(), number, name, sizeof name) == 0 &&
            strcmp(name, device->id) == 0)
            return number;
    return (unsigned)device->index;
}
