/*
 * The figures of some records, merged: one run, the ranks of a job, or all that was given.
 *
 * Devices are joined by identity. Each moment of a device is taken from one record, as a piece, so
 * that time which overlaps counts once and time which does not is added. Unknowns are as in
 * record.h.
 */
#ifndef JOULES_MERGE_REPORT_H
#define JOULES_MERGE_REPORT_H

#include "analysis/request_sums.h"
#include "carbon/footprint.h"
#include "record/read/records.h"

/* idle.c says when a GPU has these. */
struct device_idle {
    double power_w;
    bool is_given;
    double time_s, mean_w; /* Near that power. */
    double busy_w;
    struct power_bin resting, lightly_busy; /* Its flat samples, by their utilisation. */
};

struct report_device {
    struct record_device is; /* The identity, with the merged figures and `in_total`. */
    const char *label;       /* Such as "gpu0", or "node3:gpu0" if there are several nodes. */
    size_t node;
    size_t piece_count;        /* 0 if it was never measured. */
    double throttled_s;        /* From samples. */
    double slowed_s, slowed_j; /* Likewise, but not by its power limit; or 0. */
    struct device_idle idle;
    double peer_ratio; /* A GPU's power over the median of those of its model. */
    bool unlike_peers;
};

struct report_node {
    const char *hostname;
    const char *ranks;   /* Such as "0-7". */
    size_t device_count; /* In the total. */
    joules_result total;
    double step_duration_s;       /* The mean. */
    double time_ratio;            /* Its time, per step or in all, over the nodes' median. */
    double power_ratio;           /* Likewise its power per device. */
    bool straggler, unlike_peers; /* By those two ratios. */
};

/* One step row of the whole job, with the energy of every device in the total. */
struct report_step {
    const struct record *record;  /* The one whose steps are followed. */
    const struct record_row *row; /* Its row: the number, count and metrics. */
    double start_s;               /* Since the report's start. */
    joules_result total;          /* For all the `row->count` steps. */
    joules_result rest;           /* For steps.c: the part that no record's own sums hold. */
    struct unit_sum units;        /* The units of all the ranks, with no energy. */
};

/* How a figure varies from one step row to the next. */
struct spread {
    double mean; /* Over steps. The rest is over rows. */
    double median, p05, p95, least, most, deviation;
    double trend;       /* The change from start to end along a fitted line, over the mean. */
    bool trend_is_real; /* It exceeds the noise. */
};

struct report_costly {
    int64_t step;
    double count, start_s;
    double energy_j, error_j, duration_s; /* Per step. */
};

enum { REPORT_COSTLIEST = 5 };

struct report_steps {
    double rows;      /* 0 if there are none. */
    struct sums sums; /* From the whole fit, where the records have it. */
    double outside_energy_j;
    joules_result before, after; /* The first step, and the last. */
    double row_error_j;          /* The mean bound of a single step. */
    struct spread step_energy_j, step_duration_s;
    struct batch_moments scatter;
    struct report_costly costliest[REPORT_COSTLIEST];
    size_t costliest_count;
};

struct request_spread {
    double mean, median, p05, p95, p99;
};

/* The complete requests that had about the same number open: 1, 2, 3 to 4, 5 to 8 and so on. */
struct report_crowd {
    double count, energy_j;
    struct token_energy tokens;
};

enum { REPORT_CROWDS = 13 };

/* `total`, `idle_j` and `unexplained_j` add up to the report's total. */
struct report_serving {
    double count; /* 0 if there are no requests. */
    double cancelled, failed, uncounted, unfollowed;
    double unknown_caches; /* Requests with a prompt's length, but not how much was cached. */
    double prompt_tokens, cached_tokens, output_tokens; /* NaN if no request has that count. */
    joules_result total;        /* Only its energy, its bound and `complete` are used. */
    double idle_j, open_idle_j; /* For the whole run, and while some request was open. */
    double unexplained_j;
    bool includes_idle; /* Some server was never seen idle. */
    struct token_energy tokens;
    struct request_spread each[2]; /* Joules per complete request, without and with idle. */
    struct report_crowd *crowds;   /* REPORT_CROWDS of them, if there are requests. */
};

struct report_kind {
    const char *name;
    joules_result total; /* Of its measured devices that do not lie inside another. */
    bool in_total;
};

/* Of the devices in the total. */
struct report_idle {
    double power_w;
    double above_j, above_error_j;
    double blur_s; /* Of the GPUs' slowest readings. A stall under twice this may be missed. */
    bool is_given;
};

/* Where energy might be saved. No joule is in two of them. */
struct report_finding {
    const char *code, *title, *next_step;
    double time_s, energy_j, error_j;
};

enum { REPORT_FINDINGS = 5 };

struct report {
    const struct record **records; /* In order of start. */
    size_t record_count;
    const char *scope;
    double start_unix_s, end_unix_s;
    joules_result total; /* Its duration leaves out time that no record covers. */
    double estimated_energy_j;
    const char *estimate_model; /* Or NULL. */
    bool is_modelled;           /* The total includes a device that is. */
    struct report_kind *kinds;
    size_t kind_count;
    struct report_device *devices; /* By node, then as the records list them. */
    size_t device_count;
    struct report_node *nodes;
    size_t node_count;
    struct report_idle idle;
    struct report_finding *findings; /* Those that matter, with the most energy first. */
    size_t finding_count;
    double unexplained_j; /* Outside steps, and in no period with a known cause. */
    struct report_steps steps;
    struct report_serving serving;
    struct unit_sum units; /* The runs' own units if they were given, or else the steps'. */
    struct record_phase *phases;
    size_t phase_count;
    int *missing_ranks, *killed_ranks;
    size_t missing_rank_count, killed_rank_count;
    bool lacks_part;             /* A rank or node is absent from every step and phase. */
    bool phases_partial;         /* They cover only some of the devices in the total. */
    bool detailed;               /* False if a large job's steps and samples were left unread. */
    struct texts warnings;       /* The records' own, and why the total is incomplete. */
    struct report_input *inputs; /* One for each record. */
    struct pool *pool;           /* A child of the records' pool. */
};

#define REPORT_ALL_RUNS SIZE_MAX

enum report_depth {
    REPORT_AUTO,   /* Details, unless the records are of several nodes and large. */
    REPORT_TOTALS, /* Reads only the rows that totals need. */
    REPORT_DETAILS,
};

struct report_options {
    const char *scope; /* Such as "gpu,cpu" or "all"; NULL for the records' own. */
    enum report_depth depth;
    double idle_w; /* Of the devices in the total, in place of what the records say; or 0. */
};

/* `run` is below records->run_count, or REPORT_ALL_RUNS. records_free() also frees the report. */
void report_build(struct report *report, struct records *records, size_t run,
                  struct report_options options);
void report_free(struct report *report);

/* Streams the job's steps, in order. */
void report_each_step(const struct report *report,
                      void (*visit)(void *context, const struct report_step *step), void *context);

/* One window row. It is its record's alone, and is not joined with those of other ranks. */
struct report_window {
    const struct record *record;
    const struct record_row *row;
    double start_s;      /* Since the report's start. */
    joules_result total; /* Of the record's devices that are in the report's total. */
    const int64_t *step; /* The record's step row that it lies in; NULL unless there is just one. */
};

/* Streams the windows, record by record. */
void report_each_window(const struct report *report,
                        void (*visit)(void *context, const struct report_window *window),
                        void *context);

/* One request, with its share by its record's last fit. It lasts until the visit returns. */
struct report_request {
    const struct record *record;
    struct record_request is;
    double start_s; /* Since the report's start. */
};

/* Streams the requests record by record, and within a record as they settled. */
void report_each_request(const struct report *report,
                         void (*visit)(void *context, const struct report_request *request),
                         void *context);

/* A device's energy between two of its samples, or between one and the edge of a piece. */
struct report_interval {
    size_t device;       /* Among the report's. */
    double from_s, to_s; /* Since the report's start. */
    double energy_j;
    const struct row_device *sample; /* The one that ends it, with peak and telemetry; or NULL. */
    const struct record *record;
};

/*
 * Streams every device's intervals, record by record, and within a record in order of time. A
 * device's intervals never overlap, and add up to its energy. This parses every sample.
 */
void report_each_interval(const struct report *report,
                          void (*visit)(void *context, const struct report_interval *interval),
                          void *context);

/*
 * Streams the single readings in a span since the report's start, as intervals with no sample.
 * Records that keep no readings give none. It analyses each record from its start up to `to_s`.
 */
void report_each_reading(const struct report *report, double from_s, double to_s,
                         void (*visit)(void *context, const struct report_interval *interval),
                         void *context);

/*
 * Stores the total's energy from the report's start up to each time: 0 before the start, and the
 * total after the end. Times ascend.
 */
void report_energy_until(const struct report *report, const double *times_unix_s, size_t count,
                         double *energy_j);

/*
 * The report's carbon and cost. Rates that are `given` replace the records' own. The texts last as
 * long as the report. Fails, with the cause in `why`, if a table does not cover the records.
 */
bool report_footprint(struct report *report, const struct rates *given, joules_footprint *footprint,
                      struct text *why);

/* The string at this offset in struct record if all the records that have one agree; or NULL. */
const char *report_common(const struct report *report, size_t offset);
#define REPORT_COMMON(report, member) report_common(report, offsetof(struct record, member))

/* Such as "8x NVIDIA H100"; "" if there is no GPU. */
const char *report_gpus(struct pool *pool, const struct report *report);

/* Adds a sentence for the steps, and for the phases of each cause, that are not separable. */
void report_inseparable(const struct report *report, struct texts *sentences, struct pool *pool);

/* Adds a sentence if the GPUs' readings are too slow to show a stall of 100 ms. */
void report_unseen_stalls(const struct report *report, struct texts *sentences, struct pool *pool);

/* The first that is not 0, else 0; or -1 if none is known. Retried attempts do not count. */
int report_exit_code(const struct report *report);

/* A tuner lowered the power limit in one of its records. */
bool report_is_tuned(const struct report *report);
/* Ties go to the earlier phase, so it is true of no more than `count`. */
bool report_phase_is_among_costliest(const struct report *report, size_t index, size_t count);

#endif
