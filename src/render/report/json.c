#include "render/report/print.h"

#include "base/json.h"
#include "carbon/footprint.h"
#include "record/fields.h"
#include "render/figure.h"

#include <math.h>
#include <string.h>

static void add_whole(struct text *out, const char *key, double value)
{
    json_number(out, key, value < 0 ? NAN : value, 0);
}

static void add_name(struct text *out, const char *key, const char *name)
{
    json_text(out, key, name && *name ? name : NULL);
}

static void add_energy(struct text *out, const char *key, const joules_result *total)
{
    add_joules(out, key, total->energy_j);
    add_joules(out, "error_j", total->error_j);
    json_number(out, "duration_s", total->duration_s, 6);
    json_number(out, "avg_power_w", total->avg_power_w, 3);
    json_number(out, "peak_power_w", total->peak_power_w, 3);
    json_bool(out, "complete", total->complete);
}

static void add_strings(struct text *out, const struct texts *texts)
{
    for (size_t i = 0; texts && i < texts->count; i++)
        json_text(out, NULL, texts->items[i]);
}

static void add_ranks(struct text *out, const char *key, const int *ranks, size_t count)
{
    json_begin_array(out, key);
    for (size_t i = 0; i < count; i++)
        json_int(out, NULL, ranks[i]);
    json_end_array(out);
}

static void add_identity(struct text *out, const struct report *report)
{
    json_text(out, "run_id", REPORT_COMMON(report, run_id));
    json_text(out, "job", REPORT_COMMON(report, job));
    json_text(out, "hostname", REPORT_COMMON(report, hostname));
    add_stamp(out, "start_ts", wall_ns_of(report->start_unix_s));
    add_stamp(out, "ts", wall_ns_of(report->end_unix_s));
    const struct record *first = report->records[0];
    json_begin_array(out, "cmd");
    add_strings(out, &first->command);
    json_end_array(out);
    json_begin_object(out, "labels");
    for (size_t i = 0; i + 1 < first->labels.count; i += 2) {
        const char *key = first->labels.items[i], *value = first->labels.items[i + 1];
        for (size_t j = 0; value && j < report->record_count; j++) {
            const char *other = record_label(report->records[j], key);
            value = other && strcmp(other, value) == 0 ? value : NULL;
        }
        if (value)
            json_text(out, key, value);
    }
    json_end_object(out);
    json_int(out, "record_count", (int64_t)report->record_count);
}

static void add_devices(struct text *out, const struct report *report)
{
    json_begin_array(out, "devices");
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        const struct record_device *is = &device->is;
        json_begin_object(out, NULL);
        json_text(out, "id", is->id);
        json_text(out, "name", is->name);
        json_text(out, "kind", is->kind);
        add_whole(out, "index", is->index);
        add_name(out, "hostname", report->nodes[device->node].hostname);
        json_text(out, "label", device->label);
        add_name(out, "sensor", is->sensor);
        add_name(out, "source", is->source);
        json_number(out, "power_limit_w", is->power_limit_w, 1);
        json_bool(out, "in_total", is->in_total);
        json_bool(out, "inside", is->inside);
        json_bool(out, "shared", is->shared);
        json_bool(out, "estimate", is->estimate);
        json_bool(out, "modelled", is->modelled);
        add_energy(out, "energy_j", &is->total);
        add_joules(out, "estimated_energy_j", is->estimated_energy_j);
        add_throttle_reasons(out, is->throttle_reasons);
        add_whole(out, "other_pid", is->other_pid);
        json_number(out, "throttled_s", device->throttled_s, 3);
        json_number(out, "idle_s", device->idle.time_s, 3);
        json_number(out, "idle_power_w", device->idle.power_w, 1);
        json_number(out, "peer_ratio", device->peer_ratio, 4);
        json_bool(out, "unlike_peers", device->unlike_peers);
        json_end_object(out);
    }
    json_end_array(out);

    json_begin_array(out, "gpus");
    for (size_t i = 0; i < report->device_count; i++) {
        const struct record_device *is = &report->devices[i].is;
        if (strcmp(is->kind, "gpu") != 0 || is->estimate || is->inside)
            continue;
        json_begin_object(out, NULL);
        add_whole(out, "idx", is->index);
        add_energy(out, "energy_j", &is->total);
        json_end_object(out);
    }
    json_end_array(out);

    json_begin_object(out, "kinds");
    for (size_t i = 0; i < report->kind_count; i++) {
        json_begin_object(out, report->kinds[i].name);
        add_energy(out, "energy_j", &report->kinds[i].total);
        json_bool(out, "in_total", report->kinds[i].in_total);
        json_end_object(out);
    }
    json_end_object(out);
}

static void add_nodes(struct text *out, const struct report *report)
{
    json_begin_array(out, "nodes");
    for (const struct report_node *node = report->nodes; node < report->nodes + report->node_count;
         node++) {
        json_begin_object(out, NULL);
        add_name(out, "hostname", node->hostname);
        add_name(out, "ranks", node->ranks);
        add_energy(out, "energy_j", &node->total);
        json_float(out, "step_duration_s", node->step_duration_s);
        json_number(out, "time_ratio", node->time_ratio, 4);
        json_number(out, "power_ratio", node->power_ratio, 4);
        json_bool(out, "straggler", node->straggler);
        json_bool(out, "unlike_peers", node->unlike_peers);
        json_end_object(out);
    }
    json_end_array(out);
    add_ranks(out, "missing_ranks", report->missing_ranks, report->missing_rank_count);
    add_ranks(out, "killed_ranks", report->killed_ranks, report->killed_rank_count);
}

static void add_spread(struct text *out, const char *key, const struct spread *spread)
{
    json_begin_object(out, key);
    json_float(out, "mean", spread->mean);
    json_float(out, "median", spread->median);
    json_float(out, "deviation", spread->deviation);
    json_float(out, "p05", spread->p05);
    json_float(out, "p95", spread->p95);
    json_float(out, "min", spread->least);
    json_float(out, "max", spread->most);
    json_number(out, "trend", spread->trend, 6);
    json_bool(out, "trend_exceeds_noise", spread->trend_is_real);
    json_end_object(out);
}

static void add_units(struct text *out, const struct unit_sum *units)
{
    json_float(out, "units", units->count);
    add_name(out, "unit", units->name);
    json_float(out, "energy_per_unit_j", energy_per_unit_j(units));
    json_float(out, "error_per_unit_j", error_per_unit_j(units));
}

static void add_cause(struct text *out, const char *key, const char *text_key, const char *code)
{
    add_name(out, key, code);
    json_text(out, text_key, joules_cause_text(code));
}

static void add_steps(struct text *out, const struct report *report)
{
    const struct report_steps *steps = &report->steps;
    const struct sums *sums = &steps->sums;
    add_whole(out, "steps", sums->count);
    add_whole(out, "total_steps", steps->rows);
    add_joules(out, "energy_per_step_j", sums->mean_j);
    add_joules(out, "step_energy_j", sums->total.energy_j);
    add_joules(out, "step_energy_error_j", sums->total.error_j);
    add_joules(out, "mean_step_energy_j", sums->mean_j);
    add_joules(out, "mean_step_error_j", sums->mean_error_j);
    add_joules(out, "step_error_j", steps->row_error_j);
    add_cause(out, "step_cause", "step_cause_text", sums->cause);
    add_joules(out, "outside_energy_j", steps->outside_energy_j);
    add_beside_steps(out, "before_steps", &steps->before);
    add_beside_steps(out, "after_steps", &steps->after);
    add_units(out, &report->units);
    json_text(out, "units_of",
              !(report->units.count > 0) ? NULL
              : report->units.of_run     ? "run"
                                         : "steps");
    json_begin_object(out, "per_step");
    add_spread(out, "energy_j", &steps->step_energy_j);
    add_spread(out, "duration_s", &steps->step_duration_s);
    json_end_object(out);
    json_begin_array(out, "costliest_steps");
    for (const struct report_costly *step = steps->costliest;
         step < steps->costliest + steps->costliest_count; step++) {
        json_begin_object(out, NULL);
        json_int(out, "step", step->step);
        add_whole(out, "step_gap", step->count);
        json_number(out, "start_s", step->start_s, 6);
        add_joules(out, "energy_per_step_j", step->energy_j);
        add_joules(out, "error_j", step->error_j);
        json_number(out, "duration_s", step->duration_s, 9);
        json_end_object(out);
    }
    json_end_array(out);
}

static void add_phases(struct text *out, const struct report *report)
{
    json_begin_array(out, "phases");
    for (size_t i = 0; i < report->phase_count; i++) {
        const struct record_phase *phase = &report->phases[i];
        json_begin_object(out, NULL);
        json_text(out, "name", phase->name);
        add_whole(out, "count", phase->count);
        json_number(out, "start_s", phase->start_s, 6);
        add_energy(out, "energy_j", &phase->total);
        json_bool(out, "separable", phase->separable);
        json_bool(out, "fitted", phase->fitted);
        add_cause(out, "cause", "cause_text", phase->cause);
        add_units(out, &phase->units);
        json_end_object(out);
    }
    json_end_array(out);
}

static void add_findings(struct text *out, const struct report *report)
{
    const struct report_idle *idle = &report->idle;
    json_number(out, "idle_power_w", idle->power_w, 1);
    json_bool(out, "idle_power_given", idle->is_given);
    add_joules(out, "above_idle_j", idle->above_j);
    add_joules(out, "above_idle_error_j", idle->above_error_j);
    json_number(out, "shortest_stall_s", 2 * idle->blur_s, 3);
    add_joules(out, "unexplained_j", report->unexplained_j);
    json_begin_array(out, "findings");
    for (size_t i = 0; i < report->finding_count; i++) {
        const struct report_finding *finding = &report->findings[i];
        json_begin_object(out, NULL);
        json_text(out, "code", finding->code);
        json_text(out, "title", finding->title);
        json_number(out, "duration_s", finding->time_s, 6);
        add_joules(out, "energy_j", finding->energy_j);
        add_joules(out, "error_j", finding->error_j);
        json_text(out, "next_step", finding->next_step);
        json_end_object(out);
    }
    json_end_array(out);
}

void print_json(struct text *out, const struct report *report, const joules_footprint *footprint,
                const struct texts *more)
{
    double samples = NAN, summed = NAN, lost = NAN;
    for (size_t i = 0; i < report->record_count; i++) {
        samples = plus(samples, report->records[i]->total_samples);
        summed = plus(summed, report->records[i]->summed_windows);
        lost = plus(lost, report->records[i]->lost_rows);
    }
    add_identity(out, report);
    add_energy(out, "total_energy_j", &report->total);
    json_number(out, "energy_wh", report->total.energy_j / J_PER_WH, 6);
    json_text(out, "scope", report->scope);
    json_text(out, "energy_source", REPORT_COMMON(report, energy_source));
    add_whole(out, "exit_code", report_exit_code(report));
    add_joules(out, "estimated_energy_j", report->estimated_energy_j);
    json_text(out, "estimate_model", report->estimate_model);
    json_bool(out, "modelled", report->is_modelled);
    footprint_add_json(out, footprint, report->scope);
    add_whole(out, "total_samples", samples);
    add_whole(out, "summed_windows", summed);
    add_whole(out, "lost_rows", lost);
    json_bool(out, "detailed", report->detailed);
    add_findings(out, report);
    add_steps(out, report);
    add_phases(out, report);
    if (report->serving.count > 0)
        print_requests_json(out, &report->serving);
    add_devices(out, report);
    add_nodes(out, report);
    json_begin_array(out, "warnings");
    add_strings(out, more);
    add_strings(out, &report->warnings);
    json_end_array(out);
}
