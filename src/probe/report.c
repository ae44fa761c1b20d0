#include "probe/report.h"

#include "base/duration.h"
#include "base/json.h"
#include "probe/findings.h"
#include "render/figure.h"
#include "render/table.h"

#include <math.h>
#include <stdio.h>

enum { CALL_LIMIT = PROBE_PASSES * (3 + PROBE_ROUTES), DOUBT_LIMIT = 8 };

struct timed_call {
    char name[40];
    bool loaded;
    struct probe_cost cost;
};

static double ms(double ns)
{
    return ns / (double)NS_PER_MS;
}

static size_t list_calls(const struct probe_capture *capture, struct timed_call calls[CALL_LIMIT])
{
    size_t count = 0;
    for (int index = 0; index < PROBE_PASSES; index++) {
        const struct probe_pass *pass = &capture->passes[index];
        bool loaded = index == PASS_LOADED;
        struct timed_call all[3 + PROBE_ROUTES] = {
            {"instant", loaded, series_cost(&pass->instant, 0)},
            {"average", loaded, series_cost(&pass->average, 0)},
            {"buffer", loaded, series_cost(&pass->drains, 0)},
        };
        const char *name;
        for (size_t route = 0; (name = probe_route_name(capture->port, route)); route++) {
            all[3 + route] = (struct timed_call){"", loaded, series_cost(&pass->counter, route)};
            snprintf(all[3 + route].name, sizeof all->name, "counter %s", name);
        }
        for (size_t i = 0; i < sizeof all / sizeof *all; i++)
            if (all[i].cost.calls > 0)
                calls[count++] = all[i];
    }
    return count;
}

/* What the probe could not settle, and what would. Ends with NULL. */
static void list_doubts(const struct probe_findings *found, const char *doubts[DOUBT_LIMIT])
{
    if (found->has_power && isnan(found->power_period_ns))
        *doubts++ = "the power's update period: it changed too seldom or too irregularly; "
                    "give a varying load";
    bool has_entries = !isnan(found->buffer_spacing_ns);
    if (has_entries && isnan(found->buffer_offset_ns))
        *doubts++ = "the buffer's clock: no entry was seen to arrive; give a load, or a longer "
                    "--duration";
    if (has_entries && found->has_power && found->buffer_repeats == VERDICT_UNKNOWN &&
        !(found->buffer_spacing_ns >= 0.6 * found->power_period_ns))
        *doubts++ = "whether the buffer only repeats the power reading: give a varying load";
    if (found->has_counter && isnan(found->counter_period_ns) && !found->counter_continuous)
        *doubts++ = "the counter's update period: it changed too seldom or too irregularly";
    if (found->has_counter && found->has_power && !found->has_instant)
        *doubts++ = "whether reads lose energy: there is no instant power to compare with";
    if (found->has_counter && found->has_instant) {
        if (found->lossy[0] == VERDICT_UNKNOWN)
            *doubts++ = "whether reads lose energy: that needs steady power, or a longer "
                        "--duration";
        if (isnan(found->losses[0][0].missing))
            *doubts++ = "the loss at 1 Hz: that needs a --duration of 10s or more";
        if (found->sums_instant.verdict == VERDICT_UNKNOWN &&
            found->sums_buffer.verdict == VERDICT_UNKNOWN)
            *doubts++ = "what the counter sums: that needs power that varies from one update to "
                        "the next, as under `-- python examples/square_wave.py`";
    }
    *doubts = NULL;
}

static bool route_was_tried(const struct probe_findings *found, size_t route)
{
    for (size_t rate = 0; rate < PROBE_RATES; rate++)
        if (!isnan(found->losses[route][rate].missing))
            return true;
    return false;
}

/* ---- For people ---- */

static void add_period(struct text *out, double period_ns)
{
    if (isnan(period_ns))
        text_add(out, "update period unknown");
    else
        text_printf(out, "updates every %.2f ms", ms(period_ns));
}

static void add_match(struct text *out, const char *what, struct probe_match match)
{
    if (match.verdict != VERDICT_UNKNOWN)
        text_printf(out, "%11sits increments %s %s (%.1f%% apart)\n", "",
                    match.verdict == VERDICT_YES ? "follow" : "do not follow", what,
                    100 * match.misfit);
    if (!isnan(match.ratio))
        text_printf(out, "%11sin all, it counts %.1f%% of %s\n", "", 100 * match.ratio, what);
}

/* Adds a line about a source, unless the figure is unknown. */
static void add_detail(struct text *out, const char *before, double figure, const char *after)
{
    if (!isnan(figure))
        text_printf(out, "%11s%s%.1f%s\n", "", before, fabs(figure) < 0.05 ? 0 : figure, after);
}

static void add_sources(struct text *out, const struct probe_capture *capture,
                        const struct probe_findings *found)
{
    static const char *const repeats[] = {[VERDICT_UNKNOWN] = "",
                                          [VERDICT_NO] = ", each a reading of its own",
                                          [VERDICT_YES] = ", which only repeat the power reading"};
    bool gpu = capture->port->channel.kind == JOULES_KIND_GPU;
    if (found->has_power) {
        text_printf(out, "  power    %s, ", found->has_instant ? "instant" : "average only");
        add_period(out, found->power_period_ns);
        text_add(out, "\n");
    } else if (gpu) {
        text_add(out, "  power    none\n");
    }
    if (!isnan(found->buffer_spacing_ns))
        text_printf(out, "  buffer   %zu entries %.2f ms apart%s\n", capture->buffer_size,
                    ms(found->buffer_spacing_ns), repeats[found->buffer_repeats]);
    else if (gpu)
        text_printf(out, "  buffer   %s\n", found->has_buffer ? "stays empty" : "none");
    add_detail(out, "before the load, entries were ", ms(found->buffer_idle_spacing_ns),
               " ms apart");
    add_detail(out, "", 100 * found->buffer_missing,
               "% of entries are missing while it is being read");
    add_detail(out, "", 100 * found->buffer_undrained_missing,
               "% are missing while it is left unread");
    add_detail(out, "its clock minus the host's is ", ms(found->buffer_offset_ns), " ms");

    text_add(out, "  counter  ");
    if (!found->has_counter)
        text_add(out, "none");
    else if (found->counter_continuous)
        text_add(out, "updates faster than it can be read");
    else
        add_period(out, found->counter_period_ns);
    if (!isnan(found->counter_offset_ns))
        text_printf(out, ", %+.1f ms from the power's update", ms(found->counter_offset_ns));
    text_add(out, "\n");
    add_match(out, "the buffer's sum", found->sums_buffer);
    add_match(out, "instant power x period", found->sums_instant);
}

static void add_losses(struct text *out, const struct port *port,
                       const struct probe_findings *found)
{
    static const char *const verdicts[] = {[VERDICT_UNKNOWN] = "inconclusive",
                                           [VERDICT_NO] = "no loss",
                                           [VERDICT_YES] = "reads lose energy"};
    if (!route_was_tried(found, 0))
        return;
    struct table table = {0};
    table_column(&table, COLUMN_WORDS, "missing from the counter");
    for (size_t rate = 0; rate < PROBE_RATES; rate++)
        table_column(&table, COLUMN_FIGURES, figure_fixed(probe_rates_hz[rate], 0, " Hz").text);
    table_column(&table, COLUMN_WORDS, "");
    for (size_t route = 0; route < PROBE_ROUTES; route++) {
        if (!route_was_tried(found, route))
            continue;
        table_cell(&table, probe_route_name(port, route));
        for (size_t rate = 0; rate < PROBE_RATES; rate++) {
            const struct probe_loss *loss = &found->losses[route][rate];
            table_printf(&table, isnan(loss->missing) ? "-" : "%.1f%% +-%.1f", 100 * loss->missing,
                         100 * loss->error);
        }
        table_cell(&table, verdicts[found->lossy[route]]);
        table_append(&table, ", ",
                     figure_fixed(ms(found->loss_per_read_ns[route]), 0, " ms' worth each").text);
    }
    text_add(out, "\n");
    table_finish(&table, TABLE_TEXT, out);
}

static void add_costs(struct text *out, const struct probe_capture *capture)
{
    struct timed_call calls[CALL_LIMIT];
    size_t count = list_calls(capture, calls);
    if (count == 0)
        return;
    struct table table = {0};
    table_columns(&table, "<cost of a call>median>longest>median CPU<");
    for (const struct timed_call *call = calls; call < calls + count; call++) {
        table_cell(&table, call->name);
        table_printf(&table, "%.3f ms", ms(call->cost.median_ns));
        table_printf(&table, "%.3f ms", ms(call->cost.longest_ns));
        table_printf(&table, "%.3f ms", ms(call->cost.cpu_median_ns));
        table_cell(&table, call->loaded ? "under load" : "");
    }
    text_add(out, "\n");
    table_finish(&table, TABLE_TEXT, out);
}

void probe_add_text(struct text *out, const struct probe_capture *capture)
{
    const struct channel *channel = &capture->port->channel;
    struct probe_findings found = probe_analyse(capture);
    text_printf(out, "%s%d: ", joules_kind_name(channel->kind), channel->index);
    text_add_printable(out, channel->name);
    text_add(out, " (");
    text_add_printable(out, channel->id);
    text_add(out, channel->driver_version[0] ? ", driver " : "");
    text_add_printable(out, channel->driver_version);
    text_add(out, ")\n");
    if (capture->fault)
        text_printf(out, "  The probe stopped early: %s.\n", capture->fault);
    add_sources(out, capture, &found);
    add_losses(out, capture->port, &found);
    add_costs(out, capture);

    const char *doubts[DOUBT_LIMIT];
    list_doubts(&found, doubts);
    text_add(out, doubts[0] ? "\n  Inconclusive:\n" : "");
    for (const char **doubt = doubts; *doubt; doubt++)
        text_printf(out, "  - %s\n", *doubt);
}

/* ---- For programs ---- */

static void json_verdict(struct text *out, const char *key, enum verdict verdict)
{
    if (verdict == VERDICT_UNKNOWN)
        json_text(out, key, NULL);
    else
        json_bool(out, key, verdict == VERDICT_YES);
}

static void json_route(struct text *out, const struct port *port,
                       const struct probe_findings *found, size_t route)
{
    json_begin_object(out, NULL);
    json_text(out, "name", probe_route_name(port, route));
    json_verdict(out, "lossy", found->lossy[route]);
    json_number(out, "loss_per_read_ms", ms(found->loss_per_read_ns[route]), 2);
    json_begin_array(out, "losses");
    for (size_t rate = 0; rate < PROBE_RATES; rate++) {
        const struct probe_loss *loss = &found->losses[route][rate];
        json_begin_object(out, NULL);
        json_int(out, "rate_hz", probe_rates_hz[rate]);
        json_number(out, "achieved_hz", loss->reads_per_s, 2);
        json_number(out, "missing_pct", 100 * loss->missing, 2);
        json_number(out, "error_pct", 100 * loss->error, 2);
        json_end_object(out);
    }
    json_end_array(out);
    json_end_object(out);
}

/* Begins an object; or writes null, and returns false, for a source that the channel lacks. */
static bool json_begin_source(struct text *out, const char *key, bool present)
{
    if (present)
        json_begin_object(out, key);
    else
        json_text(out, key, NULL);
    return present;
}

static void json_sources(struct text *out, const struct probe_capture *capture,
                         const struct probe_findings *found)
{
    if (json_begin_source(out, "power", found->has_power)) {
        json_bool(out, "instant", found->has_instant);
        json_number(out, "period_ms", ms(found->power_period_ns), 3);
        json_end_object(out);
    }
    if (json_begin_source(out, "buffer", found->has_buffer)) {
        json_int(out, "entries", (int64_t)capture->buffer_size);
        json_number(out, "spacing_ms", ms(found->buffer_spacing_ns), 3);
        json_number(out, "idle_spacing_ms", ms(found->buffer_idle_spacing_ns), 3);
        json_number(out, "missing_pct", 100 * found->buffer_missing, 2);
        json_number(out, "undrained_missing_pct", 100 * found->buffer_undrained_missing, 2);
        json_number(out, "clock_offset_ms", ms(found->buffer_offset_ns), 2);
        json_verdict(out, "repeats", found->buffer_repeats);
        json_end_object(out);
    }
    if (json_begin_source(out, "counter", found->has_counter)) {
        json_number(out, "period_ms", ms(found->counter_period_ns), 3);
        json_bool(out, "continuous", found->counter_continuous);
        json_number(out, "offset_ms", ms(found->counter_offset_ns), 2);
        json_number(out, "variation_pct", 100 * found->variation, 2);
        json_verdict(out, "sums_buffer", found->sums_buffer.verdict);
        json_number(out, "buffer_misfit_pct", 100 * found->sums_buffer.misfit, 2);
        json_number(out, "buffer_ratio", found->sums_buffer.ratio, 4);
        json_verdict(out, "sums_instant", found->sums_instant.verdict);
        json_number(out, "instant_misfit_pct", 100 * found->sums_instant.misfit, 2);
        json_number(out, "instant_ratio", found->sums_instant.ratio, 4);
        json_begin_array(out, "routes");
        for (size_t route = 0; route < PROBE_ROUTES; route++)
            if (route_was_tried(found, route))
                json_route(out, capture->port, found, route);
        json_end_array(out);
        json_end_object(out);
    }
}

static void json_calls(struct text *out, const struct probe_capture *capture)
{
    struct timed_call calls[CALL_LIMIT];
    size_t count = list_calls(capture, calls);
    json_begin_array(out, "calls");
    for (const struct timed_call *call = calls; call < calls + count; call++) {
        json_begin_object(out, NULL);
        json_text(out, "name", call->name);
        json_bool(out, "under_load", call->loaded);
        json_int(out, "count", (int64_t)call->cost.calls);
        json_number(out, "median_ms", ms(call->cost.median_ns), 4);
        json_number(out, "longest_ms", ms(call->cost.longest_ns), 4);
        json_number(out, "cpu_median_ms", ms(call->cost.cpu_median_ns), 4);
        json_end_object(out);
    }
    json_end_array(out);
}

void probe_add_json(struct text *out, const struct probe_capture *capture)
{
    const struct channel *channel = &capture->port->channel;
    struct probe_findings found = probe_analyse(capture);
    json_begin_object(out, NULL);
    json_text(out, "id", channel->id);
    json_text(out, "name", channel->name);
    json_text(out, "kind", joules_kind_name(channel->kind));
    json_int(out, "index", channel->index);
    json_text(out, "driver_version", channel->driver_version);
    json_text(out, "fault", capture->fault);
    json_sources(out, capture, &found);
    json_calls(out, capture);

    const char *doubts[DOUBT_LIMIT];
    list_doubts(&found, doubts);
    json_begin_array(out, "inconclusive");
    for (const char **doubt = doubts; *doubt; doubt++)
        json_text(out, NULL, *doubt);
    json_end_array(out);
    json_end_object(out);
}
