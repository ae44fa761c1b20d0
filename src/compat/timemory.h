/* The parts of the `timemory-nvml` command. */
#ifndef JOULES_COMPAT_TIMEMORY_H
#define JOULES_COMPAT_TIMEMORY_H

#include "base/text.h"
#include "joules.h"
#include "record/flight_recorder.h"

struct timemory_settings {
    bool debug;
    int64_t verbose;
    int64_t buffer_count;
    int64_t max_samples; /* 0 for no limit. */
    int64_t dump_interval;
    double sample_interval_s;
    const char *time_format;
    struct text path; /* The caller frees it. */
    const char *argv0;
    char **command; /* Ends with NULL; empty in daemon mode. */
    double memory_unit_bytes;
    const char *memory_unit;
};

/* Returns the exit status. */
int timemory_run(const struct timemory_settings *settings);

/* ---- timemory_json.c ---- */

/* One measurement of every device. */
struct round {
    struct flight_entry entry;
    int64_t previous_ns; /* The time of the round before, or of the run's start. */
    int64_t time_ns;
    char label[128];
    struct device_round {
        joules_telemetry *telemetry; /* NULL if the driver did not answer. */
        double energy_j; /* Since the start. Like the power, NaN until it has settled. */
        double power_w;  /* Since the round before. */
    } devices[];
};

struct timemory_contents {
    const struct timemory_settings *settings;
    joules_meter *meter;
    const struct flight_entry *oldest; /* Of the rounds. */
};

/* Writes a struct timemory_contents as the whole file. Returns 0 or an errno value. */
int timemory_write_json(int fd, const void *contents);

#endif
