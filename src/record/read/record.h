/*
 * A record and its rows, as they are read. What is unknown is NaN in a double, -1 in an int, and ""
 * in a string unless it says NULL. A result's `start_ns` and units are not used.
 */
#ifndef JOULES_RECORD_READ_RECORD_H
#define JOULES_RECORD_READ_RECORD_H

#include "analysis/costs.h"
#include "analysis/histogram.h"
#include "analysis/scope.h"
#include "base/stats.h"
#include "base/text.h"
#include "carbon/rates.h"
#include "joules.h"
#include "record/read/pool.h"

#include <math.h>
#include <string.h>

enum { MOST_PHASES = 4096 };

/* Units of work, such as tokens, and the energy that went into them. */
struct unit_sum {
    double count;
    const char *name; /* Or "". */
    double energy_j, error_j;
    bool of_run; /* The energy is the whole run's, and not only that of its steps. */
    bool mixed;  /* Units of different kinds have met, so there is no sum. */
};

/* What some steps, or the windows of one name, add up to. Overlap counts once. */
struct sums {
    double count;
    joules_result total;
    double mean_j, mean_error_j; /* Of those that are complete. */
    struct unit_sum units;
    const char *cause; /* Why they cannot be separated from the time around them; or "". */
};

/* The moments of the means of a few long batches of steps or windows, which tell their noise. */
struct batch_moments {
    struct moments energy, duration, power;
};

/* Unlike in a joules_device, the kind is text, since a newer writer may know more kinds. */
struct record_device {
    const char *id, *name, *kind, *sensor, *source;
    int index;
    double power_limit_w;
    bool in_total, inside, shared, estimate, modelled;
    joules_result total;
    double estimated_energy_j;
    unsigned throttle_reasons; /* The limiting JOULES_THROTTLE_ bits that its checks saw. */
    int other_pid;
    struct power_bin *bins; /* Its histogram of power, which older and killed records lack. */
    size_t bin_count;
    double blur_s; /* Of the readings in that. */
};

/* All the windows of one name. */
struct record_phase {
    const char *name;
    double count;
    double start_s; /* Since the record's start, or in a report since the report's. */
    joules_result total;
    bool separable, fitted;
    const char *cause; /* Why it is not separable. Older records do not say. */
    struct unit_sum units;
    struct batch_moments scatter; /* In a report, from its windows. */
};

/* What a `serving` row says that its requests' rows do not. */
struct record_serving {
    struct costs costs;
    double requests, unfollowed_requests;
};

/* What one meter wrote, from its session_start on. Log rotation may spread it over files. */
struct record {
    const char *path; /* Of its first file. */
    const char *run_id, *session, *hostname, *job, *region, *scope;
    const char *writer, *driver_version, *energy_source;
    struct texts command;
    struct texts labels; /* Keys and values, in turn. */
    struct texts warnings;
    int pid, rank, node_rank, world_size, node_count;
    int requeues, restarts, command_nodes;
    bool retried;        /* Its scheduler or launcher made a later attempt. */
    int takeover;        /* From 1 if it only took over devices from a rank that had ended; or 0. */
    unsigned left_kinds; /* A bit for each joules_kind that it left to other ranks. */
    double start_unix_s;
    double interval_s;
    double idle_w;      /* Of its total, if that was given. */
    struct rates rates; /* They have no table: a record that ended holds its mean. */
    struct record_device *devices;
    size_t device_count;
    struct record_phase *phases;
    size_t phase_count;

    bool ended;          /* False if it has no session_end. The figures then run to its last row. */
    joules_result total; /* Its duration is always known. */
    int exit_code;
    bool limit_tuned;
    double estimated_energy_j;
    const char *estimate_model; /* Or NULL. */
    double total_samples, total_steps, summed_windows, lost_rows;
    double energy_per_step_j; /* As matcha has it: the whole total over the number of step rows. */
    struct sums steps;
    joules_result before_steps, after_steps;
    bool sums_stated; /* By its session_end. Otherwise they are its rows', overlap and all. */
    struct unit_sum run_units;
    const struct record_serving *serving; /* From the last such row; or NULL. */

    uint64_t bytes, sample_rows, step_rows, window_rows, request_rows;
    double row_steps, mean_step_duration_s; /* The steps that its rows stand for. */
    size_t run; /* Shared by records that were made together. Runs are numbered in order of time. */
    struct record *next_in_run;

    /* The rest is the reader's own. */
    bool lacks_start, scope_stated;
    bool has_only_total; /* No device has figures of its own, so one stands for the total. */
    struct record_part *first_part;
};

enum row_type {
    ROW_SAMPLE = 1 << 0,
    ROW_STEP = 1 << 1,
    ROW_WINDOW = 1 << 2,
    ROW_PHASE = 1 << 3,
    ROW_START = 1 << 4,
    ROW_END = 1 << 5,
    ROW_REQUEST = 1 << 6,
    ROW_SERVING = 1 << 7,
    ROW_READINGS = 1 << 8,
};

struct row_device {
    double energy_j; /* In a sample, since the record's start. */
    /* The rest is for samples only. Powers are over the interval before. */
    double power_w, peak_power_w;
    double utilization_pct, memory_used_bytes, temperature_c, graphics_clock_mhz;
    unsigned throttle_reasons;
    bool has_throttle_reasons;
    bool complete;
};

struct row_metric {
    const char *name;
    double value;
};

struct record_request {
    const char *id, *model, *outcome;
    joules_share share; /* Its `start_ns` and `outcome` are not used. */
    struct share_terms terms;
    bool has_terms;
};

/* A sample, step, window or request. A sample spans the record so far, so it starts at 0. */
struct record_row {
    enum row_type type;
    double start_s, end_s; /* Since the record's start. */
    bool start_implied;    /* It was worked out from the row's timestamp. */
    double delay_s;        /* How late a step's start or end may have been seen; else 0. */
    int device;            /* The one of the record's that it is for; or -1 for all. */
    joules_result total;
    const struct row_device *devices; /* One for each of the record's devices. */
    const char *name;                 /* A window's. */
    int64_t step;
    double count; /* The steps or windows that the row stands for: 1 or more. */
    double units;
    const char *unit;
    const struct row_metric *metrics;
    size_t metric_count;
    const struct record_request *request; /* A request has only this and its times. */
};

static inline int order(double a, double b)
{
    return (a > b) - (a < b);
}

/* A sum in which NaN is nothing, so that it stays NaN only if nothing is known. */
static inline double plus(double a, double b)
{
    return isnan(a) ? b : isnan(b) ? a : a + b;
}

/* It is rounded to the millisecond, so that a run which ends on the hour stays inside that hour. */
static inline int64_t wall_ns_of(double unix_s)
{
    return llround(fmax(0, fmin(unix_s, 9e9)) * 1e3) * 1000000;
}

static inline joules_result result_unknown(void)
{
    return (joules_result){NAN, NAN, NAN, NAN, NAN, NAN, NAN, .settled = true, .complete = true};
}

static inline struct unit_sum units_unknown(void)
{
    return (struct unit_sum){NAN, "", NAN, NAN};
}

static inline struct sums sums_unknown(void)
{
    return (struct sums){0, result_unknown(), NAN, NAN, units_unknown(), ""};
}

/* An incomplete result has none, because its missing energy would pass for a fall in power. */
static inline double mean_power_w(const joules_result *total)
{
    return total->complete ? total->energy_j / total->duration_s : NAN;
}

static inline double energy_per_unit_j(const struct unit_sum *units)
{
    return units->energy_j / units->count;
}

static inline double error_per_unit_j(const struct unit_sum *units)
{
    return units->error_j / units->count;
}

/* Whether it may be in a total. */
static inline bool device_is_countable(const struct record_device *device)
{
    return !device->inside && !device->estimate && strcmp(device->source, "none") != 0;
}

static inline const char *scope_string(struct pool *pool, unsigned kinds)
{
    return pool_string(pool, scope_text(kinds).names);
}

static inline double record_end_unix_s(const struct record *record)
{
    return record->start_unix_s + record->total.duration_s;
}

/* Whether they ran side by side, rather than in turn with clocks that differ a little. */
static inline bool records_concurrent(const struct record *a, const struct record *b)
{
    double shared_s =
        fmin(record_end_unix_s(a), record_end_unix_s(b)) - fmax(a->start_unix_s, b->start_unix_s);
    return shared_s >= fmin(a->total.duration_s, b->total.duration_s) / 2;
}

#endif
