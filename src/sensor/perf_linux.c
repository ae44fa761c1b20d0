/*
 * RAPL through the perf `power` events, for machines where powercap is absent or closed. The kernel
 * widens these counters to 64 bits, so they do not wrap.
 */
#include "base/numbers.h"
#include "sensor/cpu_zone.h"
#include "sensor/shortage.h"
#include "sensor/sysfs.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PMU "%s/bus/event_source/devices/power"

/* Ids are powercap's, so that a zone is the same zone by either interface. */
static const struct {
    const char *name, *id_suffix;
    enum zone_role role;
} events[] = {
    {"energy-pkg", "", ZONE_PACKAGE},       {"energy-cores", "/core", ZONE_CORE},
    {"energy-gpu", "/uncore", ZONE_UNCORE}, {"energy-ram", "/dram", ZONE_DRAM},
    {"energy-psys", NULL, ZONE_PSYS},
};

enum { EVENT_COUNT = sizeof events / sizeof events[0], DIE_LIMIT = 128 };

/* The kernel names one CPU for each package, or for each die of one. */
struct die {
    int cpu;
    uint64_t package, number;
};

struct perf_counters {
    struct die dies[DIE_LIMIT];
    size_t die_count;
    int fds[DIE_LIMIT * EVENT_COUNT];
    uint64_t ids[DIE_LIMIT * EVENT_COUNT];
    size_t fd_count;
};

/*
 * The host program may have closed the descriptor, and opened a file of its own under that number.
 * All events have one inode, so only their ids tell them apart. 0 for any other file.
 */
static uint64_t event_id(int fd)
{
    uint64_t id = 0;
    return ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}

static bool is_ours(const struct perf_counters *counters, size_t index)
{
    return event_id(counters->fds[index]) == counters->ids[index];
}

/* Reads a list such as "0,24" or "0-3". */
static int list_dies(struct perf_counters *counters, const char *root)
{
    char mask[1024];
    int error = sysfs_line(mask, sizeof mask, PMU "/cpumask", root);
    for (char *at = mask, *end; !error && *at; at = end + (*end == ',')) {
        long first = strtol(at, &end, 10), last = first;
        if (end != at && *end == '-')
            last = strtol(end + 1, &end, 10);
        if (end == at || first < 0 || last < first || last > INT32_MAX ||
            (size_t)(last - first) >= DIE_LIMIT - counters->die_count)
            return EINVAL;
        for (long cpu = first; cpu <= last; cpu++) {
            struct die *die = &counters->dies[counters->die_count];
            *die = (struct die){(int)cpu, counters->die_count, counters->die_count};
            counters->die_count++;
            /* Without topology files, each stays a package of its own. */
            sysfs_number(&die->package, "%s/devices/system/cpu/cpu%ld/topology/physical_package_id",
                         root, cpu);
            sysfs_number(&die->number, "%s/devices/system/cpu/cpu%ld/topology/die_id", root, cpu);
        }
    }
    return error;
}

static void format_id(char *id, size_t size, const struct perf_counters *counters,
                      const struct die *die, const char *suffix)
{
    size_t siblings = 0;
    for (size_t i = 0; i < counters->die_count; i++)
        siblings += counters->dies[i].package == die->package;
    if (!suffix)
        snprintf(id, size, "psys");
    else if (siblings > 1)
        snprintf(id, size, "package-%u-die-%u%s", (unsigned)die->package, (unsigned)die->number,
                 suffix);
    else
        snprintf(id, size, "package-%u%s", (unsigned)die->package, suffix);
}

/* Opens one event on every die, if the processor has it. Returns 0 or an errno. */
static int open_event(struct perf_counters *counters, uint32_t type, size_t event,
                      struct discovery *found)
{
    static const char key[] = "event=";
    char line[64], scale[64];
    double scale_j = 0;
    int error =
        sysfs_line(line, sizeof line, PMU "/events/%s", found->sysfs_root, events[event].name);
    if (error)
        return error == ENOENT ? 0 : error;
    if (strncmp(line, key, strlen(key)) != 0)
        return EINVAL;
    error = sysfs_line(scale, sizeof scale, PMU "/events/%s.scale", found->sysfs_root,
                       events[event].name);
    if (error || !amount_parse(scale, &scale_j))
        return error ? error : EINVAL;

    /* The PMU refuses a sample period and every exclude_ bit. */
    struct perf_event_attr attributes = {
        .type = type, .size = sizeof attributes, .config = strtoull(line + strlen(key), NULL, 0)};
    for (size_t i = 0; i < counters->die_count; i++) {
        const struct die *die = &counters->dies[i];
        long fd = syscall(SYS_perf_event_open, &attributes, -1, die->cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0)
            return errno;
        counters->ids[counters->fd_count] = event_id((int)fd);
        counters->fds[counters->fd_count++] = (int)fd;

        char id[64];
        format_id(id, sizeof id, counters, die, events[event].id_suffix);
        struct channel *channel = zone_add(found, id, events[event].role, counters->fd_count - 1);
        if (!channel)
            return ENOMEM;
        channel->counter_unit_j = scale_j;
        if (events[event].role == ZONE_PSYS)
            break; /* Every die reports the same platform. */
    }
    return 0;
}

static void explain(int error, struct notices *notices)
{
    if (error == EACCES || error == EPERM)
        notices_note(
            notices, "perf", "denied",
            "Start the relay (`sudo systemctl enable --now joules-relay`) and set "
            "JOULES_SOCKET=/run/joules/relay.sock, as docs/reference/relay.md sets out; or run "
            "with "
            "CAP_PERFMON. `sudo sysctl kernel.perf_event_paranoid=0` works too, but exposes a "
            "side channel (CVE-2020-8694) to every local user. A container's seccomp "
            "profile must allow perf_event_open.",
            "CPU energy is not measured: this user may not open perf's power events.");
    else if (error)
        notices_note(notices, "perf", "broken",
                     "See whether `perf stat -a -e power/energy-pkg/` works.",
                     "CPU energy is not measured: perf's power events cannot be opened (%s).",
                     strerror(error));
    else
        notices_note(notices, "perf", "absent",
                     "On a physical Intel or AMD machine, run `sudo modprobe rapl`.",
                     "CPU energy is not measured: perf has no power events.");
}

static void perf_close(void *state)
{
    struct perf_counters *counters = state;
    for (size_t i = 0; i < counters->fd_count; i++)
        if (is_ours(counters, i))
            close(counters->fds[i]);
    free(counters);
}

static void *perf_open(struct discovery *found)
{
    uint64_t type;
    if (sysfs_number(&type, PMU "/type", found->sysfs_root) != 0) {
        explain(0, &found->notices);
        return NULL;
    }
    struct perf_counters *counters = shortage_check(calloc(1, sizeof *counters));
    if (!counters)
        return NULL;
    /* All or nothing, so that some of the sockets never pass for the machine. */
    int error = list_dies(counters, found->sysfs_root);
    for (size_t event = 0; event < EVENT_COUNT && !error; event++)
        error = open_event(counters, (uint32_t)type, event, found);
    if (!error && found->channel_count > 0) {
        zones_finish(found);
        return counters;
    }
    explain(error, &found->notices);
    found->channel_count = 0;
    perf_close(counters);
    return NULL;
}

static enum read_status perf_read_counter(void *state, size_t handle, size_t route, uint64_t *ticks)
{
    const struct perf_counters *counters = state;
    if (route > 0)
        return READ_UNSUPPORTED;
    if (!is_ours(counters, handle))
        return READ_LOST;
    uint64_t count;
    ssize_t length = read(counters->fds[handle], &count, sizeof count);
    if (length != sizeof count)
        return length < 0 && errno == EBADF ? READ_LOST : READ_FAILED;
    *ticks = count;
    return READ_OK;
}

const struct sensor perf_sensor = {
    .name = "perf",
    .kinds = ZONE_KINDS,
    .fallback = true,
    .open = perf_open,
    .close = perf_close,
    .read_counter = perf_read_counter,
};
