#include "sensor/choice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

void explain_absence(struct notices *notices, joules_kind kind, struct text *why)
{
    const joules_notice *notice = NULL;
    const char *joint = ".";
    for (size_t i = 0; (notice = notices_at(notices, i)); i++)
        if (sensor_offers(notice->sensor, kind)) {
            text_printf(why, "%s %s%s%s", joint, notice->message, *notice->fix ? " " : "",
                        notice->fix);
            joint = "";
        }
}

static bool has_number(const struct channel *channel, long number)
{
    long offset = number - channel->index;
    return offset >= 0 && offset < ALIAS_LIMIT && (channel->aliases | 1) >> offset & 1;
}

static bool names_gpu(const char *entry, size_t length, const struct channel *channel)
{
    if (strspn(entry, "0123456789") < length)
        return strncasecmp(entry, channel->id, length) == 0;
    return (length == 1 || *entry != '0') && has_number(channel, strtol(entry, NULL, 10));
}

static void add_variables(const struct hardware *hardware, struct text *why)
{
    struct text names = {0};
    for (size_t i = 0; i < hardware->port_count; i++)
        for (const char *const *name = hardware->ports[i].sensor->visibility_variables;
             name && *name; name++)
            if (getenv(*name) && !strstr(text_string(&names), *name))
                text_printf(&names, "%s%s", names.length ? " and " : "", *name);
    if (names.length)
        text_printf(why, " (GPUs are numbered after %s)", text_string(&names));
    text_free(&names);
}

static int refuse_gpu(const struct hardware *hardware, struct notices *notices, const char *entry,
                      size_t length, size_t matches, struct text *why)
{
    text_printf(why, matches ? "several GPUs begin with '%.*s'" : "there is no GPU '%.*s'",
                (int)length, entry);
    size_t listed = 0;
    for (size_t i = 0; i < hardware->port_count; i++) {
        const struct channel *channel = &hardware->ports[i].channel;
        for (int number = channel->index; number < channel->index + ALIAS_LIMIT; number++)
            if (channel->kind == JOULES_KIND_GPU && has_number(channel, number))
                text_printf(why, "%s%d",
                            listed++ ? ", " : "; choose among the visible ones: ", number);
    }
    if (listed == 0)
        explain_absence(notices, JOULES_KIND_GPU, why);
    else
        add_variables(hardware, why);
    return JOULES_ENODEV;
}

int choose_ports(const struct hardware *hardware, struct notices *notices, const char *gpus,
                 bool *chosen, struct text *why)
{
    for (size_t i = 0; i < hardware->port_count; i++)
        chosen[i] = !gpus || hardware->ports[i].channel.kind != JOULES_KIND_GPU;

    for (const char *entry = gpus; entry && *(entry += strspn(entry, ", "));) {
        size_t length = strcspn(entry, ", "), matches = 0;
        for (size_t i = 0; i < hardware->port_count; i++) {
            const struct channel *channel = &hardware->ports[i].channel;
            if (channel->kind == JOULES_KIND_GPU && names_gpu(entry, length, channel)) {
                chosen[i] = true;
                matches++;
            }
        }
        if (matches != 1)
            return refuse_gpu(hardware, notices, entry, length, matches, why);
        entry += length;
    }
    return 0;
}

joules_device port_describe(const struct port *port)
{
    const struct channel *channel = &port->channel;
    return (joules_device){
        .id = channel->id,
        .name = channel->name,
        .sensor = port->sensor->name,
        .driver_version = channel->driver_version,
        .kind = channel->kind,
        .index = channel->index,
        .power_limit_w = channel->power_limit_w > 0 ? channel->power_limit_w : NAN,
        .inside = channel->inside,
        .shared = channel->shared,
        .physical_index =
            channel->kind == JOULES_KIND_GPU ? channel->physical_index : channel->index,
        .pci_address = channel->pci_address,
        .aliases = channel->aliases,
        .modelled = port->sensor->modelled,
    };
}
