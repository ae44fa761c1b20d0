/*
 * CPU and memory energy through a relay: `joules serve --socket`, or zeusd from 0.5 on.
 *
 * Our relay repeats a reading for 50 ms, so beside other clients it may give an old one, and says
 * how old. Taken for new, that would move energy between neighbouring readings and invent peaks, so
 * it is brought forward at the latest power. The next reading makes up the difference.
 */
#include "base/duration.h"
#include "base/json_values.h"
#include "base/os.h"
#include "sensor/cpu_zone.h"
#include "sensor/relay_call.h"
#include "sensor/shortage.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The longest that a relay can delay a job's start, and one reading. */
#define OPEN_TIMEOUT_NS (750 * NS_PER_MS)
#define READ_TIMEOUT_NS (250 * NS_PER_MS)
#define REPEAT_NS (50 * NS_PER_MS)
#define FRESH_NS (5 * NS_PER_MS)

enum { COUNTER_LIMIT = 128 };
/* The meter's first read, and those with which it may replace that one. */
enum { FIRST_READS = 3 };

struct relayed_counter {
    uint64_t cpu; /* The relay's number for the package. */
    bool dram;
    uint64_t energy_uj; /* The relay's latest. */
    int64_t time_ns;    /* When the relay read it; 0 before the first. */
    int64_t age_ns;
    double rate_uj_per_ns; /* Between its latest two readings; or 0. */
    int reads;             /* By the meter, up to FIRST_READS. */
    uint64_t ticks;        /* What we report: that, brought forward to the time of the call. */
};

struct relay_client {
    struct sockaddr_un address;
    size_t count;
    struct relayed_counter counters[COUNTER_LIMIT];
};

static void advance(struct relayed_counter *counter, uint64_t energy_uj, int64_t age_ns)
{
    int64_t time_ns = system_clock.now_ns() - age_ns;
    if (counter->time_ns == 0 || energy_uj < counter->energy_uj) {
        counter->ticks = energy_uj; /* The meter sees a restart as a reset. */
    } else if (energy_uj > counter->energy_uj || counter->reads < FIRST_READS) {
        if (energy_uj > counter->energy_uj)
            counter->rate_uj_per_ns = (double)(energy_uj - counter->energy_uj) /
                                      (double)max_ns(time_ns - counter->time_ns, REPEAT_NS);
        double since_uj = fmin(counter->rate_uj_per_ns * (double)age_ns, 1e12);
        uint64_t ticks = energy_uj + (uint64_t)since_uj;
        counter->ticks = ticks > counter->ticks ? ticks : counter->ticks;
    }
    counter->energy_uj = energy_uj;
    counter->time_ns = time_ns;
    counter->age_ns = age_ns;
}

/* Returns 0, ENODATA if the relay has no reading, or as relay_call(). */
static int read_energy(const struct relay_client *relay, struct relayed_counter *counter,
                       int64_t timeout_ns)
{
    char request[128], cpu[24];
    snprintf(cpu, sizeof cpu, "%llu", (unsigned long long)counter->cpu);
    snprintf(request, sizeof request, "GET /cpu/get_cumulative_energy?%s&cpu_ids=%s",
             counter->dram ? "cpu=false&dram=true" : "cpu=true&dram=false", cpu);

    struct reply reply = {0};
    int64_t began_ns = system_clock.now_ns();
    int error = relay_call(&relay->address, request, timeout_ns, &reply);
    /* An age says little if its reply was held up. */
    int64_t took_ns = system_clock.now_ns() - began_ns;
    if (!error && counter->time_ns != 0 && took_ns > FRESH_NS && took_ns < timeout_ns / 2) {
        text_free(&reply.bytes);
        reply = (struct reply){0};
        error = relay_call(&relay->address, request, timeout_ns - took_ns, &reply);
    }
    const char *entry = value_member(reply.body, cpu);
    const char *energy = value_member(entry, counter->dram ? "dram_energy_uj" : "cpu_energy_uj");
    uint64_t energy_uj = 0, age_us = 0;
    if (!error && (reply.status != 200 || !value_number(energy, &energy_uj)))
        error = ENODATA;
    if (!value_number(value_member(entry, counter->dram ? "dram_age_us" : "cpu_age_us"), &age_us) ||
        age_us > REPEAT_NS / NS_PER_US)
        age_us = 0;
    if (!error)
        advance(counter, energy_uj, (int64_t)age_us * NS_PER_US);
    text_free(&reply.bytes);
    return error;
}

static int add_counter(struct relay_client *relay, struct discovery *found, const char *id,
                       enum zone_role role, uint64_t cpu)
{
    for (size_t i = 0; i < found->channel_count; i++)
        if (strcmp(found->channels[i].id, id) == 0 ||
            (relay->counters[i].cpu == cpu && role != ZONE_DRAM))
            return EBADMSG; /* It would count twice. */
    if (relay->count == COUNTER_LIMIT)
        return EBADMSG;
    struct channel *channel = zone_add(found, id, role, relay->count);
    if (!channel)
        return ENOMEM;
    channel->counter_unit_j = 1e-6;
    relay->counters[relay->count++] = (struct relayed_counter){cpu, role == ZONE_DRAM};
    return 0;
}

/*
 * The protocol's CPUs are RAPL's top zones, the whole platform among them. Our relay names each.
 * zeusd does not, so the name is then the kernel's.
 */
static int add_zone(struct relay_client *relay, struct discovery *found, const char *entry)
{
    uint64_t cpu = 0;
    if (!value_number(value_member(entry, "id"), &cpu))
        return EBADMSG;
    bool dram = value_is_true(value_member(entry, "dram_available"));
    char name[40], dram_id[48];
    value_string(value_member(entry, "zone"), name, sizeof name);
    if (!name[0] && zone_kernel_name(found->sysfs_root, cpu, name, sizeof name) != 0)
        snprintf(name, sizeof name, "package-%llu", (unsigned long long)cpu);
    snprintf(dram_id, sizeof dram_id, "%s/dram", name);
    int error = add_counter(relay, found, name, zone_role_of(name), cpu);
    return error || !dram ? error : add_counter(relay, found, dram_id, ZONE_DRAM, cpu);
}

static int list_zones(struct relay_client *relay, struct discovery *found,
                      const struct reply *reply)
{
    if (reply_is_outdated(reply))
        return EPROTONOSUPPORT;
    if (value_is_true(value_member(reply->body, "auth_required")))
        return ENOTSUP;
    const char *cpus = value_member(reply->body, "cpus"), *entry = NULL;
    int error = reply->status == 200 && cpus && *cpus == '[' ? 0 : EBADMSG;
    for (size_t i = 0; !error && (entry = value_item(cpus, i)); i++)
        error = add_zone(relay, found, entry);
    return error;
}

/* An old first reading cannot be brought forward, since no power is known yet: take another. */
static int prime(struct relay_client *relay, int64_t deadline_ns)
{
    int error = 0;
    for (int round = 0; round < 2; round++) {
        bool stale = false;
        for (size_t i = 0; i < relay->count && (!error || error == ENODATA); i++) {
            error = read_energy(relay, &relay->counters[i], deadline_ns - system_clock.now_ns());
            stale |= relay->counters[i].age_ns > FRESH_NS;
        }
        if (!stale || round > 0)
            break;
        sleep_until_ns(system_clock.now_ns() + REPEAT_NS);
    }
    return error == ENODATA ? 0 : error; /* The meter accounts for a gap. */
}

/* Returns 0, ENOTSUP if the relay wants a token, EPROTONOSUPPORT if it is too old, or as
 * relay_call(). */
static int discover(struct relay_client *relay, struct discovery *found)
{
    int64_t deadline_ns = system_clock.now_ns() + OPEN_TIMEOUT_NS;
    struct reply reply = {0};
    int error = relay_call(&relay->address, "GET /discover", OPEN_TIMEOUT_NS, &reply);
    if (!error)
        error = list_zones(relay, found, &reply);
    text_free(&reply.bytes);
    return error ? error : prime(relay, deadline_ns);
}

static void explain(const char *path, int error, struct notices *notices)
{
    struct text why = {0};
    const char *fix = "Run `joules serve --socket` in its place, or zeusd without a signing key.";
    if (error == ENOTSUP)
        text_add(&why, "demands a token, which joules does not send");
    else
        fix = relay_explain(error, &why);
    const char *code = error == EACCES || error == EPERM || error == ENOTSUP ? "denied"
                       : error == EBADMSG || error == EPROTONOSUPPORT        ? "broken"
                                                                             : "unreachable";
    notices_warn(notices, "relay", code, fix, "CPU energy is not measured: the relay at %s %s.",
                 path, text_string(&why));
    text_free(&why);
}

static bool relay_wanted(void)
{
    return relay_named() != NULL;
}

static void *relay_open(struct discovery *found)
{
    const char *path = relay_named();
    struct relay_client *relay = path ? shortage_check(calloc(1, sizeof *relay)) : NULL;
    if (!relay)
        return NULL;
    /* Absolute where that fits, since the host program may change its directory. */
    char absolute[PATH_MAX];
    int error = 0;
    if (!realpath(path, absolute) || relay_address(absolute, &relay->address) != 0)
        error = relay_address(path, &relay->address);
    if (!error)
        error = discover(relay, found);
    if (!error && relay->count > 0) {
        zones_finish(found);
        return relay;
    }
    if (error)
        explain(path, error, &found->notices);
    else
        notices_note(&found->notices, "relay", "absent",
                     "`sudo joules doctor` says why, if the relay runs as root.",
                     "The relay at %s has no CPU counters to offer.", path);
    found->channel_count = 0;
    free(relay);
    return NULL;
}

/* Never READ_LOST: a relay that comes back soon has missed nothing. */
static enum read_status relay_read_counter(void *state, size_t handle, size_t route,
                                           uint64_t *ticks)
{
    struct relay_client *relay = state;
    if (route > 0)
        return READ_UNSUPPORTED;
    struct relayed_counter *counter = &relay->counters[handle];
    int error = read_energy(relay, counter, READ_TIMEOUT_NS);
    /* An old first value would add energy from before the run, and there is no power to bring it
     * forward by. */
    if (!error && counter->reads < FIRST_READS && counter->rate_uj_per_ns == 0 &&
        counter->age_ns > FRESH_NS) {
        sleep_until_ns(counter->time_ns + REPEAT_NS + NS_PER_MS);
        error = read_energy(relay, counter, READ_TIMEOUT_NS);
    }
    counter->reads += counter->reads < FIRST_READS;
    if (error)
        return READ_FAILED;
    *ticks = counter->ticks;
    return READ_OK;
}

const struct sensor relay_sensor = {
    .name = "relay",
    .kinds = ZONE_KINDS,
    .may_hang = true,
    .fallback = true,
    .wanted = relay_wanted,
    .open = relay_open,
    .close = free,
    .read_counter = relay_read_counter,
};
