/* `matcha monitor`: the windowed table of its early releases, and the dashboard of its later. */
#include "base/duration.h"
#include "compat/matcha.h"
#include "monitor/monitor.h"
#include "monitor/screen.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DOLLARS_PER_KWH 0.12

enum { RULE_CELLS = 52, BAR_CELLS = 12, WIDE_RULE_CELLS = 88, LOAD_CELLS = 10, NAME_CELLS = 28 };

static struct matcha_monitor_options options;

static void add_repeated(struct text *out, const char *cell, int count)
{
    for (int i = 0; i < count; i++)
        text_add(out, cell);
}

static void add_rule(struct text *out)
{
    text_add(out, "  ");
    add_repeated(out, options.dashboard ? "-" : "─",
                 options.dashboard ? WIDE_RULE_CELLS : RULE_CELLS);
    text_add(out, "\n");
}

/* Right-aligned in `width`, unit included. What was not measured is a dash. */
static void add_figure(struct text *out, int width, double value, int decimals, const char *unit)
{
    int digits = width - (int)strlen(unit);
    if (isfinite(value))
        text_printf(out, "%*.*f%s", digits > 0 ? digits : 0, decimals, value, unit);
    else
        text_printf(out, "%*s", width, "-");
}

static void add_entry(struct text *out, const char *label, double value, int decimals,
                      const char *unit)
{
    text_printf(out, "  %-*s", options.dashboard ? 11 : 16, label);
    add_figure(out, 0, value, decimals, unit);
    text_add(out, "\n");
}

/* ---- The table ---- */

static void add_table_opening(struct text *out, const struct view *view)
{
    text_add(out, "\n  ⚡ matcha — gpu energy metering\n");
    add_rule(out);
    text_add(out, "  gpu        ");
    matcha_add_gpu_name(out, view->meter);
    if (isfinite(view->total.limit_w))
        text_printf(out, "\n  tdp        %.0fW", view->total.limit_w);
    text_printf(out, "\n  sampling   every %" PRIu64 "ms\n", options.interval_ms);
    add_rule(out);
    text_add(out, "\n    step      energy      time    avg W   peak W  power\n");
    add_rule(out);
    text_add(out, "  monitoring ");
    matcha_add_gpu_name(out, view->meter);
    text_add(out, " — press Ctrl+C to stop\n\n");
}

static void add_table_row(struct text *out, const struct view *view)
{
    const joules_result *window = &view->total.window;
    text_printf(out, "  %6" PRIu64 "  ", view->window_count - 1);
    if (window->energy_j >= 1000)
        add_figure(out, 10, window->energy_j / 1000, 2, " kJ");
    else if (window->energy_j >= 1)
        add_figure(out, 10, window->energy_j, 2, " J");
    else
        add_figure(out, 10, window->energy_j * 1000, 1, " mJ");
    text_printf(out, "  %7.3fs  ", window->duration_s);
    add_figure(out, 7, window->avg_power_w, 1, "W");
    text_add(out, "  ");
    add_figure(out, 7, window->peak_power_w, 1, "W");
    text_add(out, "  ");
    double part = fmax(0, window->avg_power_w) / fmax(1.1 * window->peak_power_w, 300);
    int filled = (int)(BAR_CELLS * fmin(part, 1));
    add_repeated(out, "█", filled);
    add_repeated(out, "░", BAR_CELLS - filled);
    text_add(out, "\n");
}

static void add_table_closing(struct text *out, const struct view *view)
{
    joules_summary run;
    joules_meter_summary(view->meter, &run, NULL);
    double energy_j = run.total.energy_j, dollars = energy_j / 3.6e6 * DOLLARS_PER_KWH;
    text_add(out, "\n");
    add_rule(out);
    text_add(out, "  ⚡ session summary\n");
    add_rule(out);
    text_add(out, "\n  gpu            ");
    matcha_add_gpu_name(out, view->meter);
    text_add(out, "\n");
    if (energy_j >= 3.6e6)
        add_entry(out, "total energy", energy_j / 3.6e6, 4, " kWh");
    else if (energy_j >= 3600)
        add_entry(out, "total energy", energy_j / 3600, 2, " Wh");
    else
        add_entry(out, "total energy", energy_j, 2, " J");
    add_entry(out, "total time", run.total.duration_s, 2, "s");
    add_entry(out, "steps", (double)view->window_count, 0, "");
    if (view->window_count > 0)
        add_entry(out, "energy/step", energy_j / (double)view->window_count, 2, " J");
    add_entry(out, "avg power", run.total.avg_power_w, 1, "W");
    add_entry(out, "peak power", run.total.peak_power_w, 1, "W");
    add_entry(out, "samples", (double)run.samples, 0, "");
    if (dollars > 0.0001)
        text_printf(out, "  est. cost       $%.6f @ $%.2f/kWh\n", dollars, DOLLARS_PER_KWH);
    text_add(out, "\n");
}

/* ---- The dashboard ---- */

static void add_clock(struct text *out, int width, double duration_s)
{
    long whole_s = (long)(duration_s + 1e-6);
    char clock[64];
    if (whole_s >= 3600)
        snprintf(clock, sizeof clock, "%ld:%02ld:%02ld", whole_s / 3600, whole_s / 60 % 60,
                 whole_s % 60);
    else
        snprintf(clock, sizeof clock, "%02ld:%02ld", whole_s / 60, whole_s % 60);
    text_printf(out, "%*s", width, clock);
}

static void add_dashboard_opening(struct text *out, const struct view *view)
{
    (void)view;
    text_add(out, "\n  matcha monitor - live GPU power\n");
    add_rule(out);
    text_printf(out, "  gpu  %-*s  %11s  %4s  %5s  %11s  load\n", NAME_CELLS, "name", "power",
                "util", "temp", "mem");
    add_rule(out);
}

static void add_gpu_row(struct text *out, const struct gauge *gauge)
{
    const joules_telemetry unknown = {0, NAN, NAN, NAN, NAN, NAN, NAN};
    const joules_telemetry *state = gauge->telemetry ? gauge->telemetry : &unknown;
    struct text name = {0};
    text_add_printable(&name, gauge->device->name);
    text_printf(out, "  %3d  %-*.*s  ", gauge->device->index, NAME_CELLS, NAME_CELLS,
                text_string(&name));
    text_free(&name);
    add_figure(out, 5, gauge->window.avg_power_w, 0, "W");
    text_add(out, "/");
    add_figure(out, 5, gauge->limit_w, 0, "W");
    add_figure(out, 6, state->utilization_pct, 0, "%");
    add_figure(out, 7, state->temperature_c, 0, "C");
    add_figure(out, 7, state->memory_used_bytes / 0x1p30, 1, "");
    text_add(out, "/");
    add_figure(out, 5, state->memory_total_bytes / 0x1p30, 1, "G");
    double part = fmin(fmax(0, gauge->window.avg_power_w / gauge->limit_w), 1);
    int filled = (int)lround(LOAD_CELLS * part);
    text_add(out, "  [");
    add_repeated(out, "#", filled);
    add_repeated(out, "-", LOAD_CELLS - filled);
    text_add(out, "]\n");
}

static void add_frame(struct text *out, const struct view *view)
{
    size_t lines = 2;
    for (size_t i = 0; i < view->gauge_count; i++)
        lines += view->gauges[i].device->in_total;
    if (view->window_count > 1 && screen_is_possible())
        text_printf(out, "\x1b[%zuF\x1b[J", lines);
    for (size_t i = 0; i < view->gauge_count; i++)
        if (view->gauges[i].device->in_total)
            add_gpu_row(out, &view->gauges[i]);
    add_rule(out);
    text_add(out, "  total ");
    add_figure(out, 6, view->total.window.avg_power_w, 0, "W");
    text_add(out, "   peak ");
    add_figure(out, 6, view->total.so_far.peak_power_w, 0, "W");
    text_add(out, "   elapsed ");
    add_clock(out, 10, view->total.so_far.duration_s);
    text_add(out, "   energy ");
    add_figure(out, 0, view->total.so_far.energy_j, 1, " J");
    text_add(out, "\n");
}

static void add_dashboard_closing(struct text *out, const struct view *view)
{
    joules_summary run;
    joules_meter_summary(view->meter, &run, NULL);
    text_add(out, "\n");
    add_rule(out);
    text_add(out, "  stopped\n  duration   ");
    add_clock(out, 0, run.total.duration_s);
    text_add(out, "\n");
    add_entry(out, "energy", run.total.energy_j, 1, " J");
    add_entry(out, "avg power", run.total.avg_power_w, 1, "W");
    add_entry(out, "peak", run.total.peak_power_w, 1, "W");
    text_add(out, "\n");
}

int matcha_monitor(struct arguments *arguments, const struct matcha_monitor_options *given)
{
    static const struct monitor_style table = {add_table_opening, add_table_row, add_table_closing};
    static const struct monitor_style dashboard = {add_dashboard_opening, add_frame,
                                                   add_dashboard_closing};
    options = *given;
    if (options.interval_ms == 0)
        options.interval_ms = options.dashboard ? 500 : 100;
    if (options.window_ns == 0)
        options.window_ns =
            options.dashboard ? after_periods_ns(0, options.interval_ms, NS_PER_MS) : NS_PER_S;
    if (!matcha_choose_backend(arguments->config))
        return STATUS_FAILED;
    arguments->every_rank = true;
    arguments->quiet = true; /* The closing block takes the summary line's place. */
    return monitor_run(arguments,
                       &(struct monitor_options){options.window_ns,
                                                 .style = options.dashboard ? &dashboard : &table});
}
