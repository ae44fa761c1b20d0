/* What the `matcha` command does with its options. Each subcommand returns the exit status. */
#ifndef JOULES_COMPAT_MATCHA_H
#define JOULES_COMPAT_MATCHA_H

#include "process/arguments.h"

struct matcha_options {
    uint64_t interval_ms;
    bool json;
    const char *output;
    const char *run_id;
    const char *prometheus;
    const char *otlp;
    struct text otlp_headers;
    uint64_t otlp_interval_ms;
    bool summary_gpus;
};

/* A zero stands for the default, which depends on `dashboard`. */
struct matcha_monitor_options {
    uint64_t interval_ms;
    int64_t window_ns;
    bool dashboard;
};

int matcha_run(struct arguments *arguments, const struct matcha_options *options);
int matcha_wrap(struct arguments *arguments, const struct matcha_options *options);
int matcha_monitor(struct arguments *arguments, const struct matcha_monitor_options *given);

/* Applies MATCHA_BACKEND. On failure it has said why. */
bool matcha_choose_backend(joules_config *config);

/* Such as "2x NVIDIA H100 80GB HBM3". */
void matcha_add_gpu_name(struct text *out, const joules_meter *meter);

#endif
