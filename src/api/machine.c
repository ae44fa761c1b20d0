#include "api/machine.h"

#include "api/config.h"
#include "api/error.h"
#include "api/session.h"
#include "sensor/choice.h"

#include <math.h>
#include <stdlib.h>

static int list_members(joules_machine *machine, const char *gpus, struct text *why)
{
    const struct hardware *hardware = &machine->hardware;
    bool *chosen = calloc(hardware->port_count + 1, sizeof *chosen);
    machine->members = calloc(hardware->port_count + 1, sizeof *machine->members);
    int error = chosen && machine->members
                    ? choose_ports(hardware, &machine->notices, gpus, chosen, why)
                    : JOULES_ENOMEM;
    for (size_t i = 0; !error && i < hardware->port_count; i++) {
        if (!chosen[i])
            continue;
        struct member *member = &machine->members[machine->member_count++];
        member->port = &hardware->ports[i];
        member->device = port_describe(member->port);
        member->graphics_lock_mhz = member->memory_lock_mhz = (joules_range){NAN, NAN};
        pthread_mutex_init(&member->lock, NULL);
    }
    free(chosen);
    return error;
}

int joules_machine_open(const joules_config *config, joules_machine **out)
{
    struct text why = {0};
    joules_machine *machine = *out = calloc(1, sizeof *machine);
    if (!machine)
        return keep_error(JOULES_ENOMEM, &why);
    fork_watch();
    machine->generation = fork_generation;
    int error = hardware_open(&machine->hardware, &machine->notices);
    if (!error)
        error = list_members(machine, config ? config->settings.gpus : NULL, &why);
    if (error) {
        joules_machine_close(machine);
        *out = NULL;
    }
    return keep_error(error, &why);
}

void joules_machine_close(joules_machine *machine)
{
    /* After a fork the watcher is gone and a lock may be held, so the copy is left alone. */
    if (!machine || machine->generation != fork_generation)
        return;
    machine->closing = true;
    wakeup_signal(&machine->wake);
    if (machine->watching_wraps)
        pthread_join(machine->wrap_watcher, NULL);
    for (size_t i = 0; i < machine->member_count; i++)
        pthread_mutex_destroy(&machine->members[i].lock);
    free(machine->members);
    hardware_close(&machine->hardware);
    notices_free(&machine->notices);
    free(machine);
}

size_t joules_machine_device_count(const joules_machine *machine)
{
    return machine->member_count;
}

const joules_device *joules_machine_device(const joules_machine *machine, size_t device)
{
    return device < machine->member_count ? &machine->members[device].device : NULL;
}

const joules_notice *joules_machine_notice(joules_machine *machine, size_t index)
{
    return notices_at(&machine->notices, index);
}

const struct hardware *machine_hardware(const joules_machine *machine)
{
    return &machine->hardware;
}

int call_begin(joules_machine *machine, size_t device, struct device_call *call)
{
    *call = (struct device_call){0};
    if (machine->generation != fork_generation)
        return JOULES_EFORKED;
    if (device >= machine->member_count)
        return JOULES_ENODEV;
    call->member = &machine->members[device];
    pthread_mutex_lock(&call->member->lock);
    return 0;
}

static const char *fix_for(int error)
{
    switch (error) {
    case JOULES_EPERM:
        return "Run as root or with the SYS_ADMIN capability (`docker run --cap-add SYS_ADMIN`), "
               "or set JOULES_SOCKET to a relay (`joules serve --socket`) that allows controls.";
    case JOULES_ELOST:
    case JOULES_EDRIVER:
        return "Look for driver errors in dmesg.";
    default:
        return NULL;
    }
}

int call_end(struct device_call *call, int error, const char *verb, const char *subject)
{
    struct text why = {0};
    if (call->member)
        pthread_mutex_unlock(&call->member->lock);
    if (error && call->member) {
        const joules_device *device = &call->member->device;
        text_printf(&why, "cannot %s the %s of %s %d (%s): %s", verb, subject,
                    joules_kind_name(device->kind), device->index, device->name,
                    joules_strerror(error));
        if (call->detail.length > 0)
            text_printf(&why, " (%s)", call->detail.bytes);
        if (fix_for(error))
            text_printf(&why, ". %s", fix_for(error));
    }
    text_free(&call->detail);
    return keep_error(error, &why);
}
