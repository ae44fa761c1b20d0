/* The stages of report_build(). This is private to the folder. */
#ifndef JOULES_MERGE_MERGE_H
#define JOULES_MERGE_MERGE_H

#include "merge/report.h"

/* Some of one device's time, which the report takes from one record. */
struct piece {
    size_t device, listed; /* Its number among the report's devices, and among the record's. */
    double from_s, to_s;   /* Since the record's start. */
    double from_j, to_j;   /* The device's energy since the record's start, at those times. */
    double error_j;
};

/* One record, and what it gives to a report. */
struct report_input {
    const struct record *record;
    size_t node;
    size_t *devices; /* The report's number for each of the record's. */
    struct piece *pieces;
    size_t piece_count;
    bool same_scope;  /* Its own totals cover the devices that the report's do. */
    bool meets_scope; /* They cover some of them, so what it could not separate still matters. */
    bool reads_rows;  /* Its steps and windows may be read, even in a large job. */
    /* If it logged steps: the input, maybe itself, whose steps are the job's while it ran. */
    const struct report_input *reference;
    bool counts_units; /* The units of its steps count towards the job's. */
    bool has_shares;   /* Its requests divide energy that is in the total, and no others do. */
};

/* Each stage uses what those before it found. */
void merge_nodes(struct report *report);
void merge_devices(struct report *report, const char *scope);
void merge_pieces(struct report *report);
void merge_activity(struct report *report);
void merge_totals(struct report *report);
void merge_ranks(struct report *report);
void merge_references(struct report *report);
void merge_steps(struct report *report);
void merge_phases(struct report *report);
void merge_units(struct report *report);
void merge_requests(struct report *report);
void merge_peers(struct report *report);
void merge_idle(struct report *report, double given_w);
void merge_ends(struct report *report);
void merge_findings(struct report *report);

/* The most that a GPU may draw when idle; 0 if its limit is unknown. */
double most_idle_w(const struct report_device *device);

/* Gives merge_idle() a sample of the device, which stands for this much time. */
void note_utilization(struct report_device *device, const struct row_device *sample, double time_s);

/* In the order in which they take their energy. */
enum finding_kind {
    FINDING_CHECKPOINT,
    FINDING_EVALUATION,
    FINDING_DATA,
    FINDING_STARTUP,
    FINDING_SHUTDOWN,
    FINDING_BETWEEN_STEPS,
    FINDING_OUTSIDE_STEPS, /* The three above, where the records do not tell them apart. */
    FINDING_IN_PERIODS,
    FINDING_UNUSED = FINDING_IN_PERIODS,
    FINDING_IDLE,
    FINDING_STRAGGLER,
    FINDING_THROTTLED,
    FINDING_KINDS
};

/* Whether they cannot be summed or compared. Units with no name may be of any kind. */
bool units_clash(const struct unit_sum *a, const struct unit_sum *b);

/* The count and the energy are added apart, because ranks that share a device have one energy. */
void units_add_count(struct unit_sum *sum, const struct unit_sum *part);
void units_add_energy(struct unit_sum *sum, double energy_j, double error_j);

/* Adds both, if the part has units. */
void units_add(struct unit_sum *sum, const struct unit_sum *part);

/* Clears the flags of the inputs whose units another input includes. */
void drop_repeated_units(const struct report *report, bool *has_units);

/* Streams a reference's steps. Their `rest` leaves out the `held` devices, which may be NULL. */
void join_steps(const struct report *report, const struct report_input *reference, const bool *held,
                void (*visit)(void *context, const struct report_step *step), void *context);

/* The inputs in the order that `compare` gives their records. Ties stay in order of start. */
struct report_input **sort_inputs(const struct report *report,
                                  int (*compare)(const struct record *, const struct record *));

/* Such as "0-3,7". The numbers ascend, and may repeat. */
const char *number_ranges(struct pool *pool, const int *numbers, size_t count);

__attribute__((format(printf, 2, 3))) void report_warn(struct report *report, const char *format,
                                                       ...);

/* `listed` is the device's number in the input's record. */
static inline bool is_in_total(const struct report *report, const struct report_input *input,
                               size_t listed)
{
    return report->devices[input->devices[listed]].is.in_total;
}

/* Bounds are added whole: errors of like sensors under one load need not be independent. */
static inline void result_add(joules_result *sum, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return;
    sum->error_j = isnan(sum->energy_j) ? error_j : sum->error_j + error_j;
    sum->energy_j = plus(sum->energy_j, energy_j);
}

/* A piece's energy up to the time at which its device had used `energy_j`. */
static inline double piece_until_j(const struct piece *piece, double energy_j)
{
    return fmin(fmax(energy_j, piece->from_j), piece->to_j) - piece->from_j;
}

#endif
