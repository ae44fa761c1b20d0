#include "render/report/print.h"

#include "base/timestamp.h"
#include "carbon/footprint.h"
#include "render/figure.h"
#include "render/table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_ROWS = 32, COMMAND_BYTES = 200 };

/* Words around a figure, or nothing if the figure is unknown. */
static const char *framed(struct pool *pool, const char *before, const char *text,
                          const char *after)
{
    return *text ? pool_printf(pool, "%s%s%s", before, text, after) : "";
}

static const char *total_text(struct pool *pool, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return "";
    bool large = energy_j >= 1e4 * J_PER_WH;
    double watt_hours = energy_j / J_PER_WH / (large ? 1000 : 1);
    const char *amounts = pool_printf(pool, "%s (%.*f %s)", figure(energy_j, "J").text,
                                      watt_hours < 0.1 ? 4 : 2, watt_hours, large ? "kWh" : "Wh");
    return pool_join(pool, amounts, " ", figure_bound(error_j, " J").text);
}

static const char *duration_text(struct pool *pool, double duration_s)
{
    const char *hours = duration_s >= 3600 ? pool_printf(pool, "(%.1f h)", duration_s / 3600) : "";
    return pool_join(pool, figure(duration_s, "s").text, " ", hours);
}

static void print_words(struct document *out, const char *name, const struct texts *words,
                        bool pairs)
{
    struct text line = {0};
    for (size_t i = 0; i < words->count; i++) {
        if (line.length > COMMAND_BYTES && !(pairs && i % 2)) {
            text_add(&line, " ...");
            break;
        }
        text_printf(&line, "%s%s", i == 0 ? "" : pairs && i % 2 ? "=" : " ", words->items[i]);
    }
    document_field(out, name, text_string(&line));
    text_free(&line);
}

static void print_identity(struct document *out, struct pool *pool, const struct report *report)
{
    const struct record *first = report->records[0];
    bool one_run = true;
    for (size_t i = 0; i < report->record_count; i++)
        one_run &= report->records[i]->run == first->run;
    const char *run_id = REPORT_COMMON(report, run_id), *job = REPORT_COMMON(report, job);
    const char *title = run_id ? pool_printf(pool, "Run %s", run_id) : "All records";
    if (job)
        title = pool_printf(pool, "%s, job %s", title, job);
    if (report->record_count > 1)
        title = pool_printf(pool, "%s: %zu records, merged", title, report->record_count);
    bool is_whole = report->total.complete || !*report->scope;
    document_heading(out, pool_join(pool, title, " ", is_whole ? "" : "(incomplete)"));

    if (one_run) {
        print_words(out, "command", &first->command, false);
        print_words(out, "labels", &first->labels, true);
    }
    document_field(
        out, "started",
        pool_join(pool, timestamp(wall_ns_of(report->start_unix_s), TIMESTAMP_SECONDS).text, " on ",
                  report->node_count > 1 ? pool_printf(pool, "%zu nodes", report->node_count)
                                         : first->hostname));
    document_field(out, "GPUs", report_gpus(pool, report));
    if (report_exit_code(report) > 0)
        document_field(out, "exit status", pool_printf(pool, "%d", report_exit_code(report)));
}

static const char *money_text(struct pool *pool, double amount, const char *currency)
{
    struct text money = {0};
    if (isfinite(amount))
        footprint_add_money(&money, amount, currency);
    const char *kept = pool_string(pool, text_string(&money));
    text_free(&money);
    return kept;
}

static void print_footprint(struct document *out, struct pool *pool,
                            const joules_footprint *footprint, const char *scope)
{
    const char *currency = footprint->currency;
    document_field(out, "carbon", figure(footprint->co2e_g, "gCO2e").text);
    document_field(out, "carbon", figure(footprint->estimated_co2e_g, "gCO2e, estimated").text);
    document_field(out, "electricity", money_text(pool, footprint->electricity_cost, currency));
    document_field(out, "electricity",
                   framed(pool, "",
                          money_text(pool, footprint->estimated_electricity_cost, currency),
                          ", estimated"));
    document_field(out, "GPU rental", money_text(pool, footprint->rental_cost, currency));
    struct text note = {0};
    footprint_add_note(&note, footprint, scope);
    document_field(out, "", text_string(&note));
    text_free(&note);
}

static const char *bounded_text(struct pool *pool, double energy_j, double error_j)
{
    return isfinite(energy_j)
               ? pool_join(pool, figure(energy_j, "J").text, " ", figure_bound(error_j, " J").text)
               : "";
}

static void print_units(struct document *out, struct pool *pool, const struct unit_sum *units)
{
    document_field(out, pool_printf(pool, "energy per %s", *units->name ? units->name : "unit"),
                   pool_join(pool,
                             bounded_text(pool, energy_per_unit_j(units), error_per_unit_j(units)),
                             ", ", framed(pool, "over ", figure(units->count, "").text, " units")));
}

void print_headline(struct document *out, const struct report *report,
                    const joules_footprint *footprint)
{
    struct pool scratch = {0}, *pool = &scratch;
    const joules_result *total = &report->total;
    print_identity(out, pool, report);
    document_field(out, "energy",
                   isnan(total->energy_j)
                       ? "not measured"
                       : pool_join(pool, total_text(pool, total->energy_j, total->error_j),
                                   ", covering ", report->scope));
    for (const struct report_kind *kind = report->kinds; kind < report->kinds + report->kind_count;
         kind++)
        if (strcmp(kind->name, report->scope) != 0 && strcmp(kind->name, "total") != 0)
            document_field(out, pool_printf(pool, "  %s", kind->name),
                           pool_join(pool,
                                     total_text(pool, kind->total.energy_j, kind->total.error_j),
                                     ", ", kind->in_total ? "" : "not in the total"));
    if (!isnan(report->estimated_energy_j))
        document_field(out, "estimated",
                       pool_join(pool, total_text(pool, report->estimated_energy_j, NAN),
                                 ", not a measurement: ",
                                 report->estimate_model ? report->estimate_model : "a model"));
    double span_s = report->end_unix_s - report->start_unix_s;
    document_field(out, "duration",
                   pool_join(pool, duration_text(pool, total->duration_s), ", ",
                             span_s > total->duration_s + 1
                                 ? framed(pool, "spread over ", duration_text(pool, span_s), "")
                                 : ""));
    document_field(
        out, "power",
        pool_join(pool, framed(pool, "", figure(total->avg_power_w, "W").text, " on average"), ", ",
                  framed(pool, "", figure(total->peak_power_w, "W").text, " at peak")));
    const struct report_idle *idle = &report->idle;
    document_field(out, "idle power",
                   framed(pool, "", figure(idle->power_w, "W").text,
                          idle->is_given ? ", as given" : ", as seen"));
    document_field(out, "above idle", bounded_text(pool, idle->above_j, idle->above_error_j));
    if (report->units.of_run)
        print_units(out, pool, &report->units);
    print_footprint(out, pool, footprint, report->scope);
    pool_free(pool);
}

#define ENERGY_COLUMNS ">energy>bound>share>avg power"

static void add_energy_cells(struct table *table, const char *name, const joules_result *total,
                             double whole_j)
{
    table_cell(table, name);
    table_cell(table, figure_or_dash(figure(total->energy_j, "J")).text);
    table_cell(table, figure_bound(total->error_j, " J").text);
    table_cell(table, figure_share(total->energy_j / whole_j).text);
    table_cell(table, figure(total->avg_power_w, "W").text);
}

static void add_note(struct table *table, bool applies, const char *note)
{
    table_append(table, "; ", applies ? note : "");
}

static void finish_table(struct document *out, struct table *table, const char *title, size_t shown,
                         size_t count)
{
    document_heading(out, title);
    if (shown > 0)
        document_table(out, table);
    text_free(&table->cells);
    char rest[80];
    snprintf(rest, sizeof rest, "%zu %sare not shown; --verbose lists them", count - shown,
             shown ? "more " : "");
    if (shown < count)
        document_remark(out, "  ", rest);
}

static void print_nodes(struct document *out, struct pool *pool, const struct report *report,
                        bool every_row)
{
    struct table table = {0};
    table_columns(&table, "<node" ENERGY_COLUMNS ">time>per step<ranks<");
    size_t shown = 0;
    for (const struct report_node *node = report->nodes; node < report->nodes + report->node_count;
         node++) {
        bool stands_out = !node->total.complete || node->straggler || node->unlike_peers;
        if (!every_row && shown >= (stands_out ? 2 * MOST_ROWS : MOST_ROWS))
            continue;
        shown++;
        add_energy_cells(&table, node->hostname, &node->total, report->total.energy_j);
        table_cell(&table, figure(node->total.duration_s, "s").text);
        table_cell(&table, figure(node->step_duration_s, "s").text);
        table_cell(&table, node->ranks);
        table_cell(&table, node->total.complete ? "" : "incomplete");
        add_note(&table, node->straggler,
                 pool_printf(pool, "straggler: %.2fx the usual time", node->time_ratio));
        add_note(&table, node->unlike_peers,
                 pool_printf(pool, "draws %.2fx the usual power", node->power_ratio));
    }
    finish_table(out, &table, "Nodes", shown, report->node_count);
}

static void add_device_notes(struct table *table, struct pool *pool,
                             const struct report_device *device)
{
    const struct record_device *is = &device->is;
    const char *reasons = "";
    for (unsigned reason = 1; joules_throttle_name(reason); reason <<= 1)
        if (is->throttle_reasons & reason)
            reasons = pool_join(pool, reasons, ", ", joules_throttle_name(reason));
    table_cell(table, is->total.complete ? "" : "incomplete");
    add_note(table, device->unlike_peers,
             pool_printf(pool, "unlike its peers: %.2fx their power", device->peer_ratio));
    add_note(table, *reasons, pool_printf(pool, "throttled by %s", reasons));
    add_note(table, is->other_pid > 0, "shared with another job");
    add_note(table, strcmp(is->kind, "gpu") != 0 || is->inside, is->name);
    add_note(table, is->shared, "the whole of a shared board");
    add_note(
        table, is->estimate,
        pool_join(pool, "the driver's estimate", " is ", figure(is->estimated_energy_j, "J").text));
    add_note(table, !is->in_total, is->inside ? "inside another" : "not in the total");
}

static void print_devices(struct document *out, struct pool *pool, const struct report *report,
                          bool every_row)
{
    struct table table = {0};
    table_columns(&table, "<device" ENERGY_COLUMNS ">peak>throttled>near idle<source<");
    size_t shown = 0;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        const struct record_device *is = &device->is;
        bool stands_out = !is->total.complete || device->unlike_peers || is->throttle_reasons ||
                          is->other_pid > 0;
        if (!every_row && report->device_count > MOST_ROWS && (!stands_out || shown == MOST_ROWS))
            continue;
        shown++;
        add_energy_cells(&table, device->label, &is->total,
                         is->in_total ? report->total.energy_j : NAN);
        table_cell(&table, figure(is->total.peak_power_w, "W").text);
        table_cell(&table, figure(device->throttled_s, "s").text);
        table_cell(&table, figure(device->idle.time_s, "s").text);
        table_cell(&table, is->source);
        add_device_notes(&table, pool, device);
    }
    finish_table(out, &table, "Devices", shown, report->device_count);
}

static void add_spread(struct table *table, const char *name, const struct spread *spread,
                       const char *unit)
{
    if (isnan(spread->mean))
        return;
    table_cell(table, name);
    const double figures[] = {spread->median, spread->mean, spread->deviation, spread->p05,
                              spread->p95};
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        table_cell(table, figure(figures[i], unit).text);
    if (spread->trend_is_real)
        table_printf(table, "%s from start to end", figure_change(spread->trend).text);
    else
        table_cell(table, isnan(spread->trend) ? "" : "none beyond the noise");
}

static void print_steps(struct document *out, struct pool *pool, const struct report *report)
{
    const struct report_steps *steps = &report->steps;
    const struct sums *sums = &steps->sums;
    const char *rows =
        steps->rows != sums->count ? pool_printf(pool, ", in %.0f rows", steps->rows) : "";
    document_heading(out, pool_printf(pool, "Steps: %.0f%s%s", sums->count, rows,
                                      report->lacks_part ? " (incomplete)" : ""));
    struct table table = {0};
    table_columns(&table, "<>median>mean>deviation>5%>95%<trend");
    add_spread(&table, "energy per step ", &steps->step_energy_j, "J");
    add_spread(&table, "time per step", &steps->step_duration_s, "s");
    document_table(out, &table);

    document_field(out, "mean step", bounded_text(pool, sums->mean_j, sums->mean_error_j));
    document_field(out, "bound per step", figure_bound(steps->row_error_j, " J").text);
    if (!report->units.of_run)
        print_units(out, pool, &report->units);
    for (int outside = 0; outside < 2; outside++) {
        double energy_j = outside ? steps->outside_energy_j : sums->total.energy_j;
        document_field(
            out, outside ? "outside steps" : "inside steps",
            pool_join(
                pool, bounded_text(pool, energy_j, outside ? NAN : sums->total.error_j), " ",
                framed(pool, "(", figure_share(energy_j / report->total.energy_j).text, ")")));
    }
    for (size_t i = 0; steps->rows > 1 && i < steps->costliest_count; i++) {
        const struct report_costly *step = &steps->costliest[i];
        double ratio = step->energy_j / steps->step_energy_j.median;
        document_field(
            out, i ? "" : "costliest",
            pool_join(pool,
                      pool_printf(pool, "step %" PRId64 ": %s in %s", step->step,
                                  bounded_text(pool, step->energy_j, step->error_j),
                                  figure(step->duration_s, "s").text),
                      ", ", isfinite(ratio) ? pool_printf(pool, "%.2fx the median", ratio) : ""));
    }
}

static void print_phases(struct document *out, const struct report *report, bool every_row)
{
    struct table table = {0};
    table_columns(&table, "<phase" ENERGY_COLUMNS ">time>count>each>per unit>bound<");
    size_t shown = 0;
    for (size_t i = 0; i < report->phase_count; i++) {
        if (!every_row && !report_phase_is_among_costliest(report, i, MOST_ROWS))
            continue;
        shown++;
        const struct record_phase *phase = &report->phases[i];
        add_energy_cells(&table, phase->name, &phase->total, report->total.energy_j);
        table_cell(&table, figure(phase->total.duration_s, "s").text);
        table_cell(&table, figure(phase->count, "").text);
        table_cell(&table, figure(phase->total.energy_j / phase->count, "J").text);
        const struct unit_sum *units = &phase->units;
        table_cell(&table, figure(energy_per_unit_j(units), "J").text);
        table_append(&table, " per ", isfinite(energy_per_unit_j(units)) ? units->name : "");
        table_cell(&table, figure_bound(error_per_unit_j(units), " J").text);
        table_cell(&table, phase->total.complete ? "" : "incomplete");
        add_note(&table, !phase->separable, "not separable");
    }
    finish_table(out, &table,
                 report->phases_partial ? "Phases, of those devices whose ranks marked them"
                                        : "Phases",
                 shown, report->phase_count);
}

static void print_findings(struct document *out, struct pool *pool, const struct report *report)
{
    if (report->finding_count > 0)
        document_heading(out, "Findings");
    for (size_t i = 0; i < report->finding_count; i++) {
        const struct report_finding *finding = &report->findings[i];
        document_remark(out, "  ",
                        pool_printf(pool, "%s: %s (%s of the energy) in %s (%s of the time)",
                                    finding->title,
                                    bounded_text(pool, finding->energy_j, finding->error_j),
                                    figure_share(finding->energy_j / report->total.energy_j).text,
                                    figure(finding->time_s, "s").text,
                                    figure_share(finding->time_s / report->total.duration_s).text));
        document_remark(out, "    ", finding->next_step);
    }
}

void print_tables(struct document *out, const struct report *report, bool every_row)
{
    struct pool pool = {0};
    print_findings(out, &pool, report);
    if (report->node_count > 1)
        print_nodes(out, &pool, report, every_row);
    if (report->device_count > 0)
        print_devices(out, &pool, report, every_row);
    if (report->steps.sums.count > 0)
        print_steps(out, &pool, report);
    if (report->phase_count > 0)
        print_phases(out, report, every_row);
    if (report->serving.count > 0)
        print_requests(out, report);
    struct texts sentences = {0};
    report_inseparable(report, &sentences, &pool);
    report_unseen_stalls(report, &sentences, &pool);
    for (size_t i = 0; i < sentences.count; i++)
        document_remark(out, i ? "" : "\n", pool_printf(&pool, "note: %s", sentences.items[i]));
    pool_free(&pool);
    if (!report->detailed)
        document_remark(out, "\n",
                        "Steps and samples were not read one by one; --detail reads them.");
}
