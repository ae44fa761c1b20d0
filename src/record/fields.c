#include "record/fields.h"

#include "base/enum_names.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "meter/state.h"

#include <math.h>

void add_stamp(struct text *row, const char *key, int64_t wall_ns)
{
    json_text(row, key, timestamp(wall_ns, TIMESTAMP_ISO).text);
}

/* Three decimals, and more for a figure that would otherwise lose its digits or read as 0. */
void add_joules(struct text *row, const char *key, double energy_j)
{
    json_number(row, key, energy_j, energy_j < 1e-3 ? 9 : energy_j < 1 ? 6 : 3);
}

void add_count(struct text *row, const char *key, long count)
{
    json_number(row, key, count < 0 ? NAN : (double)count, 0);
}

void add_launch(struct text *row, const struct identity *identity, unsigned left_kinds)
{
    json_text(row, "job", identity->job);
    json_text(row, "launcher", identity->launcher);
    add_count(row, "world_size", identity->world_size);
    add_count(row, "local_rank", identity->local_rank);
    add_count(row, "node_rank", identity->node_rank);
    add_count(row, "node_count", identity->node_count);
    if (identity->requeues > 0)
        json_int(row, "requeues", identity->requeues);
    if (identity->restarts > 0)
        json_int(row, "restarts", identity->restarts);
    if (identity->command_nodes > 1)
        json_int(row, "command_nodes", identity->command_nodes);
    if (!left_kinds)
        return;
    json_begin_array(row, "left_to_other_ranks");
    for (joules_kind kind = 0; kind_name(kind); kind++)
        if (left_kinds & 1U << kind)
            json_text(row, NULL, kind_name(kind));
    json_end_array(row);
}

void add_device_name(struct text *row, const joules_device *device)
{
    json_text(row, "id", device->id);
    json_text(row, "name", device->name);
    json_text(row, "kind", kind_name(device->kind));
    add_count(row, "index", device->index);
}

void add_device(struct text *row, const joules_device *device, const char *source)
{
    add_device_name(row, device);
    json_text(row, "sensor", *device->sensor ? device->sensor : NULL);
    json_text(row, "source", source && *source ? source : NULL);
    json_number(row, "power_limit_w", device->power_limit_w, 3);
    json_bool(row, "in_total", device->in_total);
    json_bool(row, "inside", device->inside);
    json_bool(row, "shared", device->shared);
    json_bool(row, "estimate", device->estimate);
    json_bool(row, "modelled", device->modelled);
}

void add_warnings(struct text *row, joules_meter *meter, const char *more)
{
    json_begin_array(row, "warnings");
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = notices_at(&meter->run.notices, i)); i++)
        if (notice->warning)
            json_text(row, NULL, notice->message);
    if (more)
        json_text(row, NULL, more);
    json_end_array(row);
}

void add_throttle_reasons(struct text *row, unsigned reasons)
{
    json_begin_array(row, "throttle_reasons");
    for (unsigned reason = 1; throttle_name(reason); reason <<= 1)
        if (reasons & reason)
            json_text(row, NULL, throttle_name(reason));
    json_end_array(row);
}

static void add_whole(struct text *row, const char *key, double value)
{
    if (!isnan(value))
        json_int(row, key, (int64_t)fmin(value, 0x1p62));
}

void add_process(struct text *row, const joules_process *process)
{
    json_int(row, "pid", process->pid);
    if (process->name[0])
        json_text(row, "name", process->name);
    add_whole(row, "memory_bytes", process->memory_bytes);
    if (process->graphics)
        json_bool(row, "graphics", true);
}

void add_telemetry(struct text *row, const joules_telemetry *telemetry)
{
    if (!telemetry)
        return;
    if (telemetry->lost)
        json_bool(row, "lost", true);
    add_whole(row, "utilization_pct", telemetry->utilization_pct);
    add_whole(row, "memory_utilization_pct", telemetry->memory_utilization_pct);
    add_whole(row, "memory_total_bytes", telemetry->memory_total_bytes);
    add_whole(row, "memory_free_bytes", telemetry->memory_free_bytes);
    add_whole(row, "memory_used_bytes", telemetry->memory_used_bytes);
    add_whole(row, "temperature_c", telemetry->temperature_c);
    add_whole(row, "graphics_clock_mhz", telemetry->graphics_clock_mhz);
    add_whole(row, "memory_clock_mhz", telemetry->memory_clock_mhz);
    if (!isnan(telemetry->power_limit_w))
        json_number(row, "power_limit_w", telemetry->power_limit_w, 3);
    if (telemetry->has_throttle_reasons)
        add_throttle_reasons(row, telemetry->throttle_reasons);
    if (!telemetry->has_processes)
        return;
    json_begin_array(row, "processes");
    for (size_t i = 0; i < telemetry->process_count; i++) {
        json_begin_object(row, NULL);
        add_process(row, &telemetry->processes[i]);
        json_end_object(row);
    }
    json_end_array(row);
}

void add_beside_steps(struct text *row, const char *key, const joules_result *part)
{
    if (isnan(part->duration_s))
        return;
    json_begin_object(row, key);
    json_number(row, "duration_s", part->duration_s, 6);
    add_joules(row, "energy_j", part->energy_j);
    add_joules(row, "error_j", part->error_j);
    json_bool(row, "complete", part->complete);
    json_end_object(row);
}
