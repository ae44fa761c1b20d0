/* Which channels are measured, and which of them make up the total. */
#include "meter/meter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *joules_kind_name(joules_kind kind)
{
    static const char *const names[] = {"gpu", "cpu", "dram", "platform"};
    return (unsigned)kind <= JOULES_KIND_PLATFORM ? names[kind] : NULL;
}

/* Adds what the back ends for a kind of device said of themselves. */
static void add_reasons(joules_meter *meter, joules_kind kind, struct text *why)
{
    const joules_notice *notice = NULL;
    const char *joint = ".";
    for (size_t i = 0; (notice = notices_at(&meter->run.notices, i)); i++)
        if (sensor_offers(notice->sensor, kind)) {
            text_printf(why, "%s %s%s%s", joint, notice->message, *notice->fix ? " " : "",
                        notice->fix);
            joint = "";
        }
}

static bool names_gpu(const char *entry, size_t length, const struct channel *channel)
{
    char number[16];
    snprintf(number, sizeof number, "%d", channel->index);
    if (strspn(entry, "0123456789") >= length)
        return strlen(number) == length && strncmp(entry, number, length) == 0;
    return strncasecmp(entry, channel->id, length) == 0;
}

static int refuse_gpu(joules_meter *meter, const char *entry, size_t length, size_t matches,
                      struct text *why)
{
    text_printf(why, matches ? "several GPUs begin with '%.*s'" : "there is no GPU '%.*s'",
                (int)length, entry);
    size_t listed = 0;
    for (size_t i = 0; i < meter->hardware.port_count; i++) {
        const struct channel *channel = &meter->hardware.ports[i].channel;
        if (channel->kind == JOULES_KIND_GPU)
            text_printf(why, "%s%d",
                        listed++ ? ", " : "; choose among the visible ones: ", channel->index);
    }
    if (listed == 0)
        add_reasons(meter, JOULES_KIND_GPU, why);
    else if (getenv("CUDA_VISIBLE_DEVICES"))
        text_add(why, " (GPUs are numbered after CUDA_VISIBLE_DEVICES)");
    return JOULES_ENODEV;
}

int select_channels(joules_meter *meter, const char *gpus, bool *chosen, struct text *why)
{
    const struct hardware *hardware = &meter->hardware;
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
            return refuse_gpu(meter, entry, length, matches, why);
        entry += length;
    }
    return 0;
}

static int list_devices(joules_meter *meter, const struct meter_settings *settings,
                        struct text *why)
{
    enum source source = settings->source;
    for (size_t i = 0; i < meter->all_track_count; i++) {
        struct track *track = &meter->all_tracks[i];
        const struct channel *channel = &track->port->channel;
        if (track->state == TRACK_ABSENT && source != SOURCE_AUTO &&
            channel->kind == JOULES_KIND_GPU) {
            text_printf(why, "%s (%s) has no '%s' source; leave the source on auto", track->label,
                        channel->name, source_names[source]);
            return JOULES_ENODEV;
        }
        if (track->state == TRACK_ABSENT) {
            notices_warn(&meter->run.notices, track->port->sensor->name, "unsupported",
                         "Its driver offers no way to measure it.",
                         "%s (%s) reports neither power nor energy", track->label, channel->name);
            track->fault_told = true;
            if (!settings->all_devices)
                continue;
        }
        meter->tracks[meter->device_count] = track;
        meter->devices[meter->device_count++] = (joules_device){
            .id = channel->id,
            .name = channel->name,
            .sensor = track->port->sensor->name,
            .driver_version = channel->driver_version,
            .kind = channel->kind,
            .index = channel->index,
            .power_limit_w = channel->power_limit_w > 0 ? channel->power_limit_w : NAN,
            .inside = channel->inside,
            .shared = channel->shared,
            .estimate = track->estimate,
        };
    }
    return 0;
}

static bool countable(const joules_meter *meter, size_t index)
{
    const joules_device *device = &meter->devices[index];
    return !device->inside && !device->estimate && meter->tracks[index]->state != TRACK_ABSENT;
}

int select_devices(joules_meter *meter, const struct meter_settings *settings, struct text *why)
{
    int error = list_devices(meter, settings, why);
    if (error)
        return error;
    unsigned present = 0, working = 0;
    for (size_t i = 0; i < meter->device_count; i++)
        if (countable(meter, i)) {
            present |= 1U << meter->devices[i].kind;
            working |= (unsigned)(meter->tracks[i]->state == TRACK_LIVE) << meter->devices[i].kind;
        }

    const unsigned gpu = 1U << JOULES_KIND_GPU, platform = 1U << JOULES_KIND_PLATFORM;
    unsigned scope = settings->scope ? settings->scope : present & gpu ? gpu : SCOPE_ALL;
    bool any_kind = scope == SCOPE_ALL;
    if (any_kind)
        scope = present == platform ? platform : present & ~platform;

    for (joules_kind kind = 0; joules_kind_name(kind); kind++) {
        const char *name = joules_kind_name(kind);
        if (settings->required & ~working & 1U << kind) {
            text_printf(why, "%s energy is required, but cannot be measured here", name);
            add_reasons(meter, kind, why);
            return JOULES_ENODEV;
        }
        size_t used = strlen(meter->scope);
        if (scope & present & 1U << kind)
            snprintf(meter->scope + used, sizeof meter->scope - used, "%s%s", used ? "," : "",
                     name);
        else if (scope & 1U << kind)
            notices_warn(&meter->run.notices, "meter", "scope", "`joules doctor` says why.",
                         "the scope includes %s, which cannot be measured here", name);
    }
    for (size_t i = 0; i < meter->device_count; i++)
        meter->devices[i].in_total = countable(meter, i) && (scope & 1U << meter->devices[i].kind);

    /* A GPU that was lost before it could be listed is still missing from the total. */
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = notices_at(&meter->run.notices, i)); i++)
        meter->lost_at_start |= strcmp(notice->code, "lost") == 0 && !settings->gpus &&
                                (scope & gpu) && i < meter->discovery_notices;
    return 0;
}
