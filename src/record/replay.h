/*
 * A meter with no hardware, which takes a record's readings and windows and writes its rows again.
 */
#ifndef JOULES_RECORD_REPLAY_H
#define JOULES_RECORD_REPLAY_H

#include "acquire/reading.h"
#include "analysis/curve.h"
#include "meter/names.h"
#include "record/writer.h"
#include "sensor/sensor.h"

struct replay_device {
    struct channel channel;
    bool in_total, estimate;
};

/* Times are since the start of the run. */
struct replay_window {
    const char *name; /* NULL for a step. */
    int64_t start_ns, end_ns;
    uint64_t gap;    /* A step's. */
    uint64_t summed; /* As the row has it; or 0. */
    int64_t summed_ns;
    double units;
    const char *unit; /* Or "". */
    int device;       /* Or ALL_DEVICES. */
    bool is_clipped;
    int64_t start_delay_ns, end_delay_ns; /* A step's. */
};

struct replay_setup {
    const struct replay_device *devices;
    size_t device_count;
    enum source source;
    int64_t origin_ns, start_ns, history_ns, interval_ns; /* On the recorded clock. */
    int64_t start_wall_ns;
    bool lost_at_start;
    struct description description;
    const struct replay_window *windows;
    size_t window_count;
    const int64_t *samples_ns; /* Since the start, in order. */
    size_t sample_count;
    /* Takes each new row. `number` counts the windows and then the samples; else it is SIZE_MAX. */
    void (*take)(void *context, size_t number, const struct text *row);
    void *context;
    double run_units; /* Or 0. */
};

struct replay;

/* NULL if out of memory. The setup's arrays must outlive it, and a thread has one at a time. */
struct replay *replay_new(const struct replay_setup *setup);
void replay_free(struct replay *replay);

/* False if the text is not readings that a meter could have made. */
bool replay_readings(struct replay *replay, size_t device, const char *letters);

/* The device's curve, on the recorded clock, and the time up to which it has settled. */
const struct curve *replay_curve(const struct replay *replay, size_t device, int64_t *settled_ns);

/* For readings and rounds of telemetry that the caller makes, in order of time. */
void replay_take(struct replay *replay, size_t device, const struct reading *reading);
void replay_telemetry(struct replay *replay, size_t device, const joules_telemetry *telemetry);

/* Writes a sample that the setup does not list. False if the curves have yet to reach its time. */
bool replay_sample(struct replay *replay, int64_t elapsed_ns);

/* Every reading up to this time since the start has been given. */
void replay_advance(struct replay *replay, int64_t elapsed_ns);

/* Ends the run, and writes the phases and session_end. */
void replay_finish(struct replay *replay, int64_t duration_ns);

#endif
