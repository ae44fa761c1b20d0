/*
 * The seam between hardware and the meter. A back end is one const table: it lists channels and
 * makes raw reads. Choosing among a channel's sources, timing, wraps and gaps are the meter's job.
 */
#ifndef JOULES_SENSOR_SENSOR_H
#define JOULES_SENSOR_SENSOR_H

#include "base/notices.h"
#include "base/text.h"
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
    size_t count, capacity;
};

/* A graphics process that is listed already is left out. False if out of memory. */
bool process_list_add(struct process_list *list, const joules_process *process);

enum { ALIAS_LIMIT = 64 };

struct channel {
    char id[96];
    char name[96];
    char driver_version[80];
    joules_kind kind;
    int index;
    uint64_t aliases;     /* Bit N: the GPU numbered `index` + N is a part behind this one meter. */
    int physical_index;   /* A GPU's number in its driver, counted on from earlier drivers'. */
    char pci_address[16]; /* As sysfs spells it; or empty. */
    size_t handle;        /* The back end's own. */
    bool inside;          /* A part of another channel, so never added to a total. */
    bool shared;          /* Other jobs may own parts of it. */
    bool spare;           /* Counts only if no channel of its kind is measured that is not spare. */
    bool with_cpu;        /* Its figure includes the CPU's, so the two are never added. */
    bool on_module; /* Its sources may refuse to answer for it alone, though it has a sensor. */
    bool leads;     /* A platform that is the total, unless there is a GPU that is not spare. */
    bool can_rest;  /* It can really draw nothing, so 0 W or a still counter is no fault. */
    double power_limit_w; /* 0 if unknown. */
    double max_power_w;   /* A reading above this is nonsense. */

    /* What is known of the model; the meter refines both. */
    int64_t period_ns; /* Between updates; 0 for a counter that is current at every read. */
    int64_t window_ns; /* How much of the past one instant reading averages. */
    int64_t filter_ns; /* If it is a point of a first-order filter instead, the time constant. */
    int64_t slow_period_ns; /* What the period is under some drivers; or 0. */
    /* For power that has no period worth following: how often to sample it. Else 0. */
    int64_t sample_ns;
    /* For power from another program's log: the usual time between its polls. Else 0. */
    int64_t logged_ns;
    /* For a counter that may come in uneven batches: the longest wait for one. Else 0. */
    int64_t batch_ns;

    double counter_unit_j;
    uint64_t counter_range; /* Where the counter wraps; 0 if a decrease means a reset. */
    bool counter_lossy;     /* Reads may destroy energy. */
    bool counter_on_trial;  /* The best source, but only once it has agreed with sampled power. */
    double counter_lap_j;   /* The driver hides a wrap after this much, if read that often; or 0. */
};

/* How old a counter's value may be when it is read. */
static inline double counter_lateness_s(const struct channel *channel)
{
    return channel->period_ns == 0 && channel->batch_ns == 0 ? 0.05 : 1;
}

/* What a back end's open() fills in. */
struct discovery {
    const char *sysfs_root; /* "/sys", or what stands in for it. */
    bool physical; /* Ignore the visibility variables, and number GPUs as the driver does. */
    bool onlooker; /* Include the GPUs that this process can read, but may not compute on. */
    struct channel *channels;
    size_t channel_count, channel_capacity;
    int gpu_total; /* How many GPUs the driver has, visible or not. */
    struct notices notices;
    atomic_uint progress; /* A slow open() bumps this to show that it has not hung. */
};

/* Appends a zeroed channel, valid until the next call. NULL if out of memory. */
struct channel *discovery_add(struct discovery *found);

/* What to find out about a control. */
enum control_aspect { CONTROL_VALUE, CONTROL_RANGE, CONTROL_DEFAULT };

enum { CLOCK_CAPACITY = 1024 };

/*
 * A back end's settings. Each call returns 0, JOULES_ENOTSUP, JOULES_EPERM, JOULES_ERANGE,
 * JOULES_ELOST or JOULES_EDRIVER, and on failure may add the driver's own words to `why`.
 */
struct controls {
    /* Never asked about the clocks: their range comes from the list, and a lock cannot be read. */
    int (*read)(void *state, size_t handle, joules_control control, enum control_aspect aspect,
                joules_range *value, struct text *why);
    /* The value is within range. NULL, which is only for the clocks, lifts the lock. */
    int (*write)(void *state, size_t handle, joules_control control, const joules_range *value,
                 struct text *why);
    /* Stores up to CLOCK_CAPACITY, in any order. Graphics clocks depend on the memory clock. */
    int (*list_clocks)(void *state, size_t handle, joules_control control, double memory_clock_mhz,
                       double *clocks_mhz, size_t *count, struct text *why);
};

struct stamped {
    uint64_t ticks;
    int64_t made_ns; /* It is complete up to this time on the system clock. 0 if not known yet. */
    int64_t seen_ns; /* When it was fetched, which may be before the read that gives it. */
};

struct sensor {
    const char *name;
    unsigned kinds; /* A bit for each joules_kind that it can list. */
    /* Calls go to a vendor's driver and may hang, so each channel gets a thread of its own. */
    bool may_hang;
    bool modelled; /* Its figures are the maker's model, and not a sensor's. */
    /* Reads the same hardware as the sensor before it, so it is tried only if that found none. */
    bool fallback;
    /* For a fallback that is tried only if the user has asked for it; else NULL. */
    bool (*wanted)(void);
    /* Names of the ways to read the counter, ending with NULL. NULL if there is only one. */
    const char *const *counter_routes;
    /* The environment variables that renumber its GPUs, ending with NULL. May be NULL. */
    const char *const *visibility_variables;

    /* A quick look that spares most machines the open(). May be NULL. */
    bool (*plausible)(const char *sysfs_root);
    /* Returns the back end's state; or NULL, with a notice that says why, if it has no channel. */
    void *(*open)(struct discovery *found);
    void (*close)(void *state);

    /* Any of these may be NULL. One channel is never read by two threads at once. */
    enum read_status (*read_power)(void *state, size_t handle, enum power_domain domain,
                                   double *power_w);
    /* The meter uses route 0; the others exist to be compared by the probe. */
    enum read_status (*read_counter)(void *state, size_t handle, size_t route, uint64_t *ticks);
    /* For channels with `batch_ns`. A value that stays while `made_ns` advances is 0 J. */
    enum read_status (*read_stamped)(void *state, size_t handle, struct stamped *value);
    /* Stores up to BUFFER_CAPACITY entries stamped after `after_wall_ns`, oldest first. */
    enum read_status (*read_buffer)(void *state, size_t handle, int64_t after_wall_ns,
                                    struct buffer_entry *entries, size_t *count);

    /* The power of the whole module that a GPU shares with a CPU. The meter never uses it. */
    enum read_status (*read_module)(void *state, size_t handle, bool average, double *power_w);
    /* The driver's own words for the read of power or a counter that just failed on this thread. */
    void (*explain_read)(void *state, struct text *why);

    /* Whether the device is powered down, and a read would wake it. May be NULL. Any thread. */
    bool (*asleep)(void *state, size_t handle);

    /* These run on another thread than the reads above, perhaps at the same time. */

    /* Sets the fields of those groups that it can read, and leaves the others alone. */
    void (*read_telemetry)(void *state, size_t handle, unsigned groups,
                           joules_telemetry *telemetry);
    /* Adds the processes that compute, or those that draw. False if they are unknown. */
    bool (*read_processes)(void *state, size_t handle, bool graphics, struct process_list *list);

    const struct controls *controls; /* May be NULL. */
};

extern const struct sensor apple_sensor;
extern const struct sensor nvml_sensor, rapl_sensor, perf_sensor, relay_sensor;
extern const struct sensor amdgpu_sensor, intel_gpu_sensor, jetson_sensor, grace_sensor,
    arm_server_sensor, cray_sensor;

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

bool port_asleep(const struct port *port);

/* One round of some groups. `processes` may be NULL if they are not among them. */
void port_telemetry(const struct port *port, unsigned groups, int64_t time_ns,
                    joules_telemetry *telemetry, struct process_list *processes);

/* A round and its processes in one allocation. NULL if out of memory. */
joules_telemetry *telemetry_copy(const joules_telemetry *telemetry,
                                 const struct process_list *processes);

enum { SENSOR_LIMIT = 16 };

/* Zeroed, it is every back end, with the GPUs that a framework would see. */
struct hardware_wish {
    char sensor[16]; /* Unless empty, the only back end to open. */
    /* Two drivers' own numbers would collide, so only the first back end with GPUs keeps them. */
    bool physical;
    bool onlooker;
};

struct hardware {
    struct hardware_wish wish;
    int gpu_total;
    bool ran_short; /* Of memory or descriptors, so there may be more than `ports`. */
    struct port *ports;
    size_t port_count, port_capacity;
    void *states[SENSOR_LIMIT];
};

/* Opens every back end, adding to `notices` why any is missing. Returns 0 or JOULES_ENOMEM. */
int hardware_open(struct hardware *hardware, struct notices *notices);
int hardware_open_as(struct hardware *hardware, struct hardware_wish wish, struct notices *notices);
void hardware_close(struct hardware *hardware);

#endif
