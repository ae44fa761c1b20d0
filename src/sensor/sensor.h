/*
 * The seam between hardware and the meter. A back end is one const table: it lists channels and
 * makes raw reads. Choosing among a channel's sources, timing, wraps and gaps are the meter's job.
 */
#ifndef JOULES_SENSOR_SENSOR_H
#define JOULES_SENSOR_SENSOR_H

#include "base/notices.h"
#include "joules.h"

#include <stdatomic.h>

enum read_status {
    READ_OK,
    READ_UNSUPPORTED, /* The channel has no such source. */
    READ_FAILED,      /* This read failed; the next may work. */
    READ_LOST,        /* The device is gone. */
};

enum power_domain {
    POWER_INSTANT,
    POWER_AVERAGE, /* Over the last second. */
    POWER_MEMORY,
};

struct buffer_entry {
    int64_t wall_ns;
    double power_w;
};

enum { BUFFER_CAPACITY = 256 };

/* What a round of telemetry may read. */
enum {
    TELEMETRY_LOAD = 1 << 0,
    TELEMETRY_THROTTLE = 1 << 1,
    TELEMETRY_LIMIT = 1 << 2,
    TELEMETRY_CLOCKS = 1 << 3,
    TELEMETRY_PROCESSES = 1 << 4,
    TELEMETRY_GRAPHICS = 1 << 5, /* The processes that only draw, as well. */
};

struct process_list {
    joules_process *items;
    size_t count;
};

/* A graphics process that is listed already is left out. False if out of memory. */
bool process_list_add(struct process_list *list, const joules_process *process);

struct channel {
    char id[96];
    char name[96];
    char driver_version[80];
    joules_kind kind;
    int index;
    size_t handle; /* The back end's own. */
    bool inside;
    bool shared;
    double power_limit_w; /* 0 if unknown. */
    double max_power_w;   /* A reading above this is nonsense. */

    /* What is known of the model; the meter refines both. */
    int64_t period_ns; /* Between updates; 0 for a counter that is current at every read. */
    int64_t window_ns; /* How much of the past one instant reading averages. */

    double counter_unit_j;
    uint64_t counter_range; /* Where the counter wraps; 0 if a decrease means a reset. */
    bool counter_lossy;     /* Reads may destroy energy. */
};

/* What a back end's open() fills in. */
struct discovery {
    const char *sysfs_root; /* "/sys", or what stands in for it. */
    struct channel *channels;
    size_t channel_count;
    struct notices notices;
    atomic_uint progress; /* A slow open() bumps this to show that it has not hung. */
};

/* Appends a zeroed channel, valid until the next call. NULL if out of memory. */
struct channel *discovery_add(struct discovery *found);

struct sensor {
    const char *name;
    unsigned kinds; /* A bit for each joules_kind that it can list. */
    /* Calls go to a vendor's driver and may hang, so each channel gets a thread of its own. */
    bool may_hang;
    /* Reads the same hardware as the sensor before it, so it is tried only if that found none. */
    bool fallback;
    /* Names of the ways to read the counter, ending with NULL. NULL if there is only one. */
    const char *const *counter_routes;

    /* Returns the back end's state; or NULL, with a notice that says why, if it has no channel. */
    void *(*open)(struct discovery *found);
    void (*close)(void *state);

    /* Any of these may be NULL. One channel is never read by two threads at once. */
    enum read_status (*read_power)(void *state, size_t handle, enum power_domain domain,
                                   double *power_w);
    /* The meter uses route 0; the others exist to be compared by the probe. */
    enum read_status (*read_counter)(void *state, size_t handle, size_t route, uint64_t *ticks);
    /* Stores up to BUFFER_CAPACITY entries stamped after `after_wall_ns`, oldest first. */
    enum read_status (*read_buffer)(void *state, size_t handle, int64_t after_wall_ns,
                                    struct buffer_entry *entries, size_t *count);

    /* These run on another thread than the three above, perhaps at the same time. */

    /* Sets the fields of those groups that it can read, and leaves the others alone. */
    void (*read_telemetry)(void *state, size_t handle, unsigned groups,
                           joules_telemetry *telemetry);
    /* Adds the processes that compute, or those that draw. False if they are unknown. */
    bool (*read_processes)(void *state, size_t handle, bool graphics, struct process_list *list);
};

extern const struct sensor nvml_sensor, rapl_sensor, perf_sensor;

/* ---- All the back ends together ---- */

/* Whether a back end of this name lists devices of that kind, on a machine that has them. */
bool sensor_offers(const char *name, joules_kind kind);

/* A channel with the means to read it. Absent functions read as READ_UNSUPPORTED. */
struct port {
    struct channel channel;
    const struct sensor *sensor;
    void *state;
};

enum read_status port_power(const struct port *port, enum power_domain domain, double *power_w);
enum read_status port_counter(const struct port *port, size_t route, uint64_t *ticks);
enum read_status port_buffer(const struct port *port, int64_t after_wall_ns,
                             struct buffer_entry *entries, size_t *count);

enum { SENSOR_LIMIT = 16 };

struct hardware {
    struct port *ports;
    size_t port_count;
    void *states[SENSOR_LIMIT];
};

/* Opens every back end, adding to `notices` why any is missing. Returns 0 or JOULES_ENOMEM. */
int hardware_open(struct hardware *hardware, struct notices *notices);
void hardware_close(struct hardware *hardware);

#endif
