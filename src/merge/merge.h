/* The stages of report_build(). Private to the model. */
#ifndef JOULES_MERGE_MERGE_H
#define JOULES_MERGE_MERGE_H

#include "merge/report.h"

struct taken {
    size_t device; /* Among the report's. */
    struct piece piece;
    double error_j;
};

/* What one record gives to a report. */
struct share {
    const struct record *record;
    size_t node;
    size_t *devices; /* The report's number for each of the record's. */
    struct taken *taken;
    size_t taken_count;
    bool same_scope;  /* Its own totals cover the devices that the report's do. */
    bool reads_rows;  /* Its steps and windows may be read, even in a large job. */
    bool meets_scope; /* They cover some of them, so what it could not separate still matters. */
    /* If it logged steps: the share, maybe itself, whose steps are the job's while it ran. */
    const struct share *lead;
    bool works; /* The units of its steps count towards the job's. */
};

/* Each uses what those before it found. */
void merge_nodes(struct report *report);
void merge_devices(struct report *report, const char *scope);
void merge_pieces(struct report *report);
void merge_activity(struct report *report);
void merge_totals(struct report *report);
void merge_ranks(struct report *report);
void merge_reading(struct report *report);
void merge_leads(struct report *report);
void merge_steps(struct report *report);
void merge_phases(struct report *report);
void merge_work(struct report *report);
void merge_peers(struct report *report);

/* Of the records that have units, keeps those whose units no other record includes. */
void choose_workers(const struct report *report, bool *has_units);

/* `held` marks some of the report's devices, for each step's `rest`; or is NULL. */
void lead_each_step(const struct report *report, const struct share *lead, const bool *held,
                    void (*visit)(void *context, const struct report_step *step), void *context);

/* The part of a row that is in the report's total. */
joules_result share_of_row(const struct report *report, const struct share *share,
                           const struct record_row *row);

/* Such as "0-3,7". The numbers ascend, and may repeat. */
const char *number_ranges(struct pool *pool, const int *numbers, size_t count);

__attribute__((format(printf, 2, 3))) void report_warn(struct report *report, const char *format,
                                                       ...);

/* Bounds are added whole: errors of like sensors under one load need not be independent. */
static inline void result_add(joules_result *sum, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return;
    sum->error_j = isnan(sum->energy_j) ? error_j : sum->error_j + error_j;
    sum->energy_j = plus(sum->energy_j, energy_j);
}

/* A piece's energy up to the time at which its device's count was `energy_j`. */
static inline double piece_until_j(const struct piece *piece, double energy_j)
{
    return fmin(fmax(energy_j, piece->from_j), piece->to_j) - piece->from_j;
}

#endif
