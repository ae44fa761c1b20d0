/* The measured devices' temperatures, other users and power limits. */
#ifndef JOULES_BENCH_DEVICES_H
#define JOULES_BENCH_DEVICES_H

#include "bench/bench.h"

/* Starts the guard if there are limits to try, so no thread may exist yet. On failure it says why.
 */
struct bench_devices *devices_new(const struct bench *bench, const joules_config *config);

/* These three say why they fail, and return the exit status. */
int devices_open(struct bench_devices *devices, joules_meter *meter);
/* Whether each limit is in range, and may be set. Any that was tried is still to be restored. */
int devices_check_limits(struct bench_devices *devices, const struct bench *bench);
int devices_restore_limits(struct bench_devices *devices);

/* Of every GPU; NaN does nothing. Returns a joules_error, and says nothing. */
int devices_set_limit(struct bench_devices *devices, double limit_w);

/* Has the guard restore the limits now, and waits for it. Safe in a signal handler. */
void devices_restore_by_guard(const struct bench_devices *devices);

size_t devices_count(const struct bench_devices *devices);
void devices_read_temperatures(const struct bench_devices *devices, double *temperatures_c);

/* Before any run, and after the last. */
void devices_warn_if_busy(struct bench_devices *devices, struct bench *bench);
void devices_warn_of_interference(const struct bench_devices *devices, struct bench *bench);

/* Accepts NULL. */
void devices_free(struct bench_devices *devices);

#endif
