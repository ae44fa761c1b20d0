/* Checking, changing and restoring a device's settings, the same way for every back end. */
#include "api/machine.h"

#include "sensor/relay_control.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *unit;
} controls[] = {
    [JOULES_CONTROL_POWER_LIMIT] = {"power limit", " W"},
    [JOULES_CONTROL_GRAPHICS_CLOCKS] = {"graphics clocks", " MHz"},
    [JOULES_CONTROL_MEMORY_CLOCKS] = {"memory clocks", " MHz"},
    [JOULES_CONTROL_PERSISTENCE] = {"persistence mode", ""},
};

static bool is_control(joules_control control)
{
    return (unsigned)control < sizeof controls / sizeof *controls;
}

static int begin(joules_machine *machine, size_t device, joules_control control,
                 struct device_call *call)
{
    int error = call_begin(machine, device, call);
    if (!error && !is_control(control))
        return JOULES_EINVAL;
    return error ? error : call->member->port->sensor->controls ? 0 : JOULES_ENOTSUP;
}

static int end(struct device_call *call, int error, const char *verb, joules_control control)
{
    return call_end(call, error, verb, is_control(control) ? controls[control].name : "control");
}

static bool is_clock(joules_control control)
{
    return control == JOULES_CONTROL_GRAPHICS_CLOCKS || control == JOULES_CONTROL_MEMORY_CLOCKS;
}

/* Our own note of a lock on a clock. */
static joules_range *clock_lock(const struct device_call *call, joules_control clock)
{
    return clock == JOULES_CONTROL_GRAPHICS_CLOCKS ? &call->member->graphics_lock_mhz
                                                   : &call->member->memory_lock_mhz;
}

/* ---- Reading ---- */

static int ask(struct device_call *call, joules_control control, enum control_aspect aspect,
               joules_range *value)
{
    const struct port *port = call->member->port;
    return port->sensor->controls->read(port->state, port->channel.handle, control, aspect, value,
                                        &call->detail);
}

struct clocks {
    double mhz[CLOCK_CAPACITY]; /* Highest first. */
    size_t count;
};

static int descending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

static int ask_clocks(struct device_call *call, joules_control control, double memory_clock_mhz,
                      struct clocks *clocks)
{
    const struct port *port = call->member->port;
    const struct controls *driver = port->sensor->controls;
    int error = driver->list_clocks ? driver->list_clocks(port->state, port->channel.handle,
                                                          control, memory_clock_mhz, clocks->mhz,
                                                          &clocks->count, &call->detail)
                                    : JOULES_ENOTSUP;
    if (error || clocks->count == 0)
        return error ? error : JOULES_ENOTSUP;
    qsort(clocks->mhz, clocks->count, sizeof *clocks->mhz, descending);
    return 0;
}

/* A device that lists no memory clock is asked for its graphics clocks beside 0. */
static int memory_clocks_or_zero(struct device_call *call, struct clocks *memory)
{
    int error = ask_clocks(call, JOULES_CONTROL_MEMORY_CLOCKS, 0, memory);
    if (error != JOULES_ENOTSUP)
        return error;
    text_clear(&call->detail);
    memory->mhz[0] = 0;
    memory->count = 1;
    return 0;
}

static int ask_range(struct device_call *call, joules_control control, joules_range *range)
{
    if (!is_clock(control))
        return ask(call, control, CONTROL_RANGE, range);
    struct clocks memory = {.count = 1}, clocks;
    int error = control == JOULES_CONTROL_MEMORY_CLOCKS ? 0 : memory_clocks_or_zero(call, &memory);
    *range = (joules_range){INFINITY, 0};
    for (size_t i = 0; !error && i < memory.count; i++)
        if (!(error = ask_clocks(call, control, memory.mhz[i], &clocks)))
            *range = (joules_range){fmin(range->low, clocks.mhz[clocks.count - 1]),
                                    fmax(range->high, clocks.mhz[0])};
    return error;
}

/* NaN for clocks that we have not locked. */
static int ask_value(struct device_call *call, joules_control control, joules_range *value)
{
    if (!is_clock(control))
        return ask(call, control, CONTROL_VALUE, value);
    *value = *clock_lock(call, control);
    return 0;
}

int joules_control_get(joules_machine *machine, size_t device, joules_control control,
                       joules_range *value)
{
    struct device_call call;
    int error = begin(machine, device, control, &call);
    if (!error && !(error = ask_value(&call, control, value)) && isnan(value->low))
        error = JOULES_ENODATA;
    return end(&call, error, "read", control);
}

int joules_control_range(joules_machine *machine, size_t device, joules_control control,
                         joules_range *range)
{
    struct device_call call;
    int error = begin(machine, device, control, &call);
    return end(&call, error ? error : ask_range(&call, control, range), "read", control);
}

int joules_control_clocks(joules_machine *machine, size_t device, joules_control control,
                          double memory_clock_mhz, double **clocks_mhz, size_t *count)
{
    *clocks_mhz = NULL;
    *count = 0;
    struct device_call call;
    struct clocks clocks;
    int error = begin(machine, device, control, &call);
    if (!error && (!is_clock(control) || !(memory_clock_mhz >= 0)))
        error = JOULES_EINVAL;
    if (!error && control == JOULES_CONTROL_GRAPHICS_CLOCKS && memory_clock_mhz == 0 &&
        !(error = memory_clocks_or_zero(&call, &clocks)))
        memory_clock_mhz = clocks.mhz[0];
    if (!error && !(error = ask_clocks(&call, control, memory_clock_mhz, &clocks))) {
        *clocks_mhz = malloc(clocks.count * sizeof **clocks_mhz);
        if (*clocks_mhz)
            memcpy(*clocks_mhz, clocks.mhz, (*count = clocks.count) * sizeof **clocks_mhz);
        else
            error = JOULES_ENOMEM;
    }
    return end(&call, error, "list", control);
}

/* ---- Changing ---- */

static void add_range(struct text *text, joules_range range, const char *unit)
{
    text_add_number(text, range.low, 3);
    if (range.high != range.low) {
        text_add(text, " to ");
        text_add_number(text, range.high, 3);
    }
    text_add(text, unit);
}

static int check(struct device_call *call, joules_control control, joules_range value)
{
    const char *fault = NULL;
    if (!isfinite(value.low) || !isfinite(value.high))
        fault = "it is not a finite number";
    else if (value.low > value.high)
        fault = "the lowest is above the highest";
    else if (!is_clock(control) && value.low != value.high)
        fault = "it is one number, so low and high must be equal";
    else if (control == JOULES_CONTROL_PERSISTENCE && value.low != 0 && value.low != 1)
        fault = "it is 0 or 1";
    if (fault) {
        text_add(&call->detail, fault);
        return JOULES_EINVAL;
    }

    joules_range range;
    int error = ask_range(call, control, &range);
    if (error == JOULES_ENOTSUP) { /* Some boards take a lock without listing their clocks. */
        text_clear(&call->detail);
        return value.low < 0 ? JOULES_ERANGE : 0;
    }
    if (error || (value.low >= range.low && value.high <= range.high))
        return error;
    add_range(&call->detail, value, controls[control].unit);
    text_add(&call->detail, " was asked for, and it takes ");
    add_range(&call->detail, range, controls[control].unit);
    return JOULES_ERANGE;
}

/* NaN lifts a lock. Another program may have changed a lock, so those are always sent. */
static int change(struct device_call *call, joules_control control, joules_range value,
                  joules_range *previous)
{
    int error = ask_value(call, control, previous);
    if (error || (!is_clock(control) && fabs(previous->low - value.low) < 0.5e-3))
        return error;
    const struct port *port = call->member->port;
    const joules_range *wanted = isnan(value.low) ? NULL : &value;
    error = port->sensor->controls->write(port->state, port->channel.handle, control, wanted,
                                          &call->detail);
    if (error == JOULES_EPERM)
        error = relay_write_control(&port->channel, control, wanted, &call->detail);
    if (!error && is_clock(control))
        *clock_lock(call, control) = value;
    return error;
}

int joules_control_apply(joules_machine *machine, size_t device, joules_control control,
                         joules_range value, joules_range *previous)
{
    struct device_call call;
    int error = begin(machine, device, control, &call);
    if (!error && !(error = check(&call, control, value)))
        error = change(&call, control, value, previous);
    return end(&call, error, "set", control);
}

int joules_control_set(joules_machine *machine, size_t device, joules_control control,
                       joules_range value)
{
    return joules_control_apply(machine, device, control, value, &(joules_range){0});
}

int joules_control_reset(joules_machine *machine, size_t device, joules_control control)
{
    struct device_call call;
    joules_range value = {NAN, NAN};
    int error = begin(machine, device, control, &call);
    if (!error && !is_clock(control))
        error = ask(&call, control, CONTROL_DEFAULT, &value);
    if (!error)
        error = change(&call, control, value, &(joules_range){0});
    return end(&call, error, "reset", control);
}

int joules_control_restore(joules_machine *machine, size_t device, joules_control control,
                           joules_range previous)
{
    /* Unchecked: the device had this value, and one more query is one more way to fail. */
    struct device_call call;
    int error = begin(machine, device, control, &call);
    if (!error && isnan(previous.low) && !is_clock(control))
        error = JOULES_EINVAL;
    if (!error)
        error = change(&call, control, previous, &(joules_range){0});
    return end(&call, error, "restore", control);
}
