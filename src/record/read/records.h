/*
 * Reads records: joules' own and matcha's.
 *
 * records_read() goes through the files once, and keeps only how each record began and ended, and
 * where its rows are. A cursor then streams one record's rows, as often as anyone likes. So memory
 * does not grow with a file's length, and a row that nobody asks for is never parsed.
 *
 * What is unknown is NaN in a double, -1 in an int, and "" in a string unless it says NULL.
 */
#ifndef JOULES_RECORD_READ_RECORDS_H
#define JOULES_RECORD_READ_RECORDS_H

#include "base/stats.h"
#include "base/text.h"
#include "carbon/rates.h"
#include "joules.h"
#include "record/read/kinds.h"
#include "record/read/units.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum { RECORD_FORMAT = 1, RECORD_LINE_MIB = 16 };
/* A line's marks are its commas and opening brackets, each of which takes memory to parse. */
enum { RECORD_LINE_MARKS = 500000, RECORDS_IN_FILE = 100000 };

/* Of the means of a few long stretches of steps or windows, from which noise can be judged. */
struct scatter {
    struct moments energy, duration, power;
};

/* What some steps, or the windows of one name, add up to. Overlap counts once. */
struct sums {
    double count;
    joules_result total;
    double mean_j, mean_error_j; /* Of those that are complete. */
    struct unit_sum units;
    const char *cause; /* Why they cannot be separated from the time around them; or "". */
};

/* Energy that is missing would pass for a fall in power. */
static inline double mean_power_w(const joules_result *total)
{
    return total->complete ? total->energy_j / total->duration_s : NAN;
}

struct record_device {
    const char *id, *name, *kind, *sensor, *source;
    int index;
    double power_limit_w;
    bool in_total, inside, shared, estimate, modelled;
    joules_result total;
    double estimated_energy_j;
    unsigned throttle_reasons; /* The limiting JOULES_THROTTLE_ bits that its checks saw. */
    int other_pid;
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
    struct scatter scatter; /* In a report, from its windows. */
};

/* What one process wrote, from its session_start on. Log rotation may spread it over files. */
struct record {
    const char *path; /* Of its first file. */
    const char *run_id, *session, *hostname, *job, *launcher, *region, *scope;
    const char *writer, *driver_version, *energy_source;
    struct texts command;
    struct texts labels; /* Key, value, key, value... */
    struct texts warnings;
    int pid, rank, local_rank, node_rank, world_size, node_count;
    int requeues, restarts, command_nodes;
    bool retried;        /* Its scheduler or launcher made a later attempt. */
    int takeover;        /* From 1 if it only took over devices from a rank that had ended; or 0. */
    unsigned left_kinds; /* A bit for each joules_kind that it left to other ranks. */
    double start_unix_s;
    double interval_s;
    struct rates rates; /* With no table: a record that ended holds its mean. */
    struct record_device *devices;
    size_t device_count;
    struct record_phase *phases;
    size_t phase_count;

    bool ended;          /* False if it has no session_end. The figures then run to its last row. */
    joules_result total; /* Its duration is always known. */
    int exit_code;
    double estimated_energy_j;
    const char *estimate_model; /* Or NULL. */
    double total_samples, total_steps, summed_windows, lost_rows;
    double energy_per_step_j; /* matcha's: the whole total over the number of step rows. */
    uint64_t sample_rows, step_rows, window_rows;
    double row_steps, mean_step_duration_s; /* The steps that its rows stand for. */
    struct sums steps;
    bool sums_stated; /* By its session_end. Otherwise they are its rows', overlap and all. */
    struct unit_sum run_units;

    size_t run; /* Shared by records that were made together. Runs are numbered in order of time. */
    struct record *next_in_run;
    struct record_place *place;
};

struct records {
    struct record **items; /* In order of start. */
    size_t count;
    struct record **runs; /* The first record of each. */
    size_t run_count;
    size_t file_count;
    bool run_by_run;       /* Some file holds several runs. */
    struct texts warnings; /* Damaged lines and skipped files. Cursors may add more. */
    struct sources *sources;
    struct pool pool;
};

struct records_wish {
    const char *run_id; /* Unless NULL, the only run to keep. */
    bool reanalyse; /* The figures come from the readings, and not from the rows that have them. */
};

/*
 * `paths` are files, directories or "-", then NULL. Fails, with the cause and the fix in `why`,
 * unless there is at least one record. Call records_free() either way, and do not move `records`
 * meanwhile.
 */
bool records_read(struct records *records, char *const *paths, struct records_wish wish,
                  struct text *why);
void records_free(struct records *records);

/* A label's value, or NULL. */
const char *record_label(const struct record *record, const char *key);

/* Whether it may be in a total. */
bool device_is_countable(const struct record_device *device);

static inline double record_end_unix_s(const struct record *record)
{
    return record->start_unix_s + record->total.duration_s;
}

/* Side by side, rather than one after the other with clocks that differ a little. */
bool records_concurrent(const struct record *a, const struct record *b);

/* With every figure unknown. */
joules_result result_unknown(void);
struct sums sums_unknown(void);

static inline int order(double a, double b)
{
    return (a > b) - (a < b);
}

/* A sum in which NaN is nothing, so that it stays NaN only if nothing is known. */
static inline double plus(double a, double b)
{
    return isnan(a) ? b : isnan(b) ? a : a + b;
}

/* To the millisecond, as records give times, so that a run which ends on the hour stays inside it.
 */
static inline int64_t wall_ns_of(double unix_s)
{
    return llround(fmax(0, fmin(unix_s, 9e9)) * 1e3) * 1000000;
}

enum row_type {
    ROW_SAMPLE = 1 << 0,
    ROW_STEP = 1 << 1,
    ROW_WINDOW = 1 << 2,
    ROW_PHASE = 1 << 3,
    ROW_START = 1 << 4,
    ROW_END = 1 << 5,
    ROW_READINGS = 1 << 6,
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

/* A sample, step or window. A sample spans the record so far, so it starts at 0. */
struct record_row {
    enum row_type type;
    double start_s, end_s; /* Since the record's start. */
    bool start_implied;    /* By its stamp. */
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
};

struct record_cursor;

/* `types` is some of ROW_SAMPLE, ROW_STEP and ROW_WINDOW. Any number of cursors may be open. */
struct record_cursor *cursor_open(const struct record *record, unsigned types);
/* The next row in the file's order, which lasts until the next call; or NULL. */
const struct record_row *cursor_next(struct record_cursor *cursor);
void cursor_close(struct record_cursor *cursor);

#endif
