/*
 * The data of a meter, which its parts share. Each part uses only those before it in this order:
 * peak, measure, window, account, attribution, refit, settle, requests, ledger, results, meter,
 * sampler.
 */
#ifndef JOULES_METER_STATE_H
#define JOULES_METER_STATE_H

#include "analysis/batching.h"
#include "analysis/request_sums.h"
#include "analysis/scope.h"
#include "meter/names.h"
#include "meter/telemetry.h"

/* How long the tracks get to pass the end of the run. */
#define METER_STOP_WAIT_NS INT64_C(1300000000)

struct meter_settings {
    const struct clock *clock;
    /* Unless NULL, the meter starts no thread, and calls this wherever it would wait for one. */
    void (*drive)(joules_meter *meter, int64_t until_ns);
    const char *gpus;  /* NULL for all. */
    unsigned scope;    /* A bit for each kind; 0 for the default. */
    unsigned required; /* Likewise. */
    enum source source;
    bool memory_power;
    bool all_devices;
    bool keeps_readings; /* For a record to take. */
    int64_t history_ns;
    int64_t interval_ns;
    double step_units, run_units; /* 0 unless given. */
    double idle_w;                /* Of the total; likewise. */
    char unit[UNIT_LENGTH_LIMIT + 1];
    uint64_t max_samples; /* 0 for no limit. */
    struct watch_settings watch;
    /* Unless NULL, asked about each chosen channel. False leaves it to another process. */
    bool (*claim)(void *context, const struct channel *channel);
    void *claim_context;
    struct hardware_wish wish;
};

/* Told of what the ledger has finished with, on the ledger's thread and with no lock held. */
struct listener {
    void *context;
    void (*sample)(void *context, int64_t time_ns);
    void (*window)(void *context, const joules_window *window);
    void (*tick)(void *context, int64_t now_ns); /* At least once a second. */
    void (*request)(void *context, const joules_request *request);
};

/* attribution.h explains its times. */
struct attribution {
    struct account **accounts;
    size_t account_count, account_capacity;
    bool is_per_device; /* Some window was for one device, so their timelines differ. */
    struct cover blind; /* Where windows were summed, and so are on no timeline. */

    int64_t sealed_ns, fitted_ns, passed_ns;
    uint64_t count, fitted_count; /* Of settled windows, now and at the latest fit. */
    struct model *models;         /* For each device, from that fit. */
    struct headway *headway;      /* Likewise, at `passed_ns`. */
    bool has_sharpened;
};

struct window_list {
    joules_window *first;
    joules_window *last;
};

struct ledger {
    pthread_mutex_t lock; /* Never taken to begin or end a window, nor held while writing. */
    /* Also taken to change the accounts' figures, so that a query need not wait for a fit. */
    pthread_mutex_t figures_lock;
    struct window_list waiting;
    struct window_list settled; /* Not yet given to the listener. */
    struct attribution attribution;
    bool is_final;
    uint64_t summed_windows;
    int64_t credited_ns;

    pthread_mutex_t peaks_lock;
    struct curve peaks;

    int64_t sample_ns; /* The next sample row's time. The ledger's thread alone uses it. */
};

struct requests {
    joules_request *_Atomic inbox;
    atomic_int followed; /* Those that have not settled. */
    atomic_bool is_awaited;
    atomic_bool is_final; /* No more will settle. */
    _Atomic uint64_t unfollowed, unfollowed_ended;

    /* The ledger's thread alone uses these. */
    struct batching batching;
    uint64_t unfollowed_seen;
    int64_t crowded_until_ns; /* Before this, some energy was that of unfollowed requests. */

    pthread_mutex_t lock; /* For the rest. */
    struct costs costs;
    struct request_sums sums; /* Of those that have settled. */
};

struct joules_meter {
    /* What beginning and ending a window touches. */
    struct run run;
    unsigned generation; /* Of fork(). */
    joules_window *_Atomic inbox;
    atomic_int credit;        /* How many more windows may be followed one by one. */
    atomic_int late_credit;   /* Likewise, of those that are given long after their start. */
    double step_units;        /* Both NaN unless they are given for the whole run. */
    _Atomic double run_units; /* Withdrawn if the command fails. */
    unsigned char unit;
    bool is_replay;
    void (*drive)(joules_meter *meter, int64_t until_ns);
    struct names names;

    struct hardware hardware;
    struct track *all_tracks; /* Every channel asked for; some turn out to have no source. */
    size_t all_track_count;
    struct track **tracks;           /* Those that do, beside `devices`. */
    const struct channel **channels; /* Likewise. */
    joules_device *devices;
    struct watch *watches; /* Likewise, once the run has started. */
    size_t device_count;
    struct scope_text scope;
    size_t discovery_notices; /* How many of the notices came from finding the sensors. */
    atomic_bool lost_at_start;
    atomic_bool limit_tuned;
    unsigned left_kinds;      /* A bit for each kind of which another process measures a device. */
    struct coverage coverage; /* With those devices, so that the processes agree on overlaps. */
    int64_t origin_ns;        /* Where the curves begin. */
    int64_t interval_ns;
    int64_t first_sample_ns, last_sample_ns;

    struct ledger ledger;
    struct requests requests;
    struct listener listener;
    struct wakeup demand;   /* Wakes the sampler. */
    struct wakeup progress; /* A curve has grown. */
    atomic_bool finished;

    _Atomic double cpu_time_s; /* Of the measured command; NaN if there is none. */
    struct sampler *sampler;
};

static inline bool meter_forked(const joules_meter *meter)
{
    return meter->generation != atomic_load_explicit(&fork_generation, memory_order_relaxed);
}

/* Now, or the end of the run once it is over. */
static inline int64_t meter_now_ns(const joules_meter *meter)
{
    int64_t now_ns = meter->run.clock->now_ns(), stop_ns = meter->run.stop_ns;
    return now_ns < stop_ns ? now_ns : stop_ns;
}

#endif
