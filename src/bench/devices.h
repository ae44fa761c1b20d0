/* The measured devices' temperatures, other users and power limits. */
#ifndef JOULES_BENCH_DEVICES_H
#define JOULES_BENCH_DEVICES_H

#include "bench/bench.h"

struct devices {
    joules_machine *machine;
    struct bench_device {
        size_t index; /* In the machine. */
        bool gpu;
        bool busy;
        bool changed;
        joules_range original;
    } * all;
    size_t count;
};

/* These three say why they fail, and return the exit status. */
int devices_open(struct devices *devices, joules_meter *meter, const joules_config *config);
/* Whether each limit is in range, and may be set. Any that was tried is still to be restored. */
int devices_check_limits(struct devices *devices, const struct bench *bench);
int devices_restore_limits(struct devices *devices);

/* Of every GPU; NaN does nothing. Returns a joules_error, and says nothing. */
int devices_set_limit(struct devices *devices, double limit_w);

void devices_read_temperatures(const struct devices *devices, double *temperatures_c);

/* Before any run, and after the last. */
void devices_warn_if_busy(struct devices *devices, struct bench *bench);
void devices_warn_of_interference(const struct devices *devices, struct bench *bench);

void devices_close(struct devices *devices);

#endif
