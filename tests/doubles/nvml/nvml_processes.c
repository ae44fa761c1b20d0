/* NVML: the processes on a board, in each of the layouts that drivers have used. */
#include "telemetry.h"

#include <stdio.h>
#include <string.h>

void nvsim_add_process(int index, unsigned pid, uint64_t bytes, const char *name, int graphics)
{
    struct sim *sim = sim_acquire();
    if (index < 0 || index >= sim->config.board_count)
        die("no GPU %d among %d boards", index, sim->config.board_count);
    struct state *state = sim->gpus[index].state;
    state_lock(state);
    if (state->process_count == MAX_PROCESSES)
        die("more than %d processes", MAX_PROCESSES);
    struct process *process = &state->processes[state->process_count++];
    *process = (struct process){pid, bytes, graphics};
    snprintf(process->name, sizeof process->name, "%s", name);
    state_unlock(state);
    sim_release(sim);
}

int get_processes(void *handle, bool graphics, size_t record_bytes, unsigned *count, void *records)
{
    struct call call;
    int status = call_begin(&call, handle, count);
    if (status != SUCCESS)
        return status;
    if (!call.gpu->board->telemetry)
        return call_end(&call, NOT_SUPPORTED);

    struct state *state = call.gpu->state;
    unsigned room = records ? *count : 0;
    *count = 0;
    state_lock(state);
    for (int i = 0; i < state->process_count; i++) {
        const struct process *process = &state->processes[i];
        if (process->graphics != graphics || (*count)++ >= room)
            continue;
        char *record = (char *)records + (*count - 1) * record_bytes;
        memset(record, 0xFF, record_bytes); /* No MIG instance. */
        memcpy(record, &process->pid, sizeof process->pid);
        memcpy(record + 8, &process->bytes, sizeof process->bytes);
    }
    state_unlock(state);
    return call_end(&call, *count > room ? TOO_SMALL : SUCCESS);
}

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses, false, 16)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses, true, 16)

NVSIM_API int nvmlSystemGetProcessName(unsigned pid, char *name, unsigned size)
{
    if (!name || size == 0)
        return BAD_ARGUMENT;
    struct sim *sim = sim_acquire();
    int status = sim->init_count ? NOT_FOUND : UNINITIALISED;
    for (int index = 0; index < sim->config.board_count && status == NOT_FOUND; index++) {
        struct state *state = sim->gpus[index].state;
        state_lock(state);
        for (int i = 0; i < state->process_count; i++)
            if (state->processes[i].pid == pid && state->processes[i].name[0]) {
                snprintf(name, size, "%s", state->processes[i].name);
                status = SUCCESS;
            }
        state_unlock(state);
    }
    sim_release(sim);
    return status;
}
