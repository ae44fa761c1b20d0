/* The kinds of board, each given by how it differs from an H100 with ideal sensors. */
#include "config.h"

#include <stdio.h>
#include <string.h>

#define MS INT64_C(1000000)

static const int64_t a100_counter_period_ns = 100800000;
static const double usual_slow_share = 0.002;

static const struct board ideal = {
    .name = "NVIDIA H100 80GB HBM3",
    .arch = 9,
    .memory_gib = 80,
    .idle_w = 70,
    .limit_w = 700,
    .gain = 1,
    .telemetry = true,
    .slow_ns = 110 * MS,
    .heat_s = 10,
    .heat_c_per_w = 0.06,
    .leak_pct_per_c = 0.4,
    .usage = true,
    .instant = true,
    .average = true,
    .gpu_scope = true,
    .memory_scope = true,
    .period_ns = 101150000,
    .window_ns = 25 * MS,
    .idle_noise = 1,
    .counter = true,
    .counter_cost_ns = 4 * MS,
    .counter_gain = 1,
    .buffer = true,
    .buffer_size = 120,
    .buffer_period_ns = 20 * MS,
    .buffer_wake_ns = 20 * MS,
    .buffer_gain = 1,
};

static void model(struct board *board, const char *name, int arch, int memory_gib, double limit_w)
{
    snprintf(board->name, sizeof board->name, "%s", name);
    board->arch = arch;
    board->memory_gib = memory_gib;
    board->limit_w = limit_w;
    board->memory_scope = arch >= ideal.arch;
}

static void refuse_power_calls(struct board *board)
{
    board->usage = board->instant = board->average = board->counter = false;
}

/* The traits of an A100 that was recorded under square waves. */
static void add_recorded_traits(struct board *board)
{
    board->slow_share = usual_slow_share;
    board->overshoot_pct = 5;
    board->filter_ns = board->buffer_filter_ns = 13 * MS;
    board->wander_ns = 5 * MS;
    board->quantum_w = 0.25;
    board->idle_noise = 0.125;
    board->counter_period_ns = a100_counter_period_ns;
    board->counter_offset_ns = 15 * MS;
    board->buffer_period_ns = 20120000;
    board->buffer_jitter_ns = 700000;
    board->buffer_late_ns = 2500000;
    board->buffer_missing = 0.1;
}

static bool datacenter_preset(struct board *board, const char *kind)
{
    add_recorded_traits(board);
    if (strcmp(kind, "nobuffer") == 0) {
        board->buffer = false;
    } else if (strcmp(kind, "repeating") == 0) {
        board->buffer_repeats = true;
    } else if (strcmp(kind, "a100") == 0) {
        model(board, "NVIDIA A100-SXM4-80GB", 7, 80, 400);
        board->usage_instant = true;
        board->average = false;
    } else if (strcmp(kind, "gh200") == 0) {
        model(board, "NVIDIA GH200 480GB", 9, 96, 900);
        board->cpu_w = 100;
    } else {
        return strcmp(kind, "datacenter") == 0;
    }
    return true;
}

static void make_geforce(struct board *board)
{
    model(board, "NVIDIA GeForce RTX 4090", 8, 24, 450);
    board->period_ns = board->window_ns = 100 * MS;
    board->counter_loss_ns = 13 * MS;
}

bool board_preset(struct board *board, const char *kind)
{
    *board = ideal;
    if (strcmp(kind, "geforce") == 0) {
        make_geforce(board);
    } else if (strcmp(kind, "dozing") == 0) {
        make_geforce(board);
        board->slow_share = usual_slow_share;
        board->period_ns = 500 * MS;
        board->counter_period_ns = 100 * MS;
        board->buffer_doze_ns = 1000 * MS;
    } else if (strcmp(kind, "pascal") == 0) {
        model(board, "Tesla P100-PCIE-16GB", 4, 16, 250);
        board->period_ns = 20 * MS;
        board->window_ns = 10 * MS;
        board->usage_instant = true;
        board->average = board->counter = board->buffer = false;
    } else if (strcmp(kind, "estimate-only") == 0) {
        model(board, "NVIDIA GeForce RTX 4060", 8, 8, 0);
        refuse_power_calls(board);
        board->buffer_gain = 0.5; /* With the bias, 52 W at a true 12 W. */
        board->buffer_bias_w = 46;
    } else if (strcmp(kind, "jetson") == 0) {
        model(board, "Orin (nvgpu)", 7, 0, 0);
        refuse_power_calls(board);
        board->buffer = board->telemetry = false;
    } else if (strcmp(kind, "replay") == 0) {
        model(board, "", ARCH_UNKNOWN, 80, 0); /* The file may say more. */
        board->counter_period_ns = a100_counter_period_ns;
    } else {
        return strcmp(kind, "ideal") == 0 || datacenter_preset(board, kind);
    }
    return true;
}
