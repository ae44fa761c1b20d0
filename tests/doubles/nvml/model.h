/*
 * What a board's sensors show, computed on demand from its true power or taken from a replay.
 * Callers check that the board has a source before they ask for it.
 */
#ifndef NVSIM_MODEL_H
#define NVSIM_MODEL_H

#include "replay.h"
#include "state.h"

/* Tick n falls at origin + n periods, give or take its own jitter. n may be negative. */
struct grid {
    int64_t origin_ns, period_ns, jitter_ns;
    uint64_t key;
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

/* For SOURCE_USAGE, SOURCE_INSTANT and SOURCE_AVERAGE. */
double model_power_w(const struct gpu *gpu, enum source source, int64_t time_ns);

/* The true mean over the period before the last update, which drives the telemetry. */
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

/* The buffer holds the entries numbered from *first up to, but not including, *end. */
void model_buffer_range(const struct gpu *gpu, int64_t time_ns, int64_t *first, int64_t *end);
int64_t model_entry_ns(const struct gpu *gpu, int64_t entry);
double model_entry_w(const struct gpu *gpu, int64_t entry);

#endif
