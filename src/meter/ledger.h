/* The ledger follows windows until the curves have passed them, and keeps the run's accounts. */
#ifndef JOULES_METER_LEDGER_H
#define JOULES_METER_LEDGER_H

#include "analysis/curve.h"
#include "joules.h"
#include "meter/attribution.h"

#include <pthread.h>

struct window_list {
    joules_window *first;
    joules_window *last;
};

struct ledger {
    pthread_mutex_t lock; /* Never taken to begin or end a window, nor held while writing. */
    /* Also taken to change the accounts' figures, so that a query need not wait for a fit. */
    pthread_mutex_t figures_lock;
    struct window_list waiting;
    struct window_list settled; /* Not yet given to the listener. */
    struct attribution attribution;
    bool is_final;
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

/*
 * Settles the windows that the curves have passed, as the next tick would have. A caller must not
 * be held up, so this is false if a fit is due or under way, which is left to the ledger's own
 * thread.
 */
bool ledger_try(joules_meter *meter);

/* settle.c. False if it stopped short of a fit. */
bool settle_until(joules_meter *meter, int64_t horizon_ns, bool may_fit);

#endif
