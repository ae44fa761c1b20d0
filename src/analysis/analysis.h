/*
 * Turns one device's readings into its curve, and says what to read next. It has no thread, clock
 * or I/O, so the same readings always give the same figures, live or from a record. Not
 * thread-safe.
 */
#ifndef JOULES_ANALYSIS_ANALYSIS_H
#define JOULES_ANALYSIS_ANALYSIS_H

#include "acquire/reading.h"
#include "analysis/curve.h"
#include "analysis/response.h"
#include "sensor/sensor.h"

struct analysis;

struct analysis_setup {
    const struct channel *channel;
    bool costly;        /* A read of its counter takes milliseconds. */
    enum source source; /* The only one to use, or SOURCE_AUTO. */
    int64_t origin_ns;  /* Where the curve begins. */
    int64_t history_ns;
    /* `what` follows the device's name. Only a warning has a `fix`. */
    void (*notify)(void *context, const char *code, const char *what, const char *fix);
    void *context;
};

enum analysis_state {
    ANALYSIS_NEW,
    ANALYSIS_LIVE,
    ANALYSIS_DOWN,   /* Lost, failing or asleep; tried again now and then. */
    ANALYSIS_ABSENT, /* It has no source. */
    ANALYSIS_DONE,
};

/* The counter beside the power readings, over the time in which both were working. */
struct comparison {
    double counter_j;
    double readings_j;
    bool made;
    bool disagrees;
};

struct analysis_status {
    enum analysis_state state;
    enum source source; /* The latest in use; SOURCE_AUTO if none has answered. */
    bool estimate;      /* The readings are the driver's guess. */
    int64_t settled_ns; /* The curve up to here will never change. */
    uint64_t samples;   /* Since the start of the run. */
    struct comparison comparison;
};

/* NULL if out of memory. */
struct analysis *analysis_new(const struct analysis_setup *setup);
void analysis_free(struct analysis *analysis);

void analysis_take(struct analysis *analysis, const struct reading *reading);
void analysis_plan(const struct analysis *analysis, struct request requests[SOURCE_COUNT]);

const struct analysis_status *analysis_status(const struct analysis *analysis);
const struct curve *analysis_curve(const struct analysis *analysis);

/* It sees only a part of the time, and has no source that would reveal a load in step with it. */
bool analysis_is_part_time(const struct analysis *analysis);

/* Keeps every point and sample from that time on, even once it is older than the history. */
void analysis_pin(struct analysis *analysis, int64_t from_ns);

/* ---- bound.c ---- */

struct extent {
    int64_t start_ns;
    int64_t end_ns;
    const struct mark *start_mark; /* Taken before the history was thinned; or NULL. */
    int64_t previous_ns;           /* The end of the last extent like it; or 0. */
    bool whole_run;
    bool settled; /* No more will be learnt of it. */
};

/* One device's figure, with the bound still in parts because they add up differently. */
struct share {
    double energy_j;
    double cut_j;       /* From the two ends; devices that work together err together. */
    double variance_j2; /* From unseen time; independent between devices. */
    double doubt_j;     /* From what is disputed or not yet known. */
    double unseen_j2;   /* That variance before anything else has narrowed it. */
    double power_w;     /* The mean over the time that was measured. */
    bool measured;
    bool complete;
};

struct share analysis_measure(const struct analysis *analysis, const struct extent *extent);

void share_add(struct share *sum, const struct share *share);

/* For what no term describes, such as the rounding of readings and their stamps. */
#define LEAST_ERROR 0.0025

/* The half-width of the 95% interval. */
double share_error_j(const struct share *share);

#endif
