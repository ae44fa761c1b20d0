/* What an analysis is given at its start, and what it says of itself. */
#ifndef JOULES_ANALYSIS_STATUS_H
#define JOULES_ANALYSIS_STATUS_H

#include "acquire/reading.h"
#include "sensor/sensor.h"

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
struct counter_comparison {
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
    struct counter_comparison comparison;
};

#endif
