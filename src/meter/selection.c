/* Which channels are measured, and which of them make up the total. */
#include "meter/meter.h"

#include "sensor/choice.h"

#include <stdio.h>
#include <string.h>

#define GPU (1U << JOULES_KIND_GPU)
#define PLATFORM (1U << JOULES_KIND_PLATFORM)

const char *joules_kind_name(joules_kind kind)
{
    static const char *const names[] = {"gpu", "cpu", "dram", "platform", "npu", "other"};
    return (unsigned)kind < sizeof names / sizeof *names ? names[kind] : NULL;
}

static int list_devices(joules_meter *meter, const struct meter_settings *settings,
                        struct text *why)
{
    enum source source = settings->source;
    /* A device without a sensor is no loss to a total that covers the whole platform. */
    bool led = false;
    for (size_t i = 0; i < meter->hardware.port_count; i++)
        led |= meter->hardware.ports[i].channel.leads;
    for (size_t i = 0; i < meter->all_track_count; i++) {
        struct track *track = &meter->all_tracks[i];
        const struct channel *channel = &track->port->channel;
        if (track->state == ANALYSIS_ABSENT && source != SOURCE_AUTO &&
            channel->kind == JOULES_KIND_GPU) {
            text_printf(why, "%s (%s) has no '%s' source; leave the source on auto", track->label,
                        channel->name, source_names[source]);
            return JOULES_ENODEV;
        }
        if (track->state == ANALYSIS_ABSENT) {
            (led || channel->spare ? notices_note : notices_warn)(
                &meter->run.notices, track->port->sensor->name, "unsupported",
                "Its driver offers no way to measure it.",
                "%s (%s) reports neither power nor energy", track->label, channel->name);
            track->fault_told = true;
            if (!settings->all_devices)
                continue;
        }
        meter->tracks[meter->device_count] = track;
        meter->devices[meter->device_count] = port_describe(track->port);
        meter->devices[meter->device_count++].estimate = track->estimate;
    }
    return 0;
}

static bool countable(const joules_meter *meter, size_t index)
{
    const joules_device *device = &meter->devices[index];
    return !device->inside && !device->estimate && meter->tracks[index]->state != ANALYSIS_ABSENT;
}

void coverage_add(struct coverage *coverage, const struct channel *channel)
{
    unsigned kind = 1U << channel->kind;
    *(channel->spare ? &coverage->spare : &coverage->firm) |= kind;
    if (channel->with_cpu)
        *(channel->spare ? &coverage->spare_with_cpu : &coverage->firm_with_cpu) |= kind;
    coverage->led |= channel->leads;
}

/* Where two back ends measure the same thing, only one figure can count. */
static void settle_overlaps(joules_meter *meter)
{
    const struct coverage *coverage = &meter->coverage;
    for (size_t i = 0; i < meter->device_count; i++)
        if (countable(meter, i))
            coverage_add(&meter->coverage, &meter->tracks[i]->port->channel);
    for (size_t i = 0; i < meter->device_count; i++) {
        const struct channel *channel = &meter->tracks[i]->port->channel;
        meter->devices[i].inside |=
            (channel->spare && coverage->firm & 1U << channel->kind) ||
            (coverage->led && channel->kind == JOULES_KIND_PLATFORM && !channel->leads);
        meter->tracks[i]->reader.aside = meter->devices[i].inside;
    }
}

static unsigned resolve_scope(const struct coverage *coverage, unsigned wanted)
{
    unsigned present = coverage->firm | coverage->spare;
    if (wanted == 0 && (coverage->led ? coverage->firm : present) & GPU)
        return GPU;
    if (wanted != 0 && wanted != SCOPE_ALL)
        return wanted;
    return coverage->led || present == PLATFORM ? PLATFORM : present & ~PLATFORM;
}

static void mark_total(joules_meter *meter, unsigned scope)
{
    const struct coverage *coverage = &meter->coverage;
    if (scope & (coverage->firm_with_cpu | (coverage->spare_with_cpu & ~coverage->firm)))
        scope &= ~(1U << JOULES_KIND_CPU);
    for (size_t i = 0; i < meter->device_count; i++)
        meter->devices[i].in_total = countable(meter, i) && (scope & 1U << meter->devices[i].kind);
}

int select_devices(joules_meter *meter, const struct meter_settings *settings, struct text *why)
{
    int error = list_devices(meter, settings, why);
    if (error)
        return error;
    settle_overlaps(meter);
    /* The scope and the requirements are the same as if no device were left to another process. */
    unsigned present = meter->left_kinds, working = meter->left_kinds;
    for (size_t i = 0; i < meter->device_count; i++)
        if (countable(meter, i)) {
            present |= 1U << meter->devices[i].kind;
            const struct track *track = meter->tracks[i];
            if (track->state == ANALYSIS_LIVE || port_asleep(track->port))
                working |= 1U << meter->devices[i].kind;
        }

    unsigned scope = resolve_scope(&meter->coverage, settings->scope);
    for (joules_kind kind = 0; joules_kind_name(kind); kind++) {
        const char *name = joules_kind_name(kind);
        if (settings->required & ~working & 1U << kind) {
            text_printf(why, "%s energy is required, but cannot be measured here", name);
            explain_absence(&meter->run.notices, kind, why);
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
    mark_total(meter, scope);

    meter->lost_at_start |= meter->hardware.ran_short;
    /* A GPU that was lost before it could be listed is still missing from the total. */
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = notices_at(&meter->run.notices, i)); i++)
        meter->lost_at_start |= strcmp(notice->code, "lost") == 0 && !settings->gpus &&
                                (scope & GPU) && i < meter->discovery_notices;
    return 0;
}
