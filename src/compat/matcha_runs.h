/* What `matcha diff` knows of each file. */
#ifndef JOULES_COMPAT_MATCHA_RUNS_H
#define JOULES_COMPAT_MATCHA_RUNS_H

#include "base/quantiles.h"
#include "record/read/records.h"

enum quantity {
    DURATION,
    ENERGY,
    ENERGY_WH,
    AVG_POWER,
    PEAK_POWER,
    STEPS,
    STEP_ENERGY,
    QUANTITIES
};

/* What is unknown is NaN. */
struct compared_run {
    struct records file;
    const struct record *record;
    struct text title;
    struct text gpus; /* Such as "8x H100". */
    double quantities[QUANTITIES];
    double deviation_pct;
    struct name_index metric_names;
    struct quantiles *metrics; /* By their numbers there. */
};

/* Reads a file's last finished run. On failure it has said why. Call run_free() either way. */
bool run_load(struct compared_run *run, char *path);
void run_free(struct compared_run *run);

double run_median(struct compared_run *run, const char *metric);

/* The first name after `name` (NULL for the very first) among all the runs' metrics; or NULL. */
const char *next_metric(const struct compared_run *runs, size_t count, const char *name);

#endif
