/* A queue of ended windows. It only looks at them, so the ledger need not know of any collector. */
#include "base/array.h"
#include "base/duration.h"
#include "meter/ledger.h"
#include "meter/window.h"

#include <stdlib.h>
#include <string.h>

struct queued_window {
    joules_window *window;
    void *tag;
};

struct joules_collector {
    joules_meter *meter;
    struct queued_window *entries;
    size_t first, count, capacity; /* Those before `first` have been taken. */
};

int joules_collector_new(joules_meter *meter, joules_collector **collector)
{
    *collector = meter ? calloc(1, sizeof **collector) : NULL;
    if (!*collector)
        return meter ? JOULES_ENOMEM : JOULES_EINVAL;
    (*collector)->meter = meter;
    return 0;
}

void joules_collector_free(joules_collector *collector)
{
    if (!collector)
        return;
    for (size_t i = 0; i < collector->count; i++)
        window_unref(collector->entries[collector->first + i].window);
    free(collector->entries);
    free(collector);
}

int joules_collector_add(joules_collector *collector, joules_window *window, void *tag)
{
    if (meter_forked(collector->meter))
        return JOULES_EFORKED;
    if (!window || window->meter != collector->meter)
        return JOULES_EINVAL;
    if (window->end_ns == WINDOW_OPEN)
        return JOULES_EOPEN;
    if (window->end_ns == WINDOW_CANCELLED)
        return JOULES_ECANCELED;
    size_t at = collector->first + collector->count;
    if (!ARRAY_RESERVE(collector->entries, collector->capacity, at + 1))
        return JOULES_ENOMEM;
    window->references++;
    collector->entries[at] = (struct queued_window){window, tag};
    collector->count++;
    return 0;
}

size_t joules_collector_count(const joules_collector *collector)
{
    return collector->count;
}

void *joules_collector_tag(const joules_collector *collector, size_t index)
{
    return index < collector->count ? collector->entries[collector->first + index].tag : NULL;
}

static bool has_settled(joules_window *window)
{
    joules_meter *meter = window->meter;
    if (!window->results && min_ns(window->end_ns, meter->run.stop_ns) <= meter_horizon_ns(meter)) {
        if (!window->followed)
            return true; /* The ledger has only its name's sum, so the curve gives its figures. */
        ledger_try(meter);
    }
    return window->results;
}

int joules_collector_take(joules_collector *collector, int64_t timeout_ns, void **tag,
                          joules_result *total, joules_result *devices)
{
    if (meter_forked(collector->meter))
        return JOULES_EFORKED;
    if (collector->count == 0)
        return JOULES_ENODATA;
    struct queued_window entry = collector->entries[collector->first];
    if (timeout_ns > 0 && !entry.window->results)
        joules_meter_wait(collector->meter, entry.window->end_ns, timeout_ns);
    if (!has_settled(entry.window))
        return JOULES_ETIMEDOUT;

    if (entry.window->results)
        joules_window_peek(entry.window, total, devices);
    else /* A peek would hurry the sampler. */
        window_measure(entry.window, entry.window->end_ns, NULL, total, devices);
    if (tag)
        *tag = entry.tag;
    window_unref(entry.window);

    /* Moving the rest only once as many have gone keeps a take's mean cost constant. */
    if (++collector->first >= --collector->count) {
        memmove(collector->entries, collector->entries + collector->first,
                collector->count * sizeof entry);
        collector->first = 0;
    }
    return 0;
}
