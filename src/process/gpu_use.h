/*
 * Watches which GPUs a process and its descendants use. A driver's call can hang, so that is done
 * on a thread of its own. A process has one such watch.
 */
#ifndef JOULES_PROCESS_GPU_USE_H
#define JOULES_PROCESS_GPU_USE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { GPU_USE_LIMIT = 64 };

/* In each set, bit N is the GPU that its driver numbers N. */
struct gpu_use {
    bool is_known; /* False until the first look has ended. */
    uint64_t present;
    uint64_t unlisted; /* Their drivers have never listed their processes. */
    uint64_t used;     /* At any look so far. */
    int unseen_pid;    /* One that a driver keeps listing, but that does not exist here; or 0. */
};

/* False if out of threads. */
bool gpu_use_start(pid_t pid, int64_t period_ns);
void gpu_use_set_period(int64_t period_ns);
struct gpu_use gpu_use_latest(void);

/* Waits briefly for the thread to leave the driver. Does nothing if it never started. */
void gpu_use_stop(void);

#endif
