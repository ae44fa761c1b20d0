/* NVML: power, the energy counter and the sample buffer. */
#include "buffer.h"
#include "clock.h"
#include "telemetry.h"

#include <stdatomic.h>
#include <stdlib.h>

static const double memory_share = 0.12;

/* A smaller change in wall time minus monotonic time is taken for the error of measuring it. */
static const int64_t least_wall_step_ns = 100000;

/* A timer that was never set counts from the machine's start, here 40 days ago. */
static const int64_t unset_timer_ns = INT64_C(40) * 86400 * 1000000000;

static unsigned milliwatts(double power_w)
{
    if (power_w <= 0)
        return 0;
    return power_w < 4e6 ? (unsigned)(power_w * 1000 + 0.5) : UINT32_MAX;
}

static unsigned read_power_mw(const struct gpu *gpu, enum source source, unsigned scope)
{
    const struct board *board = gpu->board;
    if (board->first_w > 0 && !atomic_exchange(&gpu->state->woken, true))
        return milliwatts(board->first_w);
    double power_w = model_power_w(gpu, source, model_time_ns(gpu));
    if (scope == SCOPE_MEMORY)
        return milliwatts(power_w * memory_share);
    return milliwatts(scope == SCOPE_MODULE ? power_w + board->gain * board->cpu_w : power_w);
}

static int read_counter(const struct call *call, uint64_t *energy_mj)
{
    const struct gpu *gpu = call->gpu;
    if (!gpu->board->counter || call->slice >= 0)
        return NOT_SUPPORTED;
    call_spend(call, gpu->board->counter_cost_ns);
    *energy_mj = (uint64_t)(model_read_counter_j(gpu, model_time_ns(gpu)) * 1000 + 0.5);
    return SUCCESS;
}

NVSIM_API int nvmlDeviceGetTotalEnergyConsumption(void *handle, uint64_t *energy_mj)
{
    struct call call;
    int status = energy_mj ? call_begin_as(&call, handle, 1U << CALL_COUNTER) : BAD_ARGUMENT;
    return status == SUCCESS ? call_end(&call, read_counter(&call, energy_mj)) : status;
}

NVSIM_API int nvmlDeviceGetPowerUsage(void *handle, unsigned *power_mw)
{
    struct call call;
    int status = power_mw ? call_begin_as(&call, handle, 1U << CALL_POWER) : BAD_ARGUMENT;
    if (status != SUCCESS)
        return status;
    if (!call.gpu->board->usage || call.slice >= 0)
        return call_end(&call, NOT_SUPPORTED);
    *power_mw = read_power_mw(call.gpu, SOURCE_USAGE, SCOPE_GPU);
    return call_end(&call, SUCCESS);
}

/* The offset is kept, not measured afresh, so that an entry has the same stamp in every call. */
static struct wall_map wall_map_of(struct state *state)
{
    int64_t error_ns, offset_ns = clock_wall_offset_ns(&error_ns), now_ns = clock_now_ns();
    state_lock(state);
    struct wall_map *wall = &state->wall;
    if (wall->checked_ns == NEVER_NS) {
        wall->offset_ns = offset_ns;
    } else if (llabs(offset_ns - wall->offset_ns) > least_wall_step_ns + error_ns) {
        wall->earlier_offset_ns = wall->offset_ns;
        wall->offset_ns = offset_ns;
        wall->stepped_ns = wall->checked_ns + (now_ns - wall->checked_ns) / 2; /* A guess. */
    }
    wall->checked_ns = now_ns;
    struct wall_map copy = *wall;
    state_unlock(state);
    return copy;
}

static uint64_t wall_us(const struct wall_map *wall, int64_t time_ns)
{
    time_ns += time_ns > wall->stepped_ns ? wall->offset_ns : wall->earlier_offset_ns;
    return time_ns > 0 ? (uint64_t)time_ns / 1000 : 0;
}

static int read_power_field(const struct gpu *gpu, struct field *field)
{
    const struct board *board = gpu->board;
    bool instant = field->id == FIELD_INSTANT_POWER;
    const bool scopes[] = {
        [SCOPE_GPU] = board->gpu_scope,
        [SCOPE_MODULE] = board->cpu_w > 0,
        [SCOPE_MEMORY] = board->memory_scope && !instant,
    };
    if (field->scope > SCOPE_MEMORY)
        return BAD_ARGUMENT;
    if (!(instant ? board->instant : board->average) || !scopes[field->scope])
        return NOT_SUPPORTED;
    field->value.uint = read_power_mw(gpu, instant ? SOURCE_INSTANT : SOURCE_AVERAGE, field->scope);
    return SUCCESS;
}

static int read_limit_field(const struct call *call, struct field *field)
{
    bool module = field->scope == SCOPE_MODULE && call->gpu->board->cpu_w > 0;
    if (field->scope != SCOPE_GPU && !module)
        return NOT_SUPPORTED;
    int status = limit_of(call, field->id - FIELD_MIN_LIMIT, &field->value.uint);
    if (status == SUCCESS && module)
        field->value.uint += milliwatts(call->gpu->board->cpu_w);
    return status;
}

static enum call_kind kind_of(unsigned id)
{
    if (id == FIELD_TOTAL_ENERGY || id == FIELD_ENERGY)
        return CALL_COUNTER;
    return id == FIELD_AVERAGE_POWER || id == FIELD_INSTANT_POWER ? CALL_POWER : CALL_OTHER;
}

static int read_field(const struct call *call, struct field *field)
{
    field->value_type = kind_of(field->id) == CALL_COUNTER ? VALUE_U64 : VALUE_UINT;
    if (call->slice >= 0 || (field->id >= FIELD_AVERAGE_POWER && !driver.scoped_power))
        return NOT_SUPPORTED;
    if (kind_of(field->id) == CALL_COUNTER)
        return read_counter(call, &field->value.u64);
    if (kind_of(field->id) == CALL_POWER)
        return read_power_field(call->gpu, field);
    if (field->id >= FIELD_MIN_LIMIT && field->id <= FIELD_ENFORCED_LIMIT)
        return read_limit_field(call, field);
    if (field->id != FIELD_MEMORY_TEMPERATURE || !call->gpu->board->memory_scope)
        return NOT_SUPPORTED;
    field->value.uint = telemetry_of(call).celsius + 6;
    return SUCCESS;
}

NVSIM_API int nvmlDeviceGetFieldValues(void *handle, int count, struct field *fields)
{
    if (!fields || count <= 0)
        return BAD_ARGUMENT;
    unsigned kinds = 0;
    for (int i = 0; i < count; i++)
        kinds |= 1U << kind_of(fields[i].id);
    struct call call;
    int status = call_begin_as(&call, handle, kinds);
    if (status != SUCCESS)
        return status;

    /* A field is stamped with the time of the call, which gives away nothing about updates. */
    struct wall_map wall = wall_map_of(call.gpu->state);
    for (struct field *field = fields; field < fields + count; field++) {
        field->value.u64 = 0;
        field->latency_us = 0;
        field->status = read_field(&call, field);
        field->wall_us = (int64_t)wall_us(&wall, model_time_ns(call.gpu));
    }
    return call_end(&call, SUCCESS);
}

static bool has_own_clock(const struct board *board)
{
    return board->buffer_1970 || board->buffer_skew_ns != 0 || board->buffer_drift_ppm != 0;
}

static uint64_t stamp_us(const struct gpu *gpu, const struct wall_map *wall, int64_t time_ns)
{
    const struct board *board = gpu->board;
    if (!has_own_clock(board))
        return wall_us(wall, time_ns);
    int64_t run_ns = time_ns - gpu->state->epoch_ns;
    int64_t stamp_ns = (board->buffer_1970 ? unset_timer_ns : gpu->state->epoch_wall_ns) +
                       board->buffer_skew_ns + run_ns +
                       (int64_t)(run_ns * board->buffer_drift_ppm / 1e6);
    return stamp_ns > 0 ? (uint64_t)stamp_ns / 1000 : 0;
}

static int drain(const struct gpu *gpu, double extra_w, uint64_t last_seen_us, unsigned *count,
                 struct sample *samples)
{
    struct wall_map wall = wall_map_of(gpu->state);
    int64_t now_ns = model_time_ns(gpu), first, end;
    buffer_range(gpu, now_ns, &first, &end);

    /* Stamps rise unless the wall clock was stepped back, so a seen one ends the search. */
    bool rising = has_own_clock(gpu->board) || wall.earlier_offset_ns <= wall.offset_ns;
    int room = gpu->board->buffer_empty ? 0 : gpu->board->buffer_size;
    int64_t entry = end;
    for (; entry > first && room > 0; entry--) {
        int64_t time_ns = buffer_entry_ns(gpu, entry - 1);
        if (time_ns == NEVER_NS || time_ns > now_ns)
            continue;
        if (rising && stamp_us(gpu, &wall, time_ns) <= last_seen_us)
            break;
        room--;
    }

    unsigned filled = 0;
    for (; entry < end && filled < *count; entry++) {
        int64_t time_ns = buffer_entry_ns(gpu, entry);
        if (time_ns == NEVER_NS || time_ns > now_ns)
            continue;
        struct sample sample = {stamp_us(gpu, &wall, time_ns), {.u64 = 0}};
        if (sample.wall_us <= last_seen_us)
            continue;
        sample.value.uint = milliwatts(buffer_entry_w(gpu, entry, time_ns) + extra_w);
        samples[filled++] = sample;
    }
    *count = filled;
    return filled > 0 ? SUCCESS : NOT_FOUND;
}

NVSIM_API int nvmlDeviceGetSamples(void *handle, int type, uint64_t last_seen_us, int *value_type,
                                   unsigned *count, struct sample *samples)
{
    if (!value_type || !count || (samples && *count == 0))
        return BAD_ARGUMENT;
    struct call call;
    int status = call_begin_as(&call, handle, 1U << CALL_BUFFER);
    if (status != SUCCESS)
        return status;

    const struct board *board = call.gpu->board;
    bool module = type == SAMPLES_MODULE_POWER && board->cpu_w > 0 && driver.scoped_power;
    if (!board->buffer || call.slice >= 0 || (type != SAMPLES_GPU_POWER && !module))
        return call_end(&call, NOT_SUPPORTED);
    *value_type = VALUE_UINT;
    if (!samples) {
        *count = board->buffer_size;
        return call_end(&call, SUCCESS);
    }
    double extra_w = module ? board->gain * board->cpu_w : 0;
    return call_end(&call, drain(call.gpu, extra_w, last_seen_us, count, samples));
}
