/* The ledger follows windows until the curves have passed them, and keeps the run's accounts. */
#ifndef JOULES_METER_LEDGER_H
#define JOULES_METER_LEDGER_H

#include "analysis/curve.h"
#include "joules.h"
#include "meter/sweep.h"

#include <pthread.h>

struct window_list {
    joules_window *first;
    joules_window *last;
};

struct ledger {
    pthread_mutex_t lock; /* Never taken to begin or end a window, nor held while writing. */
    struct window_list waiting;
    struct window_list settled; /* Not yet given to the listener. */
    struct sweep sweep;
    uint64_t steps;
    uint64_t complete_steps;
    double complete_steps_j;
    uint64_t summed_windows;
    int64_t credited_ns;

    pthread_mutex_t peaks_lock;
    struct curve peaks;

    int64_t sample_ns; /* The next sample row's time. The ledger's thread alone uses it. */
};

void ledger_init(struct ledger *ledger);
bool ledger_start(joules_meter *meter);
void ledger_free(joules_meter *meter);

/* Does the periodic work and calls the listener. Returns when it next wants to be called. */
int64_t ledger_tick(joules_meter *meter);

/* Brings the accounts right up to the curves' end. The caller holds the lock. */
void ledger_catch_up(joules_meter *meter);

#endif
