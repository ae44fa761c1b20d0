/* The machine that this process sees. Counted, because it can be replaced while a call hangs. */
#ifndef NVSIM_SIM_H
#define NVSIM_SIM_H

#include "model.h"

struct sim {
    _Atomic int references;
    _Atomic int init_count;
    _Atomic bool replaced;
    pthread_mutex_t driver_lock; /* Shared by the boards that have slow calls. */
    struct state *states;
    struct gpu gpus[MAX_BOARDS];
    struct config config;
};

/* Reads the environment on first use. */
struct sim *sim_acquire(void);
void sim_release(struct sim *sim);

void sim_uuid(const struct gpu *gpu, int slice, char uuid[NVSIM_TEXT_SIZE]);

__attribute__((format(printf, 1, 2))) _Noreturn void die(const char *format, ...);

#endif
