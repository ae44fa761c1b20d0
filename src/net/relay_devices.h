/* The devices that the relay serves, by zeusd's numbers, and its readings of RAPL. */
#ifndef JOULES_NET_RELAY_DEVICES_H
#define JOULES_NET_RELAY_DEVICES_H

#include "base/duration.h"
#include "joules.h"

#include <pthread.h>

/* Finer readings would let a user recover keys and kernel addresses (PLATYPUS, CVE-2020-8694). */
#define ZONE_SPACING_NS (50 * NS_PER_MS)

enum { UNIT_LIMIT = 64 };

struct zone_reading {
    int error;
    double energy_j;
    int64_t time_ns;
    double power_w; /* Since the reading before; NaN if that failed or was long ago. */
};

struct zone {
    bool present;
    size_t device;
    struct zone_reading last;
};

/* A GPU; or one of RAPL's top zones, which the protocol calls a CPU. */
struct unit {
    unsigned id;
    size_t device;
    bool has_counter;
    struct zone package, dram;
};

struct units {
    const char *noun;
    size_t count;
    struct unit list[UNIT_LIMIT];
};

struct devices {
    joules_machine *machine;
    struct units cpus, gpus;
    pthread_mutex_t lock; /* Of the zones' readings. The rest never changes. */
};

void devices_find(struct devices *devices, joules_machine *machine);

/* A new reading, or the last one again if that is younger than ZONE_SPACING_NS. */
struct zone_reading zone_read(struct devices *devices, struct zone *zone);

/* The unit's place in the list; or `count` if there is none. */
size_t units_find(const struct units *units, uint64_t id);

#endif
