/* What back ends call, and the calls that reach them through a port. */
#include "sensor/sensor.h"

#include "base/os.h"
#include "base/secrets.h"
#include "sensor/shortage.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct channel *discovery_add(struct discovery *found)
{
    if (!RESERVE_OR_NOTE(found->channels, found->channel_capacity, found->channel_count + 1))
        return NULL;
    return memset(&found->channels[found->channel_count++], 0, sizeof *found->channels);
}

/* Root also owns the entries of other users' processes that forbid tracing. */
static bool is_own_process(int pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() &&
           (status.st_uid != 0 || process_kinship(pid) == KIN_OURS);
}

/* A driver's name for a process is its path, or a title that may hold the whole command line. */
static void make_name_public(joules_process *process)
{
    char *name = process->name;
    if (strpbrk(name, " /") && !is_own_process(process->pid)) {
        name[strcspn(name, " ")] = '\0';
        name += base_name(name) - name;
    }
    struct text masked = {0};
    secrets_add_line(&masked, name);
    snprintf(process->name, sizeof process->name, "%s", text_string(&masked));
    text_free(&masked);
}

bool process_list_add(struct process_list *list, const joules_process *process)
{
    for (size_t i = 0; process->graphics && i < list->count; i++)
        if (list->items[i].pid == process->pid)
            return true;
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
        return false;
    list->items[list->count] = *process;
    make_name_public(&list->items[list->count++]);
    return true;
}

enum read_status port_power(const struct port *port, enum power_domain domain, double *power_w)
{
    if (!port->sensor->read_power)
        return READ_UNSUPPORTED;
    return port->sensor->read_power(port->state, port->channel.handle, domain, power_w);
}

enum read_status port_counter(const struct port *port, size_t route, uint64_t *ticks)
{
    if (!port->sensor->read_counter)
        return READ_UNSUPPORTED;
    return port->sensor->read_counter(port->state, port->channel.handle, route, ticks);
}

enum read_status port_buffer(const struct port *port, int64_t after_wall_ns,
                             struct buffer_entry *entries, size_t *count)
{
    *count = 0;
    if (!port->sensor->read_buffer)
        return READ_UNSUPPORTED;
    return port->sensor->read_buffer(port->state, port->channel.handle, after_wall_ns, entries,
                                     count);
}

bool port_asleep(const struct port *port)
{
    return port->sensor->asleep && port->sensor->asleep(port->state, port->channel.handle);
}

void port_telemetry(const struct port *port, unsigned groups, int64_t time_ns,
                    joules_telemetry *telemetry, struct process_list *processes)
{
    const struct sensor *sensor = port->sensor;
    size_t handle = port->channel.handle;
    *telemetry = (joules_telemetry){time_ns, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    if (sensor->read_telemetry)
        sensor->read_telemetry(port->state, handle, groups, telemetry);
    if (!(groups & TELEMETRY_PROCESSES) || !sensor->read_processes ||
        !sensor->read_processes(port->state, handle, false, processes))
        return;
    if (groups & TELEMETRY_GRAPHICS)
        sensor->read_processes(port->state, handle, true, processes);
    telemetry->has_processes = true;
    telemetry->process_count = processes->count;
}

joules_telemetry *telemetry_copy(const joules_telemetry *telemetry,
                                 const struct process_list *processes)
{
    size_t list_bytes = telemetry->process_count * sizeof(joules_process);
    joules_telemetry *copy = malloc(sizeof *copy + list_bytes);
    if (!copy)
        return NULL;
    *copy = *telemetry;
    if (list_bytes > 0)
        copy->processes = memcpy(copy + 1, processes->items, list_bytes);
    return copy;
}
