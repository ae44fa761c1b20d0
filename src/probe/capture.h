/*
 * Runs the probe's experiments on one channel, and keeps every reading.
 *
 * Losses show best at steady power, and what the counter sums shows only at varying power. So with
 * a load to start there are two passes, one before it and one under it; otherwise one does both.
 */
#ifndef JOULES_PROBE_CAPTURE_H
#define JOULES_PROBE_CAPTURE_H

#include "base/os.h"
#include "probe/series.h"
#include "sensor/sensor.h"

enum { PROBE_ROUTES = 3, PROBE_RATES = 3 };
enum { PASS_FIRST, PASS_LOADED, PROBE_PASSES };

/* The rates at which the counter is read in search of a loss, slowest first. */
extern const int probe_rates_hz[PROBE_RATES];

struct probe_clock {
    struct clock time;
    int64_t (*thread_cpu_ns)(void);
    void (*sleep_until)(int64_t time_ns);
};

/* The readings of one experiment: from `first` up to, but not including, `end`. */
struct probe_span {
    size_t first, end;
};

struct probe_pass {
    struct probe_series instant, average, counter;
    /* Entries are on the buffer's clock. A drain's value is its newest stamp in ns, or NaN. */
    struct probe_series entries, drains;
    struct probe_span losses[PROBE_ROUTES][PROBE_RATES];
    struct probe_span increments;
    struct probe_span drained, undrained; /* Entries made while the buffer was read, and not. */
};

struct probe_capture {
    const struct port *port;
    const struct probe_clock *clock;
    int64_t duration_ns;
    bool has_load;

    /* Shared with the thread that watches. */
    atomic_bool cancelled, load_ended;
    atomic_uint heartbeat;
    const char *_Atomic activity;

    struct probe_pass passes[PROBE_PASSES];
    int64_t start_ns, buffer_seen_wall_ns;
    size_t buffer_size;
    const char *fault; /* NULL, or why it stopped early. */
};

void probe_capture_pass(struct probe_capture *capture, int pass);
void probe_capture_free(struct probe_capture *capture);

/* Instant power, or the average where there is nothing better. */
const struct probe_series *probe_power(const struct probe_pass *pass);

/* NULL past the last route. */
const char *probe_route_name(const struct port *port, size_t route);

#endif
