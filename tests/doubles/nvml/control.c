/* The calls of nvsim.h that act on boards. */
#include "buffer.h"
#include "clock.h"
#include "sim.h"

#include <math.h>
#include <string.h>

struct selection {
    struct sim *sim;
    const struct gpu *first, *end;
};

static struct selection select_gpus(int index)
{
    struct sim *sim = sim_acquire();
    int count = sim->config.board_count;
    if (index < -1 || index >= count)
        die("no GPU %d among %d boards", index, count);
    if (index == -1)
        return (struct selection){sim, sim->gpus, sim->gpus + count};
    return (struct selection){sim, sim->gpus + index, sim->gpus + index + 1};
}

/* NULL stands for each board's idle level. */
static void set_level(int index, const double *power_w)
{
    struct selection chosen = select_gpus(index);
    int64_t now_ns = clock_now_ns();
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        model_change(gpu, now_ns, power_w ? *power_w : gpu->board->idle_w, NAN);
    sim_release(chosen.sim);
}

void nvsim_set_power(int index, double watts)
{
    if (!isfinite(watts) || watts < 0)
        die("bad power %g W", watts);
    set_level(index, &watts);
}

void nvsim_set_idle(int index)
{
    set_level(index, NULL);
}

double nvsim_speed(int index)
{
    struct selection chosen = select_gpus(index);
    double speed = chosen.first < chosen.end ? INFINITY : 1;
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        speed = fmin(speed, model_speed(gpu, clock_now_ns()));
    sim_release(chosen.sim);
    return speed;
}

double nvsim_temperature_c(int index)
{
    struct selection chosen = select_gpus(index);
    double temperature_c = NAN;
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        temperature_c = fmax(temperature_c, model_temperature_c(gpu, clock_now_ns()));
    sim_release(chosen.sim);
    return temperature_c;
}

double nvsim_limit_w(int index)
{
    struct selection chosen = select_gpus(index);
    double limit_w = NAN;
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++) {
        unsigned set_mw = gpu->state->limit_mw;
        limit_w = fmin(limit_w, set_mw > 0 ? set_mw / 1e3 : gpu->board->limit_w);
    }
    sim_release(chosen.sim);
    return limit_w;
}

void nvsim_throttle(int index, uint64_t reasons)
{
    struct selection chosen = select_gpus(index);
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        gpu->state->event_reasons = reasons;
    sim_release(chosen.sim);
}

double nvsim_true_energy_j(int index, int64_t monotonic_ns)
{
    struct selection chosen = select_gpus(index);
    double energy_j = 0;
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        energy_j += model_true_energy_j(gpu, monotonic_ns);
    sim_release(chosen.sim);
    return energy_j;
}

static int position(const char *name, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    die("unknown name '%s'", name);
}

static void stick(const struct gpu *gpu, int64_t now_ns)
{
    const struct board *board = gpu->board;
    const bool answers[] = {
        [SOURCE_USAGE] = board->usage,
        [SOURCE_INSTANT] = board->instant,
        [SOURCE_AVERAGE] = board->average,
    };
    struct state *state = gpu->state;
    for (int source = SOURCE_USAGE; source <= SOURCE_AVERAGE; source++)
        state->stuck_w[source] = answers[source] ? model_power_w(gpu, source, now_ns) : 0;
    state->stuck_w[SOURCE_BUFFER] = buffer_newest_w(gpu, now_ns);
    state->stuck_ns = now_ns;
    state->unstuck_ns = INT64_MAX;
}

static void set_fault(const struct gpu *gpu, enum fault fault, int64_t now_ns)
{
    struct state *state = gpu->state;
    if (fault == FAULT_FROZEN && state->fault != FAULT_FROZEN) {
        state->frozen_ns = now_ns;
        state->frozen_w = model_load_w(gpu, now_ns);
    }
    if (fault == FAULT_STUCK && state->fault != FAULT_STUCK)
        stick(gpu, now_ns);
    if (fault != FAULT_STUCK && state->fault == FAULT_STUCK)
        state->unstuck_ns = now_ns;
    state->fault = fault;
}

void nvsim_fault(int index, const char *name)
{
    static const char *const faults[] = {"none", "lost", "frozen", "stuck", "hang", "flaky", NULL};
    struct selection chosen = select_gpus(index);
    int64_t now_ns = clock_now_ns();
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++) {
        if (strcmp(name, "reset") == 0)
            model_reset_counter(gpu, now_ns);
        else
            set_fault(gpu, position(name, faults), now_ns);
    }
    sim_release(chosen.sim);
}

uint64_t nvsim_calls(int index, const char *kind)
{
    static const char *const kinds[] = {"counter", "power", "buffer", "other", "all", NULL};
    int wanted = strcmp(kind, "instant") == 0 ? CALL_POWER : position(kind, kinds);
    struct selection chosen = select_gpus(index);
    uint64_t count = 0;
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        for (int each = 0; each < CALL_KINDS; each++)
            if (wanted == each || wanted == CALL_KINDS)
                count += gpu->state->calls[each];
    sim_release(chosen.sim);
    return count;
}

void nvsim_replay_start(int64_t monotonic_ns_of_time_zero)
{
    struct selection chosen = select_gpus(-1);
    for (const struct gpu *gpu = chosen.first; gpu < chosen.end; gpu++)
        gpu->state->replay_zero_ns = monotonic_ns_of_time_zero;
    sim_release(chosen.sim);
}

int nvsim_gpu_count(void)
{
    struct sim *sim = sim_acquire();
    int count = sim->config.board_count;
    sim_release(sim);
    return count;
}

void nvsim_uuid(int index, int slice, char uuid[NVSIM_TEXT_SIZE])
{
    struct selection chosen = select_gpus(index);
    uuid[0] = '\0';
    if (index >= 0 && slice >= -1 && slice < chosen.first->board->mig)
        sim_uuid(chosen.first, slice, uuid);
    sim_release(chosen.sim);
}
