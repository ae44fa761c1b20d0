/* What changes on a board while it runs. With NVSIM_STATE, every process maps the same copy. */
#ifndef NVSIM_STATE_H
#define NVSIM_STATE_H

#include "config.h"
#include "history.h"
#include "replay.h"

#include <pthread.h>

enum fault { FAULT_NONE, FAULT_LOST, FAULT_FROZEN, FAULT_STUCK, FAULT_HANG, FAULT_FLAKY };
enum call_kind { CALL_COUNTER, CALL_POWER, CALL_BUFFER, CALL_OTHER, CALL_KINDS };
enum { CLOCK_KINDS = 4, MAX_PROCESSES = 64 };

#define NEVER_NS INT64_MIN

struct counter {
    int64_t update_ns; /* The update that shown_j belongs to. */
    int64_t read_ns;
    double shown_j;
    double zero_j; /* The true energy at which it would read 0; lossy reads raise it. */
};

/* Buffer entries keep their stamps when the wall clock is stepped. */
struct wall_map {
    int64_t offset_ns, earlier_offset_ns;
    int64_t stepped_ns, checked_ns;
};

struct process {
    unsigned pid;
    uint64_t bytes;
    bool graphics;
    char name[256];
};

struct state {
    uint64_t layout;       /* Written last: nonzero once the rest is ready. */
    int64_t epoch_ns;      /* Update times count from here. */
    int64_t epoch_wall_ns; /* What a buffer's own clock was set from. */
    _Atomic int fault;
    _Atomic int64_t frozen_ns;
    _Atomic double frozen_w;
    _Atomic int64_t stuck_ns, unstuck_ns; /* The latest spell, whose entries stay in the buffer. */
    _Atomic double stuck_w[SOURCE_BUFFER + 1];
    _Atomic int64_t replay_zero_ns;
    _Atomic bool woken, persistent;
    _Atomic unsigned limit_mw, locked_mhz[CLOCK_KINDS]; /* 0 until set. */
    _Atomic double asked_w;                             /* The load, before a curve scales it. */
    _Atomic uint64_t calls[CALL_KINDS], flaky_calls, slow_draws;
    _Atomic uint64_t event_reasons; /* Beside those that follow from the load. */

    pthread_mutex_t lock; /* For the rest, but for reading the history. */
    int process_count;
    struct process processes[MAX_PROCESSES];
    struct counter counter;
    struct wall_map wall;
    struct history history;
};

/* One state for each board, or NULL with a message in `error`. */
struct state *state_map(const struct config *config, char error[ERROR_SIZE]);
void state_unmap(struct state *states, int count);

void state_init_lock(struct state *state);
void state_lock(struct state *state);
void state_unlock(struct state *state);

#endif
