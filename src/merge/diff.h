/* Compares a baseline's records with candidates'. docs/reference/reports.md gives the rules. */
#ifndef JOULES_MERGE_DIFF_H
#define JOULES_MERGE_DIFF_H

#include "merge/report.h"

/* What one operand holds: one job, or repeats of a run. */
struct side {
    const char *name;
    struct records records;
    struct report *runs;
    size_t run_count;
    bool complete;
    int failure;                     /* The exit status of a command that failed; or 0. */
    const char *gpus, *power_limits; /* In words. */
    const char
        *unjudged; /* Why it cannot be judged against the baseline, and the remedy; or NULL. */
};

struct change {
    double value;
    double share; /* Of the baseline's value. */
    double noise; /* The most by which equal runs would differ, 95 times in 100. NaN if unknown. */
    bool exceeds_noise;
};

struct diff_row {
    const char *key;   /* For JSON. */
    const char *title; /* For people. */
    const char *unit;
    const char *unit_name;  /* The name of the units that it counts or is divided by; or "". */
    const char *phase;      /* Or NULL. */
    bool is_count;          /* It has no noise. */
    struct change *changes; /* One for each side. The baseline's has only a value. */
};

struct diff {
    struct side *sides;
    size_t side_count;
    const char *scope;
    struct diff_row *rows;
    size_t row_count;
    struct texts notes; /* What makes the comparison less than fair. */
    struct pool pool;
};

/* `paths` ends with NULL. Fails with the cause in `why`; call diff_free() either way. */
bool diff_read(struct diff *diff, char *const *paths, struct report_options options,
               struct text *why);
void diff_free(struct diff *diff);

/* Fills the rows, and each side's `unjudged`. */
void diff_compare(struct diff *diff);

/* The row by which a side is worse than the baseline by more than this share; or NULL. */
const struct diff_row *diff_regression(const struct diff *diff, size_t side, double limit);

#endif
