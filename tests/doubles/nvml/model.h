/*
 * What a board's sensors show, computed on demand from its true power or taken from a replay.
 * Callers check that the board has a source before they ask for it.
 */
#ifndef NVSIM_MODEL_H
#define NVSIM_MODEL_H

#include "grid.h"
#include "state.h"

/* Each use of a board's randomness has its own stream. */
enum stream {
    STREAM_PHASE,
    STREAM_ENTRY_PHASE,
    STREAM_JITTER,
    STREAM_ENTRY_JITTER,
    STREAM_INSTANT_NOISE,
    STREAM_AVERAGE_NOISE,
    STREAM_ENTRY_NOISE,
    STREAM_WANDER,
    STREAM_GAPS,
    STREAM_SLOW,
};

struct gpu {
    const struct board *board;
    struct state *state;
    struct replay *replay; /* NULL unless the board is one. */
    uint64_t key;
    double noise_w;
    struct grid updates, counter_updates, entries;
};

void model_init(struct gpu *gpu, const struct config *config, int index, struct state *state);

/* The time that the sensors have reached: now, unless they are frozen. */
int64_t model_time_ns(const struct gpu *gpu);

/* A time as a replay's files count it. */
int64_t model_replay_ns(const struct gpu *gpu, int64_t time_ns);

/* From an arbitrary origin. NaN where it is unknown. */
double model_true_energy_j(const struct gpu *gpu, int64_t time_ns);

/* Whether the load is above idle. */
bool model_busy(const struct gpu *gpu, int64_t time_ns);
bool model_stuck(const struct gpu *gpu, int64_t time_ns);

/* What instant power or the buffer makes of the true power at a time. `tick` picks the noise. */
double model_sense_w(const struct gpu *gpu, enum filter sensor, int64_t tick, int64_t time_ns);

/* For SOURCE_USAGE, SOURCE_INSTANT and SOURCE_AVERAGE. */
double model_power_w(const struct gpu *gpu, enum source source, int64_t time_ns);

/* The mean steady power over the period before the last update, which drives the telemetry. */
double model_load_w(const struct gpu *gpu, int64_t time_ns);
unsigned model_utilisation_pct(const struct gpu *gpu, int64_t time_ns);
double model_temperature_c(const struct gpu *gpu, int64_t time_ns);

/* The share of its full speed at which the power limit lets the load run. */
double model_speed(const struct gpu *gpu, int64_t time_ns);

/* NaN keeps a value. */
void model_change(const struct gpu *gpu, int64_t time_ns, double load_w, double limit_w);

/* On a lossy board, reading changes later readings. */
double model_read_counter_j(const struct gpu *gpu, int64_t time_ns);
void model_reset_counter(const struct gpu *gpu, int64_t time_ns);

#endif
