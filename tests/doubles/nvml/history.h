/*
 * A board's true power: a ring of changes of load or limit, each with the state that it began in.
 *
 * It lives in shared memory. Readers take no lock, and an entry counts only once `count` says so,
 * so a process that is killed or stopped halfway leaves nothing broken.
 */
#ifndef NVSIM_HISTORY_H
#define NVSIM_HISTORY_H

#include "heat.h"
#include "transient.h"

#include <stdint.h>

enum { HISTORY_SLOTS = 1 << 16, HISTORY_KEPT = 65000 };

struct moment {
    struct truth steady;
    struct transient transient;
    int64_t woke_ns, dozes_ns; /* The latest spell of load, with the rest that ends it. */
};

enum { MOMENT_WORDS = sizeof(struct moment) / sizeof(uint64_t) };

struct history {
    struct heat heat; /* Set before the first change, as are the dynamics. */
    struct dynamics dynamics;
    _Atomic uint64_t count;
    struct change {
        _Atomic int64_t time_ns;
        _Atomic uint64_t moment[MOMENT_WORDS];
    } changes[HISTORY_SLOTS];
};

/* One writer at a time. NaN keeps a value. The first change also holds for all earlier time. */
void history_append(struct history *history, int64_t time_ns, double load_w, double limit_w);

/* The history must not be empty. The steady state is NaN for a time that is no longer kept. */
struct moment history_at(const struct history *history, int64_t time_ns);

#endif
