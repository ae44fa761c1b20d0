/* A device's counter, power and telemetry, read on the caller's thread. */
#include "api/machine.h"

#include "analysis/unwrap.h"
#include "sensor/counter_trial.h"

#include <math.h>
#include <stdlib.h>

static int error_of(enum read_status status)
{
    static const int errors[] = {[READ_UNSUPPORTED] = JOULES_ENOTSUP,
                                 [READ_FAILED] = JOULES_EDRIVER,
                                 [READ_LOST] = JOULES_ELOST};
    return errors[status];
}

static int end_read(struct device_call *call, int error, const char *subject)
{
    const struct port *port = call->member ? call->member->port : NULL;
    if (error && error != JOULES_ENOMEM && port && port->sensor->explain_read)
        port->sensor->explain_read(port->state, &call->detail);
    return call_end(call, error, "read", subject);
}

/* ---- Energy ---- */

/* The energy since an earlier count; NaN if the device cannot have drawn that much. */
static double advance_j(const struct channel *channel, const struct raw_count *from, uint64_t ticks,
                        int64_t now_ns)
{
    if (from->changed_ns == 0)
        return NAN;
    return unwrap_j(channel, from->ticks, ticks, now_ns - from->changed_ns, channel->max_power_w);
}

/* A jump is a reset, as after a suspend; or a garbled read, if the next goes on from before it. */
static double follow_jump(struct member *member, uint64_t ticks, int64_t now_ns)
{
    const struct channel *channel = &member->port->channel;
    const struct raw_count *last = &member->last, *before = &member->before_jump;
    double energy_j = before->energy_j + advance_j(channel, before, ticks, now_ns);
    if (!isnan(energy_j))
        return fmax(energy_j, last->energy_j);
    member->before_jump = *last;
    struct raw_count reset = {0, last->changed_ns};
    return last->energy_j + fmax(0, advance_j(channel, &reset, ticks, now_ns));
}

static int read_energy(struct member *member, double *energy_j)
{
    const struct channel *channel = &member->port->channel;
    uint64_t ticks;
    int error = member->counter_refused ? JOULES_ENOTSUP : 0;
    if (!error && channel->counter_on_trial && member->last.changed_ns == 0) {
        error = error_of(port_try_counter(member->port));
        member->counter_refused = error == JOULES_ENOTSUP;
    }
    if (error || (error = error_of(port_counter(member->port, 0, &ticks))))
        return error;
    int64_t now_ns = system_clock.now_ns();
    struct raw_count *last = &member->last;
    *energy_j = last->changed_ns == 0 ? (double)ticks * channel->counter_unit_j
                                      : last->energy_j + advance_j(channel, last, ticks, now_ns);
    uint64_t fell_from = member->before_jump.ticks;
    if (isnan(*energy_j) || unwrap_leaps_back(fell_from, last->ticks, ticks))
        *energy_j = follow_jump(member, ticks, now_ns);
    if (last->ticks < fell_from && ticks >= fell_from && member->before_jump.ticks == fell_from)
        member->before_jump = (struct raw_count){0};
    if (last->changed_ns == 0 || ticks != last->ticks)
        *last = (struct raw_count){ticks, now_ns, *energy_j};
    return 0;
}

/* A quarter of the fastest possible wrap, so that a few failed reads do no harm. */
static int64_t wrap_check_ns(const struct channel *channel)
{
    double wrap_s = (double)channel->counter_range * channel->counter_unit_j / channel->max_power_w;
    return (int64_t)(fmax(0.05, fmin(wrap_s / 4, 30)) * 1e9);
}

static void *watch_wraps(void *argument)
{
    joules_machine *machine = argument;
    for (unsigned seen; seen = wakeup_count(&machine->wake), !machine->closing;) {
        int64_t pause_ns = 30 * NS_PER_S;
        for (size_t i = 0; i < machine->member_count; i++) {
            struct member *member = &machine->members[i];
            if (member->port->channel.counter_range == 0)
                continue;
            pause_ns = min_ns(pause_ns, wrap_check_ns(&member->port->channel));
            double energy_j;
            pthread_mutex_lock(&member->lock);
            if (member->last.changed_ns != 0)
                read_energy(member, &energy_j);
            pthread_mutex_unlock(&member->lock);
        }
        wakeup_wait(&machine->wake, seen, system_clock.now_ns() + pause_ns);
    }
    return NULL;
}

static int wrap_watcher_start(joules_machine *machine)
{
    if (atomic_exchange(&machine->watching_wraps, true) ||
        thread_start(&machine->wrap_watcher, "joules-wraps", watch_wraps, machine))
        return 0;
    machine->watching_wraps = false;
    return JOULES_ENOMEM;
}

int joules_machine_energy(joules_machine *machine, size_t device, double *energy_j)
{
    struct device_call call;
    int error = call_begin(machine, device, &call);
    if (!error && call.member->port->channel.counter_range > 0)
        error = wrap_watcher_start(machine);
    if (!error)
        error = read_energy(call.member, energy_j);
    return end_read(&call, error, "energy counter");
}

/* ---- Power and telemetry ---- */

int joules_machine_power(joules_machine *machine, size_t device, joules_domain domain,
                         double *power_w)
{
    static const struct {
        enum power_domain domain;
        const char *subject;
    } domains[] = {
        [JOULES_DOMAIN_INSTANT] = {POWER_INSTANT, "instant power"},
        [JOULES_DOMAIN_AVERAGE] = {POWER_AVERAGE, "average power"},
        [JOULES_DOMAIN_MEMORY] = {POWER_MEMORY, "memory power"},
    };
    struct device_call call;
    int error = call_begin(machine, device, &call);
    if (!error && (unsigned)domain > JOULES_DOMAIN_MEMORY)
        error = JOULES_EINVAL;
    if (error)
        return call_end(&call, error, "read", "power");
    error = error_of(port_power(call.member->port, domains[domain].domain, power_w));
    return end_read(&call, error, domains[domain].subject);
}

int joules_machine_module_power(joules_machine *machine, size_t device, joules_domain domain,
                                double *power_w)
{
    struct device_call call;
    int error = call_begin(machine, device, &call);
    if (!error && (unsigned)domain > JOULES_DOMAIN_AVERAGE)
        error = JOULES_EINVAL;
    if (!error && !call.member->port->sensor->read_module)
        error = JOULES_ENOTSUP;
    if (error)
        return call_end(&call, error, "read", "module power");
    const struct port *port = call.member->port;
    error = error_of(port->sensor->read_module(port->state, port->channel.handle,
                                               domain == JOULES_DOMAIN_AVERAGE, power_w));
    return end_read(&call, error, "module power");
}

int joules_machine_temperature(joules_machine *machine, size_t device, double *temperature_c)
{
    struct device_call call;
    int error = call_begin(machine, device, &call);
    if (!error) {
        joules_telemetry state;
        port_telemetry(call.member->port, TELEMETRY_LOAD, 0, &state, NULL);
        if (isnan(state.temperature_c))
            error = state.lost ? JOULES_ELOST : JOULES_ENOTSUP;
        else
            *temperature_c = state.temperature_c;
    }
    return call_end(&call, error, "read", "temperature");
}

int joules_machine_telemetry(joules_machine *machine, size_t device, joules_telemetry **telemetry)
{
    *telemetry = NULL;
    struct device_call call;
    int error = call_begin(machine, device, &call);
    if (!error && !call.member->port->sensor->read_telemetry)
        error = JOULES_ENOTSUP;
    if (!error) {
        joules_telemetry state;
        struct process_list list = {0};
        port_telemetry(call.member->port, ~0U, system_clock.now_ns(), &state, &list);
        *telemetry = telemetry_copy(&state, &list);
        error = *telemetry ? 0 : JOULES_ENOMEM;
        free(list.items);
    }
    return call_end(&call, error, "read", "telemetry");
}

/* ---- Capabilities ---- */

static int try_capability(joules_machine *machine, size_t device, unsigned capability)
{
    double value;
    joules_range range;
    switch (capability) {
    case JOULES_CAN_ENERGY:
        return joules_machine_energy(machine, device, &value);
    case JOULES_CAN_INSTANT_POWER:
        return joules_machine_power(machine, device, JOULES_DOMAIN_INSTANT, &value);
    case JOULES_CAN_AVERAGE_POWER:
        return joules_machine_power(machine, device, JOULES_DOMAIN_AVERAGE, &value);
    case JOULES_CAN_MEMORY_POWER:
        return joules_machine_power(machine, device, JOULES_DOMAIN_MEMORY, &value);
    case JOULES_CAN_TEMPERATURE:
        return joules_machine_temperature(machine, device, &value);
    case JOULES_CAN_POWER_LIMIT:
        return joules_control_range(machine, device, JOULES_CONTROL_POWER_LIMIT, &range);
    case JOULES_CAN_GRAPHICS_CLOCKS:
        return joules_control_range(machine, device, JOULES_CONTROL_GRAPHICS_CLOCKS, &range);
    case JOULES_CAN_MEMORY_CLOCKS:
        return joules_control_range(machine, device, JOULES_CONTROL_MEMORY_CLOCKS, &range);
    default:
        return joules_control_range(machine, device, JOULES_CONTROL_PERSISTENCE, &range);
    }
}

int joules_machine_capabilities(joules_machine *machine, size_t device, unsigned *capabilities)
{
    unsigned found = 0;
    for (unsigned capability = 1; capability <= JOULES_CAN_PERSISTENCE; capability <<= 1) {
        int error = try_capability(machine, device, capability);
        /* A read that merely failed says nothing about what the device lacks. */
        if (error && error != JOULES_ENOTSUP && error != JOULES_EPERM)
            return error;
        found |= error ? 0 : capability;
    }
    *capabilities = found;
    return 0;
}
