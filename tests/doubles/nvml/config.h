/* The NVSIM_ settings and the boards that they name. */
#ifndef NVSIM_CONFIG_H
#define NVSIM_CONFIG_H

#include "nvsim.h"

#include <stdbool.h>

enum { MAX_BOARDS = 64, MAX_SLICES = 7, PATH_SIZE = 1024, ERROR_SIZE = 1280 };
enum { ARCH_UNKNOWN = -1, INIT_HANGS = -1 };

enum { MAX_CURVE_POINTS = 32 };

/* What a workload was measured to take under one power limit. */
struct limit_point {
    double limit_w, time, power_w;
};

/* README.md describes each member, under the name of its override. */
struct board {
    char name[NVSIM_TEXT_SIZE], uuid[NVSIM_TEXT_SIZE];
    int arch, memory_gib, mig;
    double idle_w, limit_w, cpu_w, first_w, gain;
    bool denied, root, telemetry;
    int64_t call_ns, slow_ns;
    double slow_share;

    int64_t rise_ns, fall_ns;
    double overshoot_pct;

    bool heat;
    double heat_s, heat_c_per_w, leak_pct_per_c;

    bool usage, usage_instant, instant, average, gpu_scope, memory_scope;
    int64_t period_ns, window_ns, filter_ns, lag_ns, wander_ns;
    double quantum_w, idle_noise;

    bool counter;
    bool counter_given; /* By an override, rather than by the kind. */
    int64_t counter_period_ns, counter_cost_ns, counter_loss_ns, counter_offset_ns;
    double counter_gain;

    bool buffer, buffer_repeats, buffer_empty, buffer_1970;
    int buffer_size;
    int64_t buffer_period_ns, buffer_window_ns, buffer_filter_ns, buffer_jitter_ns;
    int64_t buffer_late_ns, buffer_skew_ns, buffer_doze_ns, buffer_wake_ns;
    double buffer_gain, buffer_bias_w, buffer_missing, buffer_drift_ppm;

    char curve_text[PATH_SIZE];
    struct limit_point curve[MAX_CURVE_POINTS]; /* From the lowest limit up. */
    int curve_count;

    char file[PATH_SIZE], meter[PATH_SIZE];
    int file_gpu;
};

struct config {
    char state_path[PATH_SIZE];
    bool free_calls;
    double noise_w;
    int64_t jitter_ns;
    int seed, init_error;
    int board_count;
    struct board boards[MAX_BOARDS];
};

/* `settings` has the form of `environ`, and `config` starts zeroed. */
bool config_parse(struct config *config, const char *const *settings, char error[ERROR_SIZE]);

/* Fills in a named kind of board. */
bool board_preset(struct board *board, const char *kind);

/* Writes the message and returns false. */
__attribute__((format(printf, 2, 3))) bool fail(char error[ERROR_SIZE], const char *format, ...);

#endif
