#include "call.h"

#include "clock.h"
#include "random.h"

enum { HANDLES_PER_BOARD = 1 + MAX_SLICES };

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

int call_begin_as(struct call *call, const void *handle, unsigned kinds)
{
    call->sim = sim_acquire();
    int status = resolve(call, handle);
    if (status != SUCCESS)
        return call_end(call, status);

    for (int kind = 0; kind < CALL_KINDS; kind++)
        if (kinds >> kind & 1)
            call->gpu->state->calls[kind]++;
    status = suffer_fault(call);
    if (status != SUCCESS)
        return call_end(call, status);
    call_spend(call, call->gpu->board->call_ns);
    return SUCCESS;
}

int call_end(struct call *call, int status)
{
    sim_release(call->sim);
    return status;
}

void call_spend(const struct call *call, int64_t cost_ns)
{
    if (!call->sim->config.free_calls)
        clock_spend(cost_ns);
}
