#include "render/report/print.h"
#include "render/report/sheet.h"

#include "carbon/footprint.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

enum { MOST_ROWS = 32, NAME_BYTES = 16, COMMAND_BYTES = 200 };

static void print_field(struct text *out, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    text_add(out, "  ");
    text_add_printable(out, name);
    text_printf(out, "%*s", strlen(name) < NAME_BYTES ? (int)(NAME_BYTES - strlen(name)) : 1, "");
    text_add_printable(out, value);
    text_add(out, "\n");
}

static const char *spell_total(struct pool *pool, double energy_j, double error_j)
{
    if (isnan(energy_j))
        return "";
    bool large = energy_j >= 1e4 * J_PER_WH;
    double watt_hours = energy_j / J_PER_WH / (large ? 1000 : 1);
    const char *figure = pool_printf(pool, "%s (%.*f %s)", spell(pool, energy_j, "J"),
                                     watt_hours < 0.1 ? 4 : 2, watt_hours, large ? "kWh" : "Wh");
    return both(pool, figure, " ", spell_bound(pool, error_j, " J"));
}

static const char *spell_duration(struct pool *pool, double duration_s)
{
    const char *hours = duration_s >= 3600 ? pool_printf(pool, "(%.1f h)", duration_s / 3600) : "";
    return both(pool, spell(pool, duration_s, "s"), " ", hours);
}

static void print_words(struct text *out, const char *name, const struct texts *words, bool pairs)
{
    struct text line = {0};
    for (size_t i = 0; i < words->count; i++) {
        if (line.length > COMMAND_BYTES && !(pairs && i % 2)) {
            text_add(&line, " ...");
            break;
        }
        text_printf(&line, "%s%s", i == 0 ? "" : pairs && i % 2 ? "=" : " ", words->items[i]);
    }
    print_field(out, name, text_string(&line));
    text_free(&line);
}

static void print_identity(struct text *out, struct pool *pool, const struct report *report)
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
    text_add_printable(out, title);
    text_add(out, report->total.complete || !*report->scope ? "\n" : " (incomplete)\n");

    if (one_run) {
        print_words(out, "command", &first->command, false);
        print_words(out, "labels", &first->labels, true);
    }
    time_t start_s = (time_t)(wall_ns_of(report->start_unix_s) / 1000000000);
    struct tm utc = {0};
    char stamp[64] = "";
    strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S UTC", gmtime_r(&start_s, &utc));
    print_field(out, "started",
                both(pool, stamp, " on ",
                     report->node_count > 1 ? pool_printf(pool, "%zu nodes", report->node_count)
                                            : first->hostname));
    print_field(out, "GPUs", report_gpus(pool, report));
    if (report_exit_code(report) > 0)
        print_field(out, "exit status", pool_printf(pool, "%d", report_exit_code(report)));
}

static const char *spell_money(struct pool *pool, double amount, const char *currency)
{
    struct text money = {0};
    if (isfinite(amount))
        footprint_add_money(&money, amount, currency);
    const char *kept = pool_string(pool, text_string(&money));
    text_free(&money);
    return kept;
}

static void print_footprint(struct text *out, struct pool *pool, const joules_footprint *footprint,
                            const char *scope)
{
    const char *currency = footprint->currency;
    print_field(out, "carbon", spell(pool, footprint->co2e_g, "gCO2e"));
    print_field(out, "carbon", spell(pool, footprint->estimated_co2e_g, "gCO2e, estimated"));
    print_field(out, "electricity", spell_money(pool, footprint->electricity_cost, currency));
    print_field(out, "electricity",
                around(pool, "", spell_money(pool, footprint->estimated_electricity_cost, currency),
                       ", estimated"));
    print_field(out, "GPU rental", spell_money(pool, footprint->rental_cost, currency));
    struct text note = {0};
    footprint_add_note(&note, footprint, scope);
    print_field(out, "", text_string(&note));
    text_free(&note);
}

static const char *spell_bounded(struct pool *pool, double energy_j, double error_j)
{
    return isfinite(energy_j)
               ? both(pool, spell(pool, energy_j, "J"), " ", spell_bound(pool, error_j, " J"))
               : "";
}

static void print_units(struct text *out, struct pool *pool, const struct unit_sum *units)
{
    print_field(out, around(pool, "energy per ", *units->name ? units->name : "unit", ""),
                both(pool, spell_bounded(pool, energy_per_unit_j(units), error_per_unit_j(units)),
                     ", ", around(pool, "over ", spell(pool, units->count, ""), " units")));
}

void print_headline(struct text *out, const struct report *report,
                    const joules_footprint *footprint)
{
    struct pool scratch = {0}, *pool = &scratch;
    const joules_result *total = &report->total;
    print_identity(out, pool, report);
    print_field(out, "energy",
                isnan(total->energy_j)
                    ? "not measured"
                    : both(pool, spell_total(pool, total->energy_j, total->error_j), ", covering ",
                           report->scope));
    for (const struct report_kind *kind = report->kinds; kind < report->kinds + report->kind_count;
         kind++)
        if (strcmp(kind->name, report->scope) != 0 && strcmp(kind->name, "total") != 0)
            print_field(out, pool_printf(pool, "  %s", kind->name),
                        both(pool, spell_total(pool, kind->total.energy_j, kind->total.error_j),
                             ", ", kind->in_total ? "" : "not in the total"));
    if (!isnan(report->estimated_energy_j))
        print_field(out, "estimated",
                    both(pool, spell_total(pool, report->estimated_energy_j, NAN),
                         ", not a measurement: ",
                         report->estimate_model ? report->estimate_model : "a model"));
    double span_s = report->end_unix_s - report->start_unix_s;
    print_field(out, "duration",
                both(pool, spell_duration(pool, total->duration_s), ", ",
                     span_s > total->duration_s + 1
                         ? around(pool, "spread over ", spell_duration(pool, span_s), "")
                         : ""));
    print_field(out, "power",
                both(pool, around(pool, "", spell(pool, total->avg_power_w, "W"), " on average"),
                     ", ", around(pool, "", spell(pool, total->peak_power_w, "W"), " at peak")));
    if (report->units.of_run)
        print_units(out, pool, &report->units);
    print_footprint(out, pool, footprint, report->scope);
    pool_free(pool);
}

static void add_energy_columns(struct sheet *sheet, const char *first)
{
    sheet_column(sheet, first, false);
    sheet_column(sheet, "energy", true);
    sheet_column(sheet, "bound", true);
    sheet_column(sheet, "share", true);
    sheet_column(sheet, "avg power", true);
}

static void add_energy_cells(struct sheet *sheet, const char *name, const joules_result *total,
                             double whole_j)
{
    struct pool *pool = &sheet->pool;
    sheet_cell(sheet, name);
    sheet_cell(sheet, isnan(total->energy_j) ? "-" : spell(pool, total->energy_j, "J"));
    sheet_cell(sheet, spell_bound(pool, total->error_j, " J"));
    sheet_cell(sheet, spell_share(pool, total->energy_j / whole_j, false));
    sheet_cell(sheet, spell(pool, total->avg_power_w, "W"));
}

static const char *note(struct pool *pool, const char *notes, bool applies, const char *text)
{
    return applies ? both(pool, notes, "; ", text) : notes;
}

static void finish_table(struct text *out, struct sheet *sheet, const char *title, size_t shown,
                         size_t count)
{
    text_printf(out, "\n%s\n", title);
    if (shown > 0)
        sheet_finish(sheet, out);
    pool_free(&sheet->pool);
    if (shown < count)
        text_printf(out, "  %zu %sare not shown; --verbose lists them\n", count - shown,
                    shown ? "more " : "");
}

static void print_nodes(struct text *out, const struct report *report, bool every_row)
{
    struct sheet sheet = {0};
    struct pool *pool = &sheet.pool;
    add_energy_columns(&sheet, "node");
    sheet_column(&sheet, "time", true);
    sheet_column(&sheet, "a step", true);
    sheet_column(&sheet, "ranks", false);
    sheet_column(&sheet, "", false);
    size_t shown = 0;
    for (const struct report_node *node = report->nodes; node < report->nodes + report->node_count;
         node++) {
        const char *notes = note(pool, "", !node->total.complete, "incomplete");
        notes = note(pool, notes, node->straggler,
                     pool_printf(pool, "straggler: %.2fx the usual time", node->time_ratio));
        notes = note(pool, notes, node->unlike_peers,
                     pool_printf(pool, "draws %.2fx the usual power", node->power_ratio));
        if (!every_row && shown >= (*notes ? 2 * MOST_ROWS : MOST_ROWS))
            continue;
        shown++;
        add_energy_cells(&sheet, node->hostname, &node->total, report->total.energy_j);
        sheet_cell(&sheet, spell(pool, node->total.duration_s, "s"));
        sheet_cell(&sheet, spell(pool, node->step_duration_s, "s"));
        sheet_cell(&sheet, node->ranks);
        sheet_cell(&sheet, notes);
    }
    finish_table(out, &sheet, "Nodes", shown, report->node_count);
}

static const char *device_faults(struct pool *pool, const struct report_device *device)
{
    const char *reasons = "";
    for (unsigned reason = 1; joules_throttle_name(reason); reason <<= 1)
        if (device->is.throttle_reasons & reason)
            reasons = both(pool, reasons, ", ", joules_throttle_name(reason));
    const char *notes = note(pool, "", !device->is.total.complete, "incomplete");
    notes = note(pool, notes, device->unlike_peers,
                 pool_printf(pool, "unlike its peers: %.2fx their power", device->peer_ratio));
    notes = note(pool, notes, *reasons, around(pool, "throttled by ", reasons, ""));
    return note(pool, notes, device->is.other_pid > 0, "shared with another job");
}

static void print_devices(struct text *out, const struct report *report, bool every_row)
{
    struct sheet sheet = {0};
    struct pool *pool = &sheet.pool;
    add_energy_columns(&sheet, "device");
    sheet_column(&sheet, "peak", true);
    sheet_column(&sheet, "throttled", true);
    sheet_column(&sheet, "near idle", true);
    sheet_column(&sheet, "source", false);
    sheet_column(&sheet, "", false);
    size_t shown = 0;
    for (size_t i = 0; i < report->device_count; i++) {
        const struct report_device *device = &report->devices[i];
        const struct record_device *is = &device->is;
        const char *notes = device_faults(pool, device);
        if (!every_row && report->device_count > MOST_ROWS && (!*notes || shown == MOST_ROWS))
            continue;
        shown++;
        add_energy_cells(&sheet, device->label, &is->total,
                         is->in_total ? report->total.energy_j : NAN);
        sheet_cell(&sheet, spell(pool, is->total.peak_power_w, "W"));
        sheet_cell(&sheet, spell(pool, device->throttled_s, "s"));
        sheet_cell(&sheet, spell(pool, device->idle_s, "s"));
        sheet_cell(&sheet, is->source);
        notes = note(pool, notes, strcmp(is->kind, "gpu") != 0 || is->inside, is->name);
        notes = note(pool, notes, is->shared, "the whole of a shared board");
        notes = note(
            pool, notes, is->estimate,
            both(pool, "the driver's estimate", " is ", spell(pool, is->estimated_energy_j, "J")));
        sheet_cell(&sheet, note(pool, notes, !is->in_total,
                                is->inside ? "inside another" : "not in the total"));
    }
    finish_table(out, &sheet, "Devices", shown, report->device_count);
}

static void add_spread(struct sheet *sheet, const char *name, const struct spread *spread,
                       const char *unit)
{
    struct pool *pool = &sheet->pool;
    if (isnan(spread->mean))
        return;
    sheet_cell(sheet, name);
    const double figures[] = {spread->median, spread->mean, spread->deviation, spread->p05,
                              spread->p95};
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        sheet_cell(sheet, spell(pool, figures[i], unit));
    sheet_cell(sheet,
               spread->trend_is_real
                   ? around(pool, "", spell_share(pool, spread->trend, true), " from start to end")
               : isnan(spread->trend) ? ""
                                      : "none beyond the noise");
}

static void print_steps(struct text *out, const struct report *report)
{
    const struct report_steps *steps = &report->steps;
    const struct sums *sums = &steps->sums;
    text_printf(out, "\nSteps: %.0f", sums->count);
    if (steps->rows != sums->count)
        text_printf(out, ", in %.0f rows", steps->rows);
    text_add(out, "\n");
    struct sheet sheet = {0};
    static const char *const headings[] = {"", "median", "mean", "deviation", "5%", "95%"};
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        sheet_column(&sheet, headings[i], i > 0);
    sheet_column(&sheet, "trend", false);
    add_spread(&sheet, "energy a step ", &steps->step_energy_j, "J");
    add_spread(&sheet, "time a step", &steps->step_duration_s, "s");
    sheet_finish(&sheet, out);

    struct pool scratch = {0}, *pool = &scratch;
    print_field(out, "mean step", spell_bounded(pool, sums->mean_j, sums->mean_error_j));
    print_field(out, "bound a step", spell_bound(pool, steps->row_error_j, " J"));
    if (!report->units.of_run)
        print_units(out, pool, &report->units);
    for (int outside = 0; outside < 2; outside++) {
        double energy_j = outside ? steps->outside_energy_j : sums->total.energy_j;
        print_field(out, outside ? "outside steps" : "inside steps",
                    both(pool, spell_bounded(pool, energy_j, outside ? NAN : sums->total.error_j),
                         " ",
                         around(pool, "(",
                                spell_share(pool, energy_j / report->total.energy_j, false), ")")));
    }
    for (size_t i = 0; steps->rows > 1 && i < steps->costliest_count; i++) {
        const struct report_costly *step = &steps->costliest[i];
        double ratio = step->energy_j / steps->step_energy_j.median;
        print_field(out, i ? "" : "costliest",
                    both(pool,
                         pool_printf(pool, "step %" PRId64 ": %s in %s", step->step,
                                     spell_bounded(pool, step->energy_j, step->error_j),
                                     spell(pool, step->duration_s, "s")),
                         ", ",
                         isfinite(ratio) ? pool_printf(pool, "%.2fx the median", ratio) : ""));
    }
    pool_free(pool);
}

static void print_phases(struct text *out, const struct report *report, bool every_row)
{
    struct sheet sheet = {0};
    struct pool *pool = &sheet.pool;
    add_energy_columns(&sheet, "phase");
    static const char *const headings[] = {"time", "count", "each", "a unit", "bound"};
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        sheet_column(&sheet, headings[i], true);
    sheet_column(&sheet, "", false);
    size_t shown = 0;
    for (size_t i = 0; i < report->phase_count; i++) {
        if (!every_row && !report_phase_is_among_costliest(report, i, MOST_ROWS))
            continue;
        shown++;
        const struct record_phase *phase = &report->phases[i];
        add_energy_cells(&sheet, phase->name, &phase->total, report->total.energy_j);
        sheet_cell(&sheet, spell(pool, phase->total.duration_s, "s"));
        sheet_cell(&sheet, spell(pool, phase->count, ""));
        sheet_cell(&sheet, spell(pool, phase->total.energy_j / phase->count, "J"));
        const struct unit_sum *units = &phase->units;
        sheet_cell(&sheet, around(pool, "", spell(pool, energy_per_unit_j(units), "J"),
                                  around(pool, " per ", units->name, "")));
        sheet_cell(&sheet, spell_bound(pool, error_per_unit_j(units), " J"));
        const char *notes = note(pool, "", !phase->total.complete, "incomplete");
        sheet_cell(&sheet, note(pool, notes, !phase->separable, "not separable"));
    }
    finish_table(out, &sheet,
                 report->phases_partial ? "Phases, of those devices whose ranks marked them"
                                        : "Phases",
                 shown, report->phase_count);
}

void print_tables(struct text *out, const struct report *report, bool every_row)
{
    if (report->node_count > 1)
        print_nodes(out, report, every_row);
    if (report->device_count > 0)
        print_devices(out, report, every_row);
    if (report->steps.sums.count > 0)
        print_steps(out, report);
    if (report->phase_count > 0)
        print_phases(out, report, every_row);
    struct pool pool = {0};
    struct texts sentences = {0};
    report_inseparable(report, &sentences, &pool);
    for (size_t i = 0; i < sentences.count; i++) {
        text_add(out, i ? "note: " : "\nnote: ");
        text_add_printable(out, sentences.items[i]);
        text_add(out, "\n");
    }
    pool_free(&pool);
    if (!report->detailed)
        text_add(out, "\nSteps and samples were not read one by one; --detail reads them.\n");
}
