#include "sim.h"

#include "clock.h"
#include "random.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t current_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim *current;

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("nvsim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static void lock(void)
{
    pthread_mutex_lock(&current_lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&current_lock);
}

/* Recursive, because a virtual clock may play another process's calls while one of ours waits. */
static void init_driver_lock(struct sim *sim)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&sim->driver_lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static void after_fork_in_child(void)
{
    if (current) {
        current->init_count = 0;
        /* A private lock may have been copied while held, by a thread that the child lacks. */
        init_driver_lock(current);
        if (!current->config.state_path[0])
            for (int gpu = 0; gpu < current->config.board_count; gpu++)
                state_init_lock(&current->states[gpu]);
    }
    unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock, unlock, after_fork_in_child);
}

static void destroy(struct sim *sim)
{
    for (int gpu = 0; gpu < sim->config.board_count; gpu++)
        replay_free(sim->gpus[gpu].replay);
    if (sim->states)
        state_unmap(sim->states, sim->config.board_count);
    free(sim);
}

static struct sim *allocate(void)
{
    struct sim *sim = calloc(1, sizeof *sim);
    if (!sim)
        die("out of memory");
    sim->references = 1;
    init_driver_lock(sim);
    return sim;
}

static bool start_boards(struct sim *sim, char *error)
{
    struct config *config = &sim->config;
    for (int gpu = 0; gpu < config->board_count; gpu++) {
        if (!config->boards[gpu].file[0])
            continue;
        sim->gpus[gpu].replay = replay_load(&config->boards[gpu], error);
        if (!sim->gpus[gpu].replay)
            return false;
    }
    sim->states = state_map(config, error);
    if (!sim->states)
        return false;
    for (int gpu = 0; gpu < config->board_count; gpu++)
        model_init(&sim->gpus[gpu], config, gpu, &sim->states[gpu]);
    return true;
}

/* With the lock held. */
static void install(struct sim *sim)
{
    if (current) {
        current->replaced = true;
        sim_release(current);
    }
    current = sim;
}

/* With the lock held. */
static const char *configure(const char *const *settings)
{
    static _Thread_local char error[ERROR_SIZE];
    struct sim *sim = allocate();
    if (!config_parse(&sim->config, settings, error) || !start_boards(sim, error)) {
        destroy(sim);
        return error;
    }
    install(sim);
    return NULL;
}

static void configure_from_environment(void)
{
    const char *error = configure((const char *const *)environ);
    if (error)
        die("%s", error);
}

struct sim *sim_acquire(void)
{
    lock();
    if (!current)
        configure_from_environment();
    struct sim *sim = current;
    sim->references++;
    unlock();
    return sim;
}

void sim_release(struct sim *sim)
{
    if (--sim->references == 0)
        destroy(sim);
}

const char *nvsim_configure(const char *const *settings)
{
    lock();
    const char *error = configure(settings);
    unlock();
    return error;
}

void nvsim_reconfigure(void)
{
    lock();
    configure_from_environment();
    unlock();
}

void nvsim_use_clock(int64_t (*now_ns)(void), int64_t (*wall_ns)(void), void (*spend_ns)(int64_t))
{
    lock();
    clock_replace(now_ns, wall_ns, spend_ns);
    if (current && !current->config.state_path[0]) {
        char error[ERROR_SIZE];
        struct sim *sim = allocate();
        sim->config = current->config;
        if (!start_boards(sim, error))
            die("%s", error);
        install(sim);
    }
    unlock();
}

void sim_uuid(const struct gpu *gpu, int slice, char uuid[NVSIM_TEXT_SIZE])
{
    if (slice < 0 && gpu->board->uuid[0]) {
        snprintf(uuid, NVSIM_TEXT_SIZE, "%s", gpu->board->uuid);
        return;
    }
    uint64_t high = random_bits(~gpu->key, slice), low = random_bits(high, 0);
    snprintf(uuid, NVSIM_TEXT_SIZE, "%s-%08x-%04x-%04x-%04x-%012llx", slice < 0 ? "GPU" : "MIG",
             (unsigned)(high >> 32), (unsigned)(high >> 16 & 0xffff), (unsigned)(high & 0xffff),
             (unsigned)(low >> 48), (unsigned long long)(low & UINT64_C(0xffffffffffff)));
}
