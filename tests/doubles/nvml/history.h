/*
 * A board's true power: a ring of level changes, each with the energy drawn before it.
 *
 * It lives in shared memory. Readers take no lock, and an entry counts only once `count` says so,
 * so a process that is killed or stopped halfway leaves nothing broken.
 */
#ifndef NVSIM_HISTORY_H
#define NVSIM_HISTORY_H

#include <stdint.h>

enum { HISTORY_SLOTS = 1 << 16, HISTORY_KEPT = 65000 };

struct history {
    _Atomic uint64_t count;
    struct change {
        _Atomic int64_t time_ns;
        _Atomic double power_w, energy_j;
    } changes[HISTORY_SLOTS];
};

struct truth {
    double power_w, energy_j;
};

/* One writer at a time. The first level also holds for all earlier time. */
void history_append(struct history *history, int64_t time_ns, double power_w);

/* The history must not be empty. Both members are NaN for a time that is no longer kept. */
struct truth history_at(const struct history *history, int64_t time_ns);

#endif
