/*
 * A meter: tracks, and the windows laid over them.
 *
 *   workload's threads     the sampler's threads      the ledger's thread
 *   window.c               track_poll()               ledger_tick()
 *   two clock reads   -->  curves                -->  results, phases, the listener
 *
 * Nothing here starts a thread or reads the system clock; sampler.c does both.
 */
#ifndef JOULES_METER_METER_H
#define JOULES_METER_METER_H

#include "base/text.h"
#include "meter/ledger.h"
#include "meter/names.h"
#include "meter/telemetry.h"

/* Every kind that does not overlap another. */
#define SCOPE_ALL (~0U)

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
};

/* What the channels that could be in a total cover. The sets have a bit for each kind. */
struct coverage {
    unsigned firm, spare;
    unsigned firm_with_cpu, spare_with_cpu;
    bool led;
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
    struct track **tracks; /* Those that do, beside `devices`. */
    joules_device *devices;
    struct watch *watches; /* Likewise, once the run has started. */
    size_t device_count;
    char scope[32];
    size_t discovery_notices; /* How many of the notices came from finding the sensors. */
    bool lost_at_start;
    unsigned left_kinds;      /* A bit for each kind of which another process measures a device. */
    struct coverage coverage; /* With those devices, so that the processes agree on overlaps. */
    int64_t origin_ns;        /* Where the curves begin. */
    int64_t interval_ns;
    int64_t first_sample_ns, last_sample_ns;

    struct ledger ledger;
    struct listener listener;
    struct wakeup demand;   /* Wakes the sampler. */
    struct wakeup progress; /* A curve has grown. */
    atomic_bool finished;

    double cpu_time_s; /* Of the measured command; NaN if there is none. */
    struct sampler *sampler;
    struct session *session; /* The public API's own state. */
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

/* ---- meter.c: the life cycle, in order. On failure `why` gives the cause and the fix. ---- */

/* Finds the channels. *meter is set even on failure, unless out of memory. */
int meter_create(const struct meter_settings *settings, joules_meter **meter, struct text *why);
/* Once each track has been polled: settles on the devices and the scope, and starts the run. */
int meter_start(joules_meter *meter, const struct meter_settings *settings, struct text *why);
/* Ends the run. False if it had ended already. */
bool meter_stop(joules_meter *meter);
/* Once the tracks are done or given up: makes every figure final. */
void meter_finish(joules_meter *meter);
void meter_free(joules_meter *meter);

/* The parts of the first two that need no hardware. `chosen` is NULL for every port. */
joules_meter *meter_new(const struct meter_settings *settings);
int meter_add_tracks(joules_meter *meter, const struct port *ports, size_t count,
                     const bool *chosen, int64_t origin_ns);
int meter_begin_run(joules_meter *meter, const struct meter_settings *settings);

/* ---- selection.c ---- */

void coverage_add(struct coverage *coverage, const struct channel *channel);
int select_devices(joules_meter *meter, const struct meter_settings *settings, struct text *why);

/* ---- measure.c: figures from curves ---- */

/* What the attribution makes of a span on one device. */
struct sharpened {
    double shift_j;
    double error_j;      /* Infinite if it has no bound of its own. */
    double explained_j2; /* The part of the curve's variance that no longer applies. */
};

struct span {
    int64_t start_ns;
    int64_t end_ns;
    const struct mark *start_marks; /* Taken before the history was thinned; or NULL. */
    int64_t previous_ns;            /* The end of the last span like it; or 0. */
    bool whole_run;
    bool energy_only; /* Spares the search for the peak, which is slow over a long span. */
    int only;         /* The one device to measure, plus 1; or 0. */
    const struct sharpened *sharpened; /* For each device; or NULL. */
    bool is_clipped;                   /* More was asked for, but lies outside the run. */
};

/* Either result may be NULL. */
void measure(joules_meter *meter, const struct span *span, joules_result *total,
             joules_result *devices);
/* NAN if it was not measured. */
double measure_device_j(joules_meter *meter, size_t index, const struct span *span);
void measure_marks(joules_meter *meter, int64_t time_ns, struct mark *marks);
/* The plain curve's energy; 0 where nothing was measured. */
double measure_plain_j(joules_meter *meter, size_t device, struct stretch stretch);

/* The latest time, up to now, about which nothing more will be learnt. */
int64_t meter_horizon_ns(joules_meter *meter);

/* Makes the sampler keep the curves fresh for a while. */
void meter_hurry(joules_meter *meter);
/* As wakeup_wait(), on the meter's clock. */
void meter_sleep(joules_meter *meter, struct wakeup *wakeup, unsigned seen, int64_t deadline_ns);
/* Blocks until every window that ended by `time_ns` has settled. */
int meter_await(joules_meter *meter, int64_t time_ns, int64_t timeout_ns);

/* ---- peak.c: the highest total power ---- */

double peak_total_w(joules_meter *meter, int64_t start_ns, int64_t end_ns);
/* Notes the peak since the last call, before the curves are thinned. */
void peak_advance(joules_meter *meter, int64_t horizon_ns);

/* ---- phases.c ---- */

/* A name's figures so far. The caller holds `figures_lock`; `run` is the run's total. */
joules_phase phase_of(joules_meter *meter, const struct name *name, const joules_result *run,
                      joules_mean *mean);

/* ---- summary.c ---- */

/* Its total includes a device whose figures are a model. */
bool meter_is_modelled(const joules_meter *meter);

/* Fills in all but `run_id` and `output_path`. It cannot fail: a job's last words rest on it. */
void meter_summarise(joules_meter *meter, joules_summary *summary, joules_result *devices);

#endif
