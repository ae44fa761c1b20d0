#include "api/session.h"
#include "base/duration.h"
#include "base/json.h"
#include "monitor/process_label.h"
#include "monitor/view.h"
#include "record/fields.h"
#include "record/identity.h"
#include "render/figure.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void add_device_field(struct text *out, const struct gauge *gauge, const char *suffix,
                             double value, int decimals, const char *unit)
{
    char key[64];
    snprintf(key, sizeof key, "%s%s", gauge->label, suffix);
    figure_add_field(out, key, value, decimals, unit);
}

/* As in a URL, since spaces, colons and commas divide a row. */
static void add_encoded(struct text *out, const char *string)
{
    for (; *string; string++) {
        unsigned char byte = (unsigned char)*string;
        bool is_plain = byte > ' ' && byte < 0x7F && !strchr("%:,", byte);
        text_printf(out, is_plain ? "%c" : "%%%02X", byte);
    }
}

static void add_process_fields(struct text *out, const struct gauge *gauge)
{
    if (gauge_is_shared(gauge))
        text_printf(out, " %s_shared:true", gauge->label);
    for (size_t i = 0; gauge->telemetry && i < gauge->telemetry->process_count; i++) {
        const joules_process *process = &gauge->telemetry->processes[i];
        struct process_label label = process_label(process);
        text_printf(out, " %s_pid%d:", gauge->label, process->pid);
        add_encoded(out, label.user);
        text_printf(out, ",%s,", figure_fixed(process->memory_bytes / 0x1p20, 0, "MiB").text);
        add_encoded(out, label.command);
    }
}

void view_add_row(struct text *out, const struct view *view)
{
    const struct gauge *total = &view->total;
    text_printf(out, "window:%" PRIu64, view->window_count - 1);
    int decimals = view->window_ns % (100 * NS_PER_MS) ? 3 : 1;
    figure_add_field(out, "elapsed", total->so_far.duration_s, decimals, "s");
    figure_add_field(out, "energy", total->window.energy_j, 2, "J");
    figure_add_field(out, "avg_power", total->window.avg_power_w, 1, "W");
    figure_add_field(out, "peak_power", total->window.peak_power_w, 1, "W");
    figure_add_field(out, "total", total->so_far.energy_j, 1, "J");
    if (!total->window.complete)
        text_add(out, " complete:false");
    for (const struct gauge *gauge = view->gauges; gauge < view->gauges + view->gauge_count;
         gauge++) {
        const joules_telemetry *telemetry = gauge->telemetry;
        add_device_field(out, gauge, "", gauge->window.avg_power_w, 1, "W");
        if (telemetry) {
            add_device_field(out, gauge, "_util", telemetry->utilization_pct, 0, "%");
            add_device_field(out, gauge, "_memory", telemetry->memory_used_bytes / 0x1p30, 1,
                             "GiB");
            add_device_field(out, gauge, "_temp", telemetry->temperature_c, 0, "C");
        }
        if (*gauge_state(view, gauge))
            text_printf(out, " %s_state:%s", gauge->label, gauge_state(view, gauge));
        add_process_fields(out, gauge);
    }
    text_add(out, "\n");
}

static void add_figures(struct text *out, const struct view *view, const struct gauge *gauge)
{
    bool estimate = gauge->device && gauge->device->estimate;
    add_joules(out, "energy_j", estimate ? NAN : gauge->window.energy_j);
    add_joules(out, "total_energy_j", estimate ? NAN : gauge->so_far.energy_j);
    if (estimate) {
        add_joules(out, "estimated_energy_j", gauge->window.energy_j);
        add_joules(out, "estimated_total_energy_j", gauge->so_far.energy_j);
    }
    add_joules(out, "error_j", gauge->window.error_j);
    json_number(out, "avg_power_w", gauge->window.avg_power_w, 1);
    json_number(out, "peak_power_w", gauge->window.peak_power_w, 1);
    if (!gauge->telemetry || isnan(gauge->telemetry->power_limit_w))
        json_number(out, "power_limit_w", gauge->limit_w, 3);
    json_bool(out, "complete", gauge->window.complete);
    json_text(out, "state", *gauge_state(view, gauge) ? gauge_state(view, gauge) : "ok");
}

/* As in the record, but with each process's user and command. */
static void add_state(struct text *out, const struct gauge *gauge)
{
    if (gauge_is_shared(gauge))
        json_bool(out, "shared", true);
    if (!gauge->telemetry)
        return;
    joules_telemetry state = *gauge->telemetry;
    state.has_processes = false;
    add_telemetry(out, &state);
    if (!gauge->telemetry->has_processes)
        return;
    json_begin_array(out, "processes");
    for (size_t i = 0; i < state.process_count; i++) {
        struct process_label label = process_label(&state.processes[i]);
        json_begin_object(out, NULL);
        add_process(out, &state.processes[i]);
        if (label.user[0]) {
            json_text(out, "user", label.user);
            json_text(out, "command", label.command);
        }
        json_end_object(out);
    }
    json_end_array(out);
}

void view_add_json(struct text *out, const struct view *view)
{
    int64_t end_ns = view_next_end_ns(view) - view->window_ns;
    json_begin_object(out, NULL);
    add_stamp(out, "ts", session_wall_ns(view->meter, end_ns));
    json_text(out, "hostname", identity_find().host);
    json_int(out, "window", (int64_t)view->window_count - 1);
    json_number(out, "elapsed_s", view->total.so_far.duration_s, 6);
    json_number(out, "duration_s", view->total.window.duration_s, 6);
    json_text(out, "scope", view->scope);
    add_figures(out, view, &view->total);

    json_begin_array(out, "devices");
    for (const struct gauge *gauge = view->gauges; gauge < view->gauges + view->gauge_count;
         gauge++) {
        json_begin_object(out, NULL);
        add_device_name(out, gauge->device);
        json_bool(out, "in_total", gauge->device->in_total);
        add_figures(out, view, gauge);
        add_state(out, gauge);
        json_end_object(out);
    }
    json_end_array(out);
    add_warnings(out, view->meter, NULL);
    json_end_object(out);
    text_add(out, "\n");
}
