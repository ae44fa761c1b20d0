/*
 * CPU and memory energy from RAPL, through the kernel's powercap files.
 *
 * A zone is a directory "intel-rapl:A" or "intel-rapl:A:B", on AMD too. A and B are hexadecimal and
 * mean nothing, so zones are known by their `name`. Each appears both nested and as a flat link,
 * and a container may have only the nested form mounted, so both are walked.
 */
#include "sensor/cpu_zone.h"
#include "sensor/shortage.h"
#include "sensor/sysfs_channel.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONTROL_TYPE "intel-rapl"

struct rapl_zone {
    char entry[48]; /* The directory's own name. */
    char name[40];
    char id[88];
    char *directory; /* NULL while only a dangling link to it is known. */
    struct number_file counter;
    enum zone_role role;
    uint64_t range_uj;
    bool wanted;
    int error; /* Why its counter cannot be opened; or 0. */
};

struct rapl_zones {
    struct rapl_zone *list;
    size_t count, capacity;
    bool masked;
    bool out_of_memory;
};

static bool is_mmio(const struct rapl_zone *zone)
{
    return zone->entry[strlen(CONTROL_TYPE)] == '-';
}

/* How deep in the tree an entry is: 0 for a control type, 1 or 2 for a zone, -1 if not RAPL's. */
static int level_of(const char *entry)
{
    if (strncmp(entry, CONTROL_TYPE, strlen(CONTROL_TYPE)) != 0)
        return -1;
    entry += strlen(CONTROL_TYPE);
    if (strncmp(entry, "-mmio", strlen("-mmio")) == 0)
        entry += strlen("-mmio");
    int level = 0;
    for (; *entry == ':' && level < 2; level++) {
        size_t digits = strspn(++entry, "0123456789abcdef");
        if (digits == 0 || digits > 8)
            return -1;
        entry += digits;
    }
    return *entry ? -1 : level;
}

static struct rapl_zone *find_zone(struct rapl_zones *zones, const char *entry, size_t length)
{
    for (size_t i = 0; i < zones->count; i++)
        if (strncmp(zones->list[i].entry, entry, length) == 0 && !zones->list[i].entry[length])
            return &zones->list[i];
    return NULL;
}

static void note_zone(struct rapl_zones *zones, const char *entry, const char *path)
{
    struct rapl_zone *zone = find_zone(zones, entry, strlen(entry));
    if (!zone) {
        if (!RESERVE_OR_NOTE(zones->list, zones->capacity, zones->count + 1)) {
            zones->out_of_memory = true;
            return;
        }
        zone = memset(&zones->list[zones->count++], 0, sizeof *zone);
        snprintf(zone->entry, sizeof zone->entry, "%.40s", entry);
    }
    if (zone->directory)
        return;
    /* Absolute, since the host program may change its directory. */
    zone->directory = shortage_check(realpath(path, NULL));
    zone->error =
        zone->directory ? sysfs_line(zone->name, sizeof zone->name, "%s/name", path) : errno;
}

static void walk(struct rapl_zones *zones, const char *path, int parent_level)
{
    DIR *directory = sysfs_directory("%s", path);
    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        char child[PATH_MAX];
        int level = level_of(entry->d_name);
        if (level <= parent_level ||
            snprintf(child, sizeof child, "%s/%s", path, entry->d_name) >= (int)sizeof child)
            continue;
        zones->masked |= !sysfs_exists("%s", child);
        if (level > 0)
            note_zone(zones, entry->d_name, child);
        walk(zones, child, level);
    }
    closedir(directory);
}

static void name_zone(struct rapl_zones *zones, struct rapl_zone *zone)
{
    zone->role = zone_role_of(zone->name);
    const char *parent_name = NULL;
    if (level_of(zone->entry) == 2) {
        size_t length = (size_t)(strrchr(zone->entry, ':') - zone->entry);
        const struct rapl_zone *parent = find_zone(zones, zone->entry, length);
        parent_name = parent ? parent->name : zone->entry;
    }
    char id[sizeof zone->id];
    snprintf(id, sizeof id, "%.40s%s%s", parent_name ? parent_name : "", parent_name ? "/" : "",
             zone->name[0] ? zone->name : "unnamed");
    memcpy(zone->id, id, sizeof id);
}

/* The mmio zones show the same counters through another window, and so does a repeated name. */
static bool is_twin(const struct rapl_zones *zones, const struct rapl_zone *zone)
{
    for (const struct rapl_zone *other = zones->list; other < zones->list + zones->count; other++) {
        if (is_mmio(other) != is_mmio(zone)) {
            if (is_mmio(zone) && (other->role == zone->role || !zone->name[0]))
                return true;
        } else if (zone->name[0] && strcmp(other->id, zone->id) == 0 &&
                   strcmp(other->entry, zone->entry) < 0) {
            return true;
        }
    }
    return false;
}

static void check_counter(struct rapl_zone *zone)
{
    uint64_t energy_uj;
    int error = number_file_find(&zone->counter, zone->directory, "energy_uj")
                    ? sysfs_number(&energy_uj, "%s", zone->counter.path)
                    : errno;
    /* A file that opens but reads badly may recover, and the meter accounts for the gap. */
    zone->error = error == EIO || error == ENODATA || error == EINVAL ? 0 : error;
    if (sysfs_number(&zone->range_uj, "%s/max_energy_range_uj", zone->directory) != 0)
        zone->range_uj = 0;
}

/* Finds the zones under `root`, which is the sysfs root or another mount of it. */
static void survey(struct rapl_zones *zones, const char *sysfs_root, const char *root)
{
    static const char *const places[] = {"class/powercap", "devices/virtual/powercap"};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s%s", sysfs_root, root, places[i]) < (int)sizeof path)
            walk(zones, path, -1);
    }
    for (size_t i = 0; i < zones->count; i++)
        name_zone(zones, &zones->list[i]);
    /* AMD's "core" register is per core, and the kernel reads only one of them. */
    bool hide_core = zones->count > 0 && zones_are_amd(sysfs_root);
    for (size_t i = 0; i < zones->count; i++) {
        struct rapl_zone *zone = &zones->list[i];
        zone->wanted = !is_twin(zones, zone) && !(hide_core && zone->role == ZONE_CORE);
        if (zone->wanted && !zone->error)
            check_counter(zone);
    }
}

/*
 * One socket of two would pass for the whole machine, so the zones of a role are all measured or
 * none is. If a package fails, nothing is measured. A zone with an unreadable name may be one.
 */
static bool is_usable(const struct rapl_zones *zones, const struct rapl_zone *zone)
{
    for (const struct rapl_zone *other = zones->list; other < zones->list + zones->count; other++)
        if (other->wanted && other->error &&
            (other->role == zone->role || other->role == ZONE_PACKAGE || !other->name[0]))
            return false;
    return zone->wanted && !zones->out_of_memory;
}

struct zone_counts {
    size_t readable, usable;
    const struct rapl_zone *failed; /* One of the zones that cannot be read; or NULL. */
};

static struct zone_counts count_zones(const struct rapl_zones *zones)
{
    struct zone_counts counts = {0};
    for (size_t i = 0; i < zones->count; i++) {
        const struct rapl_zone *zone = &zones->list[i];
        counts.readable += zone->wanted && !zone->error;
        counts.usable += is_usable(zones, zone);
        if (zone->wanted && zone->error && (!counts.failed || zone->role < counts.failed->role))
            counts.failed = zone;
    }
    return counts;
}

static void explain(const struct rapl_zones *zones, struct notices *notices)
{
    struct zone_counts counts = count_zones(zones);
    const struct rapl_zone *failed = counts.failed;
    const char *code, *cause, *fix;
    if (failed && (failed->error == EACCES || failed->error == EPERM)) {
        code = "denied";
        cause = "only root may read RAPL's energy counters";
        fix = "Start the relay (`sudo systemctl enable --now joules-relay`, which runs `joules "
              "serve --socket`) and set JOULES_SOCKET=/run/joules/relay.sock; or open the counters "
              "to one group with the udev rule 70-joules-rapl.rules. docs/reference/relay.md sets "
              "up both. "
              "`sudo chmod a+r /sys/class/powercap/intel-rapl*/energy_uj` or `sudo sysctl "
              "kernel.perf_event_paranoid=0` works until the next boot, but exposes a side "
              "channel (CVE-2020-8694) to every local user.";
    } else if (zones->masked && (!failed || !failed->directory)) {
        code = "masked";
        cause = "the container runtime hides RAPL's energy counters";
        fix = "Start the container with `-v /sys/class/powercap/intel-rapl:/zeus_sys/class/"
              "powercap/intel-rapl:ro`, or with Podman's `--security-opt "
              "unmask=/sys/devices/virtual/powercap`.";
    } else if (failed) {
        code = "broken";
        cause = "the kernel's RAPL files cannot be read";
        fix = "Look for intel_rapl errors in dmesg.";
    } else {
        if (zones->count == 0)
            notices_note(notices, "rapl", "absent",
                         "On a physical Intel or AMD machine, run `sudo modprobe intel_rapl_msr`. "
                         "Most virtual machines have no such counters.",
                         "CPU energy is not measured: this machine shows no RAPL counters.");
        return;
    }
    if (failed && counts.readable > 0)
        notices_warn(notices, "rapl", code, fix, "%s, since zone %s is out of reach: %s.",
                     counts.usable > 0 ? "Some of RAPL's zones are not measured"
                                       : "CPU energy is not measured",
                     failed->name[0] ? failed->id : failed->entry, cause);
    else if (counts.usable == 0)
        notices_note(notices, "rapl", code, fix, "CPU energy is not measured: %s.", cause);
}

static void rapl_close(void *state)
{
    struct rapl_zones *zones = state;
    if (!zones)
        return;
    for (size_t i = 0; i < zones->count; i++) {
        free(zones->list[i].directory);
        free(zones->list[i].counter.path);
    }
    free(zones->list);
    free(zones);
}

/* Usable zones count most, then zones that at least exist, then signs of masking. */
static size_t merit(const struct rapl_zones *zones)
{
    bool exists = false;
    for (size_t i = 0; i < zones->count; i++)
        exists |= zones->list[i].directory != NULL;
    return 4 * count_zones(zones).usable + 2 * exists + zones->masked;
}

static struct rapl_zones *best_survey(const char *sysfs_root)
{
    /* Runtimes mask powercap, and Zeus has taught users to mount it again under /zeus_sys. */
    static const char *const roots[] = {"", "../zeus_sys/"};
    struct rapl_zones *best = NULL;
    for (size_t i = 0; i < sizeof roots / sizeof roots[0]; i++) {
        struct rapl_zones *zones = shortage_check(calloc(1, sizeof *zones));
        if (!zones)
            break;
        survey(zones, sysfs_root, roots[i]);
        if (!best || merit(zones) > merit(best)) {
            rapl_close(best);
            best = zones;
        } else {
            rapl_close(zones);
        }
    }
    return best;
}

static void *rapl_open(struct discovery *found)
{
    struct rapl_zones *zones = best_survey(found->sysfs_root);
    if (!zones)
        return NULL;
    explain(zones, &found->notices);
    for (size_t i = 0; i < zones->count; i++) {
        const struct rapl_zone *zone = &zones->list[i];
        if (!is_usable(zones, zone))
            continue;
        struct channel *channel = zone_add(found, zone->id, zone->role, i);
        if (!channel) {
            found->channel_count = 0;
            break;
        }
        channel->counter_unit_j = 1e-6;
        channel->counter_range = zone->range_uj;
    }
    zones_finish(found);
    if (found->channel_count > 0)
        return zones;
    rapl_close(zones);
    return NULL;
}

/* Opened anew each time: that costs microseconds, and survives a host that closes descriptors. */
static enum read_status rapl_read_counter(void *state, size_t handle, size_t route, uint64_t *ticks)
{
    struct rapl_zone *zone = &((struct rapl_zones *)state)->list[handle];
    if (route > 0)
        return READ_UNSUPPORTED;
    int64_t energy_uj = 0;
    enum read_status status = number_file_read(&zone->counter, NULL, &energy_uj);
    if (status != READ_OK)
        return status;
    if (energy_uj < 0 || (zone->range_uj > 0 && (uint64_t)energy_uj > zone->range_uj))
        return READ_FAILED;
    *ticks = (uint64_t)energy_uj;
    return READ_OK;
}

const struct sensor rapl_sensor = {
    .name = "rapl",
    .kinds = ZONE_KINDS,
    .open = rapl_open,
    .close = rapl_close,
    .read_counter = rapl_read_counter,
};
