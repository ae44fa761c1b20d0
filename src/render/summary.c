#include "render/summary.h"

#include "analysis/scope.h"
#include "api/session.h"
#include "carbon/footprint.h"
#include "render/figure.h"
#include "render/message.h"
#include "render/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct figures {
    joules_meter *meter;
    joules_summary run;
    joules_result *devices;
    size_t device_count;
};

/* The caller frees `devices`. Short of memory there are none, and the total still stands. */
static struct figures read_figures(joules_meter *meter)
{
    size_t count = joules_meter_device_count(meter);
    struct figures figures = {meter, .devices = calloc(count + 1, sizeof(joules_result))};
    figures.device_count = figures.devices ? count : 0;
    joules_meter_summary(meter, &figures.run, figures.devices);
    return figures;
}

/* With more decimals than given where a small figure needs them for two digits. */
static void add_figure(struct text *out, const char *key, double value, int decimals,
                       const char *unit)
{
    figure_add_field(out, key, value, figure_decimals(value, 2, decimals), unit);
}

static bool is_measured(const struct figures *figures, size_t index, joules_kind kind)
{
    const joules_device *device = joules_meter_device(figures->meter, index);
    return device->kind == kind && !device->inside && !device->estimate &&
           isfinite(figures->devices[index].energy_j);
}

static void add_kinds(struct text *out, const struct figures *figures)
{
    for (joules_kind kind = 0; joules_kind_name(kind); kind++) {
        double energy_j = NAN;
        for (size_t i = 0; i < figures->device_count; i++)
            if (is_measured(figures, i, kind))
                energy_j = (isnan(energy_j) ? 0 : energy_j) + figures->devices[i].energy_j;
        if (strcmp(figures->run.scope, joules_kind_name(kind)) != 0)
            add_figure(out, joules_kind_name(kind), energy_j, 0, "J");
    }
}

static void add_gpus(struct text *out, const struct figures *figures)
{
    size_t gpu_count = 0;
    for (size_t i = 0; i < figures->device_count; i++) {
        const joules_device *device = joules_meter_device(figures->meter, i);
        gpu_count += is_whole_gpu(device);
    }
    for (size_t i = 0; gpu_count > 1 && i < figures->device_count; i++)
        if (is_measured(figures, i, JOULES_KIND_GPU))
            text_printf(out, " gpu%d:%.*fJ", joules_meter_device(figures->meter, i)->index,
                        figure_decimals(figures->devices[i].energy_j, 2, 0),
                        figures->devices[i].energy_j);
}

static void add_troubled_gpus(struct text *out, joules_meter *meter, bool throttled)
{
    const char *joint = throttled ? " throttled:" : " shared:";
    for (size_t i = 0; i < joules_meter_device_count(meter); i++) {
        joules_interference seen;
        if (joules_meter_interference(meter, i, &seen) == 0 &&
            (throttled ? seen.throttle_reasons != 0 : seen.other_pid != 0)) {
            text_printf(out, "%sgpu%d", joint, joules_meter_device(meter, i)->index);
            joint = ",";
        }
    }
}

static void add_bound(struct text *out, const char *key, double error_j)
{
    int decimals = figure_decimals(error_j, 2, 1);
    add_figure(out, key, bound_rounded(error_j, decimals), decimals, "J");
}

static void add_steps(struct text *out, const joules_summary *run, const joules_mean *mean)
{
    if (run->steps == 0)
        return;
    text_printf(out, " steps:%" PRIu64, run->steps);
    if (isnan(run->total.energy_j))
        return;
    add_figure(out, "energy_per_step", mean->energy_j, 1, "J");
    add_figure(out, "outside_steps", run->outside_energy_j, 0, "J");
    add_bound(out, "step_error", mean->error_j);
    text_add(out, mean->cause ? " separable:false" : "");
}

static void add_units(struct text *out, const joules_mean *mean)
{
    if (!(mean->units > 0))
        return;
    text_printf(out, " units:%.15g", mean->units);
    if (mean->unit) {
        text_add(out, " unit:");
        size_t start = out->length;
        text_add_printable(out, mean->unit);
        /* Spaces divide the line's fields. */
        for (size_t i = start; i < out->length; i++)
            if (out->bytes[i] == ' ')
                out->bytes[i] = '_';
    }
    double unit_j = mean->energy_per_unit_j;
    add_figure(out, "energy_per_unit", unit_j, figure_decimals(unit_j / 100, 2, 1), "J");
    add_bound(out, "unit_error", mean->error_per_unit_j);
}

static void add_footprint_note(struct text *out, const joules_footprint *footprint,
                               const char *scope)
{
    struct text note = {0};
    footprint_add_note(&note, footprint, scope);
    if (note.length > 0)
        message_add(out, "%s", note.bytes);
    text_free(&note);
}

static void add_requests(struct text *out, joules_meter *meter)
{
    joules_serving serving;
    if (joules_meter_serving(meter, &serving) != 0 || serving.requests == 0)
        return;
    text_printf(out, " requests:%" PRIu64, serving.requests);
    if (serving.prompt_tokens > 0)
        text_printf(out, " prompt_tokens:%.0f", serving.prompt_tokens);
    if (serving.output_tokens > 0)
        text_printf(out, " output_tokens:%.0f", serving.output_tokens);
    if (!isfinite(serving.energy_j))
        return;
    add_figure(out, "in_requests", serving.energy_j, 0, "J");
    add_bound(out, "requests_error", serving.error_j);
    add_figure(out, "idle", serving.idle_energy_j, 0, "J");
}

void summary_add_line(struct text *out, joules_meter *meter, bool other_nodes)
{
    struct figures figures = read_figures(meter);
    const joules_summary *run = &figures.run;
    joules_footprint footprint;
    joules_meter_footprint(meter, &footprint);
    add_footprint_note(out, &footprint, run->scope);
    joules_mean mean;
    joules_meter_mean(meter, NULL, &mean);
    if (mean.cause && run->steps > 0 && isfinite(run->total.energy_j))
        message_add(out, "the steps are not separable from the time around them: %s",
                    joules_cause_text(mean.cause));
    bool measured = isfinite(run->total.energy_j), modelled = session_is_modelled(meter);
    double energy_j = measured ? run->total.energy_j : run->estimated_energy_j;

    text_add(out, "joules_energy");
    if (isfinite(energy_j))
        text_printf(out, " %s:%.*fJ (%.*fWh)", measured && !modelled ? "total" : "estimated",
                    figure_decimals(energy_j, 2, 0), energy_j,
                    figure_decimals(energy_j / J_PER_WH, 2, 2), energy_j / J_PER_WH);
    add_figure(out, "duration", run->total.duration_s, 1, "s");
    add_figure(out, "avg_power",
               measured ? run->total.avg_power_w : energy_j / run->total.duration_s, 0, "W");
    add_figure(out, "peak_power", run->total.peak_power_w, 0, "W");
    text_printf(out, " samples:%" PRIu64, run->samples);

    if (measured) {
        add_bound(out, "error", modelled ? NAN : run->total.error_j);
        text_printf(out, " scope:%s", run->scope);
    }
    add_kinds(out, &figures);
    add_gpus(out, &figures);
    if (run->scope[0] && (!run->total.complete || other_nodes))
        text_add(out, " complete:false");
    if (measured)
        add_figure(out, "estimated", run->estimated_energy_j, 0, "J");
    add_troubled_gpus(out, meter, true);
    add_troubled_gpus(out, meter, false);
    add_steps(out, run, &mean);
    add_units(out, &mean);
    add_requests(out, meter);
    footprint_add_fields(out, &footprint);
    text_add(out, "\n");
    free(figures.devices);
}

void summary_add_why_unmeasured(struct text *out, joules_meter *meter)
{
    joules_summary run;
    joules_meter_summary(meter, &run, NULL);
    if (isnan(run.total.energy_j)) {
        struct text causes = {0};
        const joules_notice *notice;
        for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++) {
            char cause[64];
            snprintf(cause, sizeof cause, "%s %s", notice->sensor, notice->code);
            if (strcmp(notice->sensor, "record") != 0 && !strstr(text_string(&causes), cause))
                text_printf(&causes, "%s%s", causes.length ? ", " : " (", cause);
        }
        message_add(out, "no energy was measured%s%s%s; 'joules doctor' says why, and what to do",
                    joules_meter_device_count(meter) ? " for the total" : "", text_string(&causes),
                    causes.length ? ")" : "");
        text_free(&causes);
    }
    if (run.estimate_model)
        message_add(out, "the estimate is a model, not a measurement: %s", run.estimate_model);
}

void summary_add_interference(struct text *out, joules_meter *meter)
{
    joules_interference seen, all = {0};
    for (size_t i = 0; i < joules_meter_device_count(meter); i++)
        if (joules_meter_interference(meter, i, &seen) == 0) {
            all.throttle_reasons |= seen.throttle_reasons;
            all.other_pid = all.other_pid ? all.other_pid : seen.other_pid;
        }
    struct text reasons = {0};
    for (unsigned reason = 1; joules_throttle_name(reason); reason <<= 1)
        if (all.throttle_reasons & reason)
            text_printf(&reasons, "%s%s", reasons.length ? ", " : "", joules_throttle_name(reason));
    if (reasons.length)
        message_add(out, "a GPU was throttled (%s), which changes a run's time and energy",
                    text_string(&reasons));
    text_free(&reasons);
    if (all.other_pid)
        message_add(out,
                    "a GPU was shared with another job (process %d), whose energy is included; "
                    "--gpus chooses among GPUs",
                    all.other_pid);
}

static void add_device_row(struct table *table, const struct figures *figures, size_t index)
{
    const joules_device *device = joules_meter_device(figures->meter, index);
    const joules_result *result = &figures->devices[index];
    const char *source = joules_meter_source(figures->meter, index);
    table_printf(table, "%s%d", joules_kind_name(device->kind), device->index);
    table_cell(table, source ? source : "-");
    table_cell(table, figure_or_dash(figure_fixed(result->energy_j, 1, "J")).text);
    table_cell(table, figure_or_dash(figure_fixed(bound_rounded(result->error_j, 1), 1, "J")).text);
    table_cell(table, figure_or_dash(figure_fixed(result->avg_power_w, 1, "W")).text);
    table_cell(table, figure_or_dash(figure_fixed(result->peak_power_w, 1, "W")).text);
    table_cell(table, device->name);
    table_append(table, ", ", device->in_total ? "" : "not in the total");
    table_append(table, ", ", device->shared ? "shared" : "");
    table_append(table, ", ", device->estimate ? "the driver's estimate" : "");
    table_append(table, ", ", result->complete ? "" : "incomplete");
}

void summary_add_details(struct text *out, joules_meter *meter)
{
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++)
        if (!notice->warning)
            message_add_notice(out, notice);

    struct figures figures = read_figures(meter);
    if (figures.run.output_path)
        message_add(out, "run %s is recorded in %s", figures.run.run_id, figures.run.output_path);
    if (figures.device_count > 0) {
        struct table table = {0};
        table_columns(&table, "<device<source>energy>bound>avg>peak<name");
        for (size_t i = 0; i < figures.device_count; i++)
            add_device_row(&table, &figures, i);
        table_finish(&table, TABLE_TEXT, out);
    }
    free(figures.devices);
}
