#include "meter/selection.h"

#include "base/enum_names.h"
#include "sensor/choice.h"

#include <string.h>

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
        meter->channels[meter->device_count] = channel;
        meter->devices[meter->device_count] = port_describe(track->port);
        meter->devices[meter->device_count++].estimate = track->estimate;
    }
    return 0;
}

static bool countable(const joules_meter *meter, size_t index)
{
    return scope_can_count(&meter->devices[index]) &&
           meter->tracks[index]->state != ANALYSIS_ABSENT;
}

/* Where two back ends measure the same thing, only one figure can count. */
static void settle_overlaps(joules_meter *meter)
{
    for (size_t i = 0; i < meter->device_count; i++)
        if (countable(meter, i))
            coverage_add(&meter->coverage, meter->channels[i]);
    for (size_t i = 0; i < meter->device_count; i++) {
        meter->devices[i].inside |= coverage_replaces(&meter->coverage, meter->channels[i]);
        meter->tracks[i]->reader.aside = meter->devices[i].inside;
    }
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
            present |= KIND_BIT(meter->devices[i].kind);
            const struct track *track = meter->tracks[i];
            if (track->state == ANALYSIS_LIVE || port_asleep(track->port))
                working |= KIND_BIT(meter->devices[i].kind);
        }

    unsigned scope = coverage_scope(&meter->coverage, settings->scope);
    for (joules_kind kind = 0; kind_name(kind); kind++) {
        const char *name = kind_name(kind);
        if (settings->required & ~working & KIND_BIT(kind)) {
            text_printf(why, "%s energy is required, but cannot be measured here", name);
            explain_absence(&meter->run.notices, kind, why);
            return JOULES_ENODEV;
        }
        if (scope & ~present & KIND_BIT(kind))
            notices_warn(&meter->run.notices, "meter", "scope", "`joules doctor` says why.",
                         "the scope includes %s, which cannot be measured here", name);
    }
    meter->scope = scope_text(scope & present);
    unsigned counted = coverage_counted(&meter->coverage, scope);
    for (size_t i = 0; i < meter->device_count; i++)
        meter->devices[i].in_total =
            countable(meter, i) && (counted & KIND_BIT(meter->devices[i].kind));

    meter->lost_at_start |= meter->hardware.ran_short;
    /* A GPU that was lost before it could be listed is still missing from the total. */
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = notices_at(&meter->run.notices, i)); i++)
        meter->lost_at_start |= strcmp(notice->code, "lost") == 0 && !settings->gpus &&
                                (scope & KIND_BIT(JOULES_KIND_GPU)) && i < meter->discovery_notices;
    return 0;
}
