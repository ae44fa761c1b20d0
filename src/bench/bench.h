/* What the parts of `joules bench` share. */
#ifndef JOULES_BENCH_BENCH_H
#define JOULES_BENCH_BENCH_H

#include "base/notices.h"
#include "process/arguments.h"
#include "render/table.h"
#include "trial/findings.h"

enum { MOST_PARAMETERS = 8, MOST_LIMITS = 100, MOST_VARIANTS = 1000 };

enum { EXPORT_JSON, EXPORT_CSV, EXPORT_MARKDOWN, EXPORT_COUNT };

struct parameter {
    const char *name;
    char *values; /* One after another, each ending with a NUL. */
    size_t count;
};

/* A command, with one value for each parameter that it uses, at one power limit. */
struct variant {
    struct text command, prepare; /* To run. The rest is to show, and has no secrets. */
    struct text shown;            /* The command. */
    struct text job;              /* The command, and the parameters that it does not show. */
    struct text name;             /* The job, and the limit. */
    const char *values[MOST_PARAMETERS]; /* NULL for a parameter that it does not use. */
    double limit_w;                      /* NaN leaves the limit alone. */
    size_t failures;                     /* Measured runs whose failure was ignored. */
};

struct bench {
    struct parameter parameters[MOST_PARAMETERS];
    size_t parameter_count;
    double limits_w[MOST_LIMITS];
    size_t limit_count;
    double slowdown; /* The share by which the best limit may be slower than the highest. */
    const char *prepare;
    const char *units; /* Of a run: a list as typed, or NULL. */
    const char *unit;  /* Their name. */
    int64_t cooldown_ns;
    bool ignore_failure, show_output;
    const char *export_paths[EXPORT_COUNT]; /* NULL for those that are not wanted. */

    struct variant *variants; /* Beside the plan's subjects. A command's limits are adjacent. */
    struct plan plan;
    joules_meter *meter;
    struct notices warnings;
    bool complete;
};

/* ---- variants.c. On bad input, each says why and returns false. ---- */

/* Takes each "--parameter NAME LIST" out of the arguments, since it has two values. */
bool parameters_take(struct bench *bench, int *argc, char **argv);
bool limits_parse(struct bench *bench, const char *list);
bool variants_make(struct bench *bench, char *const *commands);
void variants_free(struct bench *bench);

/* ---- measure.c ---- */

/* Measures the variants, and prints and exports the results. Returns the exit status. */
int bench_measure(struct bench *bench, const struct arguments *arguments);

/* ---- runner.c ---- */

struct bench_devices;

/* Runs the trials, and leaves every power limit as it was. Returns the exit status. */
int bench_run(struct bench *bench, struct bench_devices *devices, bool quiet);

/* ---- results.c ---- */

/* The energy by which variants are compared: a unit's if there are units. Its time is the next. */
enum quantity bench_compared(const struct bench *bench);

/* Against the first variant. */
struct contrast bench_contrast(const struct bench *bench, size_t index, enum quantity quantity);

/* One command's sweep of the power limit. */
struct sweep {
    const struct subject *subjects; /* One for each limit. */
    const struct subject *highest;
    const struct subject *best; /* NULL without energy. */
};

/* The sweep that a variant is part of. */
struct sweep bench_sweep(const struct bench *bench, size_t index);

/* A cell with a mean and its standard deviation, in a unit that suits them; "-" if unknown. */
void results_add_mean(struct table *table, const struct subject *subject, enum quantity quantity);

/*
 * A cell with a ratio to the first variant and its interval; and for energy, or else time, whether
 * it is significant. The first variant's own is empty.
 */
void results_add_ratio(struct table *table, const struct bench *bench, size_t index,
                       enum quantity quantity);

/* A line that says which devices the energy covers, if any was measured. */
void results_add_scope(struct text *out, const struct bench *bench);
void results_add_best(struct text *out, const struct bench *bench, const struct sweep *sweep);
void results_add(struct text *out, const struct bench *bench);

/* ---- export.c ---- */

void export_json(struct text *out, struct bench *bench);
void export_csv(struct text *out, struct bench *bench);
void export_markdown(struct text *out, struct bench *bench);

#endif
