/* The results for programs and documents. docs/reference/trials.md lists the fields. */
#include "base/json.h"
#include "bench/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const keys[QUANTITY_COUNT] = {
    [ENERGY_J] = "energy_j",
    [TIME_S] = "time_s",
    [POWER_W] = "power_w",
    [ERROR_J] = "error_j",
    [BEFORE_C] = "temperature_before_c",
    [AFTER_C] = "temperature_after_c",
    [COOLDOWN_S] = "cooldown_s",
    [UNIT_ENERGY_J] = "energy_per_unit_j",
    [UNIT_TIME_S] = "time_per_unit_s",
};

static const char *const ratio_keys[] = {[ENERGY_J] = "energy_ratio",
                                         [TIME_S] = "time_ratio",
                                         [UNIT_ENERGY_J] = "energy_per_unit_ratio",
                                         [UNIT_TIME_S] = "time_per_unit_ratio"};

static bool is_frontier_point(const struct bench *bench, size_t index)
{
    return is_on_frontier(bench_sweep(bench, index).subjects, bench->limit_count,
                          &bench->plan.subjects[index]);
}

static bool is_best(const struct bench *bench, size_t index)
{
    return bench_sweep(bench, index).best == &bench->plan.subjects[index];
}

/* ---- JSON ---- */

static void add_json_figures(struct text *out, const struct subject *subject, enum quantity first,
                             enum quantity last)
{
    for (enum quantity quantity = first; quantity <= last; quantity++) {
        struct estimate estimate = estimate_of(subject, quantity);
        if (isnan(estimate.mean)) {
            json_text(out, keys[quantity], NULL);
            continue;
        }
        json_begin_object(out, keys[quantity]);
        json_float(out, "mean", estimate.mean);
        json_float(out, "stddev", estimate.deviation);
        json_float(out, "margin", estimate.margin);
        json_float(out, "min", estimate.min);
        json_float(out, "max", estimate.max);
        json_end_object(out);
    }
}

static void add_json_runs(struct text *out, const struct subject *subject)
{
    json_begin_array(out, "runs");
    for (size_t run = 0; run < subject->count; run++) {
        json_begin_object(out, NULL);
        for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
            if (keys[quantity] && (quantity < UNIT_ENERGY_J || subject->units > 0))
                json_float(out, keys[quantity], subject->values[quantity][run]);
        json_end_object(out);
    }
    json_end_array(out);
}

/* Of an energy, and of the time that follows it. */
static void add_json_ratios(struct text *out, const struct bench *bench, size_t index,
                            enum quantity energy)
{
    for (enum quantity quantity = energy; quantity <= energy + 1; quantity++) {
        struct contrast contrast = bench_contrast(bench, index, quantity);
        if (index == 0 || isnan(contrast.ratio)) {
            json_text(out, ratio_keys[quantity], NULL);
            continue;
        }
        json_begin_object(out, ratio_keys[quantity]);
        json_float(out, "value", contrast.ratio);
        json_float(out, "low", contrast.ratio_low);
        json_float(out, "high", contrast.ratio_high);
        json_bool(out, "significant", contrast.significant);
        json_end_object(out);
    }
}

static void add_json_result(struct text *out, const struct bench *bench, size_t index)
{
    const struct variant *variant = &bench->variants[index];
    json_begin_object(out, NULL);
    json_text(out, "command", text_string(&variant->shown));
    json_begin_object(out, "parameters");
    for (size_t i = 0; i < bench->parameter_count; i++)
        if (variant->values[i])
            json_text(out, bench->parameters[i].name, variant->values[i]);
    json_end_object(out);
    json_float(out, "power_limit_w", variant->limit_w);
    json_int(out, "failures", (int64_t)variant->failures);
    const struct subject *subject = &bench->plan.subjects[index];
    add_json_figures(out, subject, ENERGY_J, POWER_W);
    add_json_runs(out, subject);
    add_json_ratios(out, bench, index, ENERGY_J);
    if (bench->units) {
        json_float(out, "units", subject->units);
        json_text(out, "unit", bench->unit);
        add_json_figures(out, subject, UNIT_ENERGY_J, UNIT_TIME_S);
        add_json_ratios(out, bench, index, UNIT_ENERGY_J);
    }
    if (bench->limit_count > 0) {
        json_bool(out, "on_frontier", is_frontier_point(bench, index));
        json_bool(out, "best", is_best(bench, index));
    }
    json_end_object(out);
}

void export_json(struct text *out, struct bench *bench)
{
    joules_summary summary;
    joules_meter_summary(bench->meter, &summary, NULL);
    json_begin_object(out, NULL);
    json_int(out, "format", 1);
    json_bool(out, "complete", bench->complete);
    json_text(out, "scope", summary.scope);

    json_begin_array(out, "devices");
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(bench->meter, i)); i++)
        if (device->in_total) {
            json_begin_object(out, NULL);
            json_text(out, "id", device->id);
            json_text(out, "name", device->name);
            json_text(out, "source", joules_meter_source(bench->meter, i));
            json_end_object(out);
        }
    json_end_array(out);

    json_begin_array(out, "results");
    for (size_t i = 0; i < bench->plan.subject_count; i++)
        add_json_result(out, bench, i);
    json_end_array(out);

    json_begin_array(out, "warnings");
    const joules_notice *notice;
    for (size_t i = 0; (notice = notices_at(&bench->warnings, i)); i++)
        json_text(out, NULL, notice->message);
    json_end_array(out);
    json_end_object(out);
    text_add(out, "\n");
}

/* ---- CSV ---- */

/* A spreadsheet would run a cell that looks like a formula, unless an apostrophe comes first. */
static void add_csv_text(struct text *out, const char *text)
{
    char *number_end;
    strtod(text, &number_end);
    text_add(out, *number_end && strchr("=+-@\t\r", *text) ? "\"'" : "\"");
    for (const char *at = text; *at;) {
        size_t length = utf8_length(at);
        if (length == 0 || *at == '"')
            text_add(out, length == 0 ? "\xEF\xBF\xBD" : "\"\"");
        else
            text_add_bytes(out, at, length);
        at += length > 0 ? length : 1;
    }
    text_add(out, "\"");
}

static void add_csv_numbers(struct text *out, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_printf(out, isfinite(values[i]) ? ",%.9g" : ",", values[i]);
}

static void add_csv_flag(struct text *out, bool known, bool value)
{
    text_add(out, !known ? "," : value ? ",true" : ",false");
}

/* The figures from an energy to `last`, and the ratios of that energy and its time. */
static void add_csv_figures(struct text *out, const struct bench *bench, size_t index,
                            enum quantity energy, enum quantity last)
{
    for (enum quantity quantity = energy; quantity <= last; quantity++) {
        struct estimate found = estimate_of(&bench->plan.subjects[index], quantity);
        add_csv_numbers(
            out, (double[]){found.mean, found.deviation, found.margin, found.min, found.max}, 5);
    }
    for (enum quantity quantity = energy; quantity <= energy + 1; quantity++) {
        struct contrast found = bench_contrast(bench, index, quantity);
        if (index == 0)
            found.ratio = found.ratio_low = found.ratio_high = NAN;
        add_csv_numbers(out, (double[]){found.ratio, found.ratio_low, found.ratio_high}, 3);
        add_csv_flag(out, !isnan(found.ratio), found.significant);
    }
}

static void add_csv_headings(struct text *out, enum quantity energy, enum quantity last)
{
    for (enum quantity quantity = energy; quantity <= last; quantity++) {
        const char *key = keys[quantity];
        text_printf(out, ",%s_mean,%s_stddev,%s_margin,%s_min,%s_max", key, key, key, key, key);
    }
    for (enum quantity quantity = energy; quantity <= energy + 1; quantity++) {
        const char *key = ratio_keys[quantity];
        text_printf(out, ",%s,%s_low,%s_high,%s_significant", key, key, key, key);
    }
}

static void add_csv_row(struct text *out, const struct bench *bench, size_t index)
{
    const struct variant *variant = &bench->variants[index];
    const struct subject *subject = &bench->plan.subjects[index];
    add_csv_text(out, text_string(&variant->shown));
    add_csv_numbers(
        out, (double[]){variant->limit_w, (double)subject->count, (double)variant->failures}, 3);
    add_csv_figures(out, bench, index, ENERGY_J, POWER_W);
    bool swept = bench->limit_count > 0;
    add_csv_flag(out, swept, swept && is_frontier_point(bench, index));
    add_csv_flag(out, swept, swept && is_best(bench, index));
    add_csv_flag(out, true, bench->complete);
    for (size_t i = 0; i < bench->parameter_count; i++) {
        text_add(out, ",");
        if (variant->values[i])
            add_csv_text(out, variant->values[i]);
    }
    if (bench->units) {
        text_printf(out, ",%.15g,", subject->units);
        add_csv_text(out, bench->unit);
        add_csv_figures(out, bench, index, UNIT_ENERGY_J, UNIT_TIME_S);
    }
    text_add(out, "\n");
}

void export_csv(struct text *out, struct bench *bench)
{
    text_add(out, "command,power_limit_w,runs,failures");
    add_csv_headings(out, ENERGY_J, POWER_W);
    text_add(out, ",on_frontier,best,complete");
    for (size_t i = 0; i < bench->parameter_count; i++)
        text_printf(out, ",parameter_%s", bench->parameters[i].name);
    if (bench->units) {
        text_add(out, ",units,unit");
        add_csv_headings(out, UNIT_ENERGY_J, UNIT_TIME_S);
    }
    text_add(out, "\n");
    for (size_t i = 0; i < bench->plan.subject_count; i++)
        add_csv_row(out, bench, i);
}

/* ---- Markdown ---- */

/* A code span, fenced by more backticks than it holds in a row. */
static void add_markdown_code(struct text *out, const char *code, bool in_table)
{
    struct text printable = {0}, fence = {0};
    text_add_printable(&printable, code);
    do
        text_add(&fence, "`");
    while (!fence.failed && strstr(text_string(&printable), fence.bytes));

    const char *space = fence.length > 1 ? " " : "";
    text_printf(out, "%s%s", text_string(&fence), space);
    for (const char *at = text_string(&printable); *at; at++)
        text_printf(out, "%s%c", in_table && *at == '|' ? "\\" : "", *at);
    text_printf(out, "%s%s", space, text_string(&fence));
    text_free(&printable);
    text_free(&fence);
}

void export_markdown(struct text *out, struct bench *bench)
{
    size_t count = bench->plan.subject_count;
    enum quantity energy = bench_compared(bench);
    text_printf(out,
                "| Command | Runs | Energy | Time | Power |%s Energy ratio | Time ratio |\n"
                "|---|--:|--:|--:|--:|%s---|---|\n",
                bench->units ? " Energy a unit |" : "", bench->units ? "--:|" : "");
    for (size_t i = 0; i < count; i++) {
        text_add(out, "| ");
        add_markdown_code(out, text_string(&bench->variants[i].name), true);
        text_printf(out, " | %zu | ", bench->plan.subjects[i].count);
        for (int quantity = ENERGY_J; quantity <= POWER_W; quantity++) {
            results_add_figure(out, &bench->plan.subjects[i], quantity);
            text_add(out, " | ");
        }
        if (bench->units) {
            results_add_figure(out, &bench->plan.subjects[i], UNIT_ENERGY_J);
            text_add(out, " | ");
        }
        for (enum quantity quantity = energy; quantity <= energy + 1; quantity++) {
            if (i > 0)
                results_add_ratio(out, bench, i, quantity);
            text_add(out, quantity == energy ? " | " : " |\n");
        }
    }
    text_add(out, "\nFigures are the mean ± the standard deviation. Ratios are to the first row, "
                  "with 95% intervals.\n");
    if (bench->units) {
        text_add(out, "They are per ");
        add_markdown_code(out, bench->unit, false);
        text_add(out, ".\n");
    }
    results_add_scope(out, bench);
    if (!bench->complete)
        text_add(out, "\nThe benchmark did not finish.\n");
    for (size_t i = 0; bench->complete && bench->limit_count > 1 && i < count;
         i += bench->limit_count) {
        struct sweep sweep = bench_sweep(bench, i);
        text_add(out, "\n");
        add_markdown_code(out, text_string(&bench->variants[i].job), false);
        text_add(out, ": ");
        results_add_best(out, bench, &sweep);
        text_add(out, "\n");
    }
}
