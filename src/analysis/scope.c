#include "analysis/scope.h"

#include "base/enum_names.h"

#include <stdio.h>
#include <string.h>

#define GPU KIND_BIT(JOULES_KIND_GPU)
#define PLATFORM KIND_BIT(JOULES_KIND_PLATFORM)

unsigned scope_parse(const char *names)
{
    unsigned scope = 0;
    for (joules_kind kind = 0; kind_name(kind); kind++)
        scope |= strcasestr(names, kind_name(kind)) ? KIND_BIT(kind) : 0;
    return scope;
}

struct scope_text scope_text(unsigned scope)
{
    struct scope_text text = {""};
    int used = 0;
    for (joules_kind kind = 0; kind_name(kind); kind++)
        if (scope & KIND_BIT(kind))
            used += snprintf(text.names + used, sizeof text.names - used, "%s%s", used ? "," : "",
                             kind_name(kind));
    return text;
}

unsigned scope_default(unsigned present)
{
    return present & GPU ? GPU : present;
}

unsigned scope_without_overlap(unsigned kinds)
{
    return kinds == PLATFORM ? kinds : kinds & ~PLATFORM;
}

void coverage_add(struct coverage *coverage, const struct channel *channel)
{
    unsigned kind = KIND_BIT(channel->kind);
    *(channel->spare ? &coverage->spare : &coverage->firm) |= kind;
    if (channel->with_cpu)
        *(channel->spare ? &coverage->spare_with_cpu : &coverage->firm_with_cpu) |= kind;
    coverage->led |= channel->leads;
}

bool coverage_replaces(const struct coverage *coverage, const struct channel *channel)
{
    return (channel->spare && coverage->firm & KIND_BIT(channel->kind)) ||
           (coverage->led && channel->kind == JOULES_KIND_PLATFORM && !channel->leads);
}

unsigned coverage_scope(const struct coverage *coverage, unsigned wanted)
{
    if (wanted != 0 && wanted != SCOPE_ALL)
        return wanted;
    if (coverage->led)
        return wanted == 0 && coverage->firm & GPU ? GPU : PLATFORM;
    unsigned present = coverage->firm | coverage->spare;
    return scope_without_overlap(wanted == 0 ? scope_default(present) : present);
}

unsigned coverage_counted(const struct coverage *coverage, unsigned scope)
{
    unsigned with_cpu = coverage->firm_with_cpu | (coverage->spare_with_cpu & ~coverage->firm);
    return scope & with_cpu ? scope & ~KIND_BIT(JOULES_KIND_CPU) : scope;
}

static bool includes(const struct channel *whole, const struct channel *part)
{
    if (whole->kind == JOULES_KIND_PLATFORM)
        return part->kind != JOULES_KIND_PLATFORM;
    return whole->with_cpu && part->kind == JOULES_KIND_CPU;
}

bool scope_overlaps(const joules_device *devices, const struct channel *const *channels,
                    size_t count, size_t index)
{
    const joules_device *device = &devices[index];
    if (device->in_total || device->inside || device->kind == JOULES_KIND_PLATFORM)
        return !device->in_total;
    for (size_t i = 0; i < count; i++) {
        bool counts = devices[i].in_total || is_whole_gpu(&devices[i]);
        if ((counts && includes(channels[i], channels[index])) ||
            (devices[i].in_total && includes(channels[index], channels[i])))
            return true;
    }
    return false;
}
