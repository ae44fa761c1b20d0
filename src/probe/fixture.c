#include "base/duration.h"
#include "probe/findings.h"
#include "probe/report.h"

static void add_rows(struct text *out, const struct probe_capture *capture, const char *source,
                     const struct probe_series *series, int64_t shift_ns, bool changes_only)
{
    for (size_t i = 0; i < series->count; i++) {
        const struct probe_reading *reading = &series->at[i];
        if (changes_only && i > 0 && i + 1 < series->count && reading->value == reading[-1].value)
            continue;
        text_add_number(out, (double)(reading->time_ns - shift_ns - capture->start_ns) / NS_PER_MS,
                        3);
        text_printf(out, ",%d,%s,", capture->port->channel.index, source);
        text_add_number(out, reading->value, 3);
        text_add(out, "\n");
    }
}

/* Entries are saved on the host's clock, where they line up with the other sources in a replay. */
static int64_t buffer_shift_ns(const struct probe_capture *capture)
{
    struct probe_findings found = probe_analyse(capture);
    return probe_buffer_shift_ns(&found);
}

void probe_add_fixture(struct text *out, struct probe_capture *const *captures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct channel *channel = &captures[i]->port->channel;
        if (channel->kind != JOULES_KIND_GPU)
            continue;
        text_printf(out, "# gpu=%d limit_w=%g buffer_offset_ms=", channel->index,
                    channel->power_limit_w);
        text_add_number(out, (double)buffer_shift_ns(captures[i]) / NS_PER_MS, 3);
        text_add(out, " name=");
        text_add_printable(out, channel->name);
        text_add(out, "\n");
    }
    text_add(out, "t_ms,gpu,source,value\n");
    for (size_t i = 0; i < count; i++) {
        const struct probe_capture *capture = captures[i];
        if (capture->port->channel.kind != JOULES_KIND_GPU)
            continue;
        for (int index = 0; index < PROBE_PASSES; index++) {
            const struct probe_pass *pass = &capture->passes[index];
            add_rows(out, capture, "instant", &pass->instant, 0, true);
            add_rows(out, capture, "average", &pass->average, 0, true);
            add_rows(out, capture, "buffer", &pass->entries, buffer_shift_ns(capture), false);
            add_rows(out, capture, "counter", &pass->counter, 0, true);
        }
    }
}
