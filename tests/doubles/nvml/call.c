#include "call.h"

#include "clock.h"
#include "random.h"

#include <math.h>

enum { HANDLES_PER_BOARD = 1 + MAX_SLICES };

static const double least_slow_ns = 10e6;

/* Only the addresses matter. */
static char handles[MAX_BOARDS * HANDLES_PER_BOARD];

void *handle_of(int index, int slice)
{
    return &handles[index * HANDLES_PER_BOARD + 1 + slice];
}

static int resolve(struct call *call, const void *handle)
{
    if (call->sim->init_count == 0)
        return UNINITIALISED;
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)handles;
    if (offset >= (uintptr_t)call->sim->config.board_count * HANDLES_PER_BOARD)
        return BAD_ARGUMENT;
    call->index = (int)(offset / HANDLES_PER_BOARD);
    call->slice = (int)(offset % HANDLES_PER_BOARD) - 1;
    call->gpu = &call->sim->gpus[call->index];
    if (call->gpu->board->denied)
        return NO_PERMISSION;
    return call->slice < call->gpu->board->mig ? SUCCESS : BAD_ARGUMENT;
}

static int suffer_fault(const struct call *call)
{
    struct state *state = call->gpu->state;
    int fault;
    while ((fault = state->fault) == FAULT_HANG && !call->sim->replaced)
        clock_nap();
    if (fault == FAULT_LOST || fault == FAULT_HANG)
        return GPU_LOST;
    if (fault != FAULT_FLAKY)
        return SUCCESS;
    /* At random, since every third call could keep step with a caller's own rhythm. */
    uint64_t draw = random_bits(call->gpu->key + 1, state->flaky_calls++) % 6;
    if (draw == 0)
        return TIMEOUT;
    return draw == 1 ? UNKNOWN_ERROR : SUCCESS;
}

static void take_time(const struct call *call, void (*pass)(int64_t), int64_t duration_ns)
{
    if (call->sim->config.free_calls)
        return;
    bool locked = call->gpu->board->slow_share > 0;
    if (locked)
        pthread_mutex_lock(&call->sim->driver_lock);
    if (duration_ns > 0)
        pass(duration_ns);
    if (locked)
        pthread_mutex_unlock(&call->sim->driver_lock);
}

/* The answer may date from either end of a slow call, so neither end's time can be trusted. */
static void wait_for_driver(struct call *call)
{
    const struct gpu *gpu = call->gpu;
    const struct board *board = gpu->board;
    uint64_t key = random_bits(random_bits(gpu->key, STREAM_SLOW), gpu->state->slow_draws++);
    int64_t slow_ns = 0;
    if (random_share(key, 0) < board->slow_share) {
        double least_share = fmin(1, least_slow_ns / board->slow_ns);
        slow_ns = llround(board->slow_ns * pow(least_share, random_share(key, 1)));
    }
    call->late_ns = random_bits(key, 2) % 2 ? slow_ns : 0;
    take_time(call, clock_sleep, slow_ns - call->late_ns);
}

int call_begin_as(struct call *call, const void *handle, unsigned kinds)
{
    *call = (struct call){.sim = sim_acquire()};
    int status = resolve(call, handle);
    if (status != SUCCESS)
        return call_end(call, status);

    for (int kind = 0; kind < CALL_KINDS; kind++)
        if (kinds >> kind & 1)
            call->gpu->state->calls[kind]++;
    status = suffer_fault(call);
    if (status != SUCCESS)
        return call_end(call, status);
    wait_for_driver(call);
    if (!call->sim->config.free_calls)
        clock_spend(call->gpu->board->call_ns);
    return SUCCESS;
}

int call_end(struct call *call, int status)
{
    if (call->late_ns > 0)
        take_time(call, clock_sleep, call->late_ns);
    sim_release(call->sim);
    return status;
}

void call_spend(const struct call *call, int64_t cost_ns)
{
    take_time(call, clock_spend, cost_ns);
}
