/* The state behind joules_machine, for raw readings and controls. */
#ifndef JOULES_API_MACHINE_H
#define JOULES_API_MACHINE_H

#include "base/os.h"
#include "sensor/sensor.h"

/* A value of a counter, and what it came to once corrected. */
struct raw_count {
    uint64_t ticks;
    int64_t changed_ns; /* When it was first seen; 0 if there is none. */
    double energy_j;
};

struct member {
    joules_device device;
    const struct port *port;

    pthread_mutex_t lock; /* Held over each driver call, and guards what follows. */
    struct raw_count last, before_jump;
    bool counter_refused;                            /* It failed its trial. */
    joules_range graphics_lock_mhz, memory_lock_mhz; /* NaN while there is none of ours. */
};

struct joules_machine {
    unsigned generation; /* Of fork(). */
    struct hardware hardware;
    struct notices notices;
    struct member *members;
    size_t member_count;

    /* The thread that reads counters often enough to see every wrap. */
    pthread_t wrap_watcher;
    atomic_bool watching_wraps, closing;
    struct wakeup wake;
};

/* One public call on a device: call_begin(), the work unless that failed, and call_end(). */
struct device_call {
    struct member *member; /* Locked; or NULL. */
    struct text detail;    /* Why it failed, in the driver's words or ours. */
};

int call_begin(joules_machine *machine, size_t device, struct device_call *call);

/* Words a failure to `verb` the `subject` for joules_last_error(), and returns `error`. */
int call_end(struct device_call *call, int error, const char *verb, const char *subject);

#endif
