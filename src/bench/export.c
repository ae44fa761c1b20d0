/* The results for programs and documents. docs/reference/trials.md lists the fields. */
#include "base/json.h"
#include "bench/bench.h"
#include "record/fields.h"
#include "render/csv.h"
#include "render/table.h"

#include <math.h>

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
            add_device(out, device, joules_meter_source(bench->meter, i));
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

static void add_csv_numbers(struct text *out, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        csv_number(out, values[i], CSV_ALL_DIGITS);
}

static void add_csv_flag(struct text *out, bool known, bool value)
{
    csv_text(out, !known ? "" : value ? "true" : "false");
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
    csv_exact_text(out, text_string(&variant->shown));
    add_csv_numbers(
        out, (double[]){variant->limit_w, (double)subject->count, (double)variant->failures}, 3);
    add_csv_figures(out, bench, index, ENERGY_J, POWER_W);
    bool swept = bench->limit_count > 0;
    add_csv_flag(out, swept, swept && is_frontier_point(bench, index));
    add_csv_flag(out, swept, swept && is_best(bench, index));
    add_csv_flag(out, true, bench->complete);
    for (size_t i = 0; i < bench->parameter_count; i++)
        csv_exact_text(out, variant->values[i] ? variant->values[i] : "");
    if (bench->units) {
        csv_number(out, subject->units, CSV_ALL_DIGITS);
        csv_text(out, bench->unit);
        add_csv_figures(out, bench, index, UNIT_ENERGY_J, UNIT_TIME_S);
    }
    csv_end_row(out);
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

void export_markdown(struct text *out, struct bench *bench)
{
    size_t count = bench->plan.subject_count;
    enum quantity energy = bench_compared(bench);
    struct table table = {0};
    table_columns(&table,
                  "`Command>Runs>Energy>Time>Power>Energy per unit<Energy ratio<Time ratio");
    for (size_t i = 0; i < count; i++) {
        const struct subject *subject = &bench->plan.subjects[i];
        table_cell(&table, text_string(&bench->variants[i].name));
        table_printf(&table, "%zu", subject->count);
        for (int quantity = ENERGY_J; quantity <= POWER_W; quantity++)
            results_add_mean(&table, subject, quantity);
        if (bench->units)
            results_add_mean(&table, subject, UNIT_ENERGY_J);
        else
            table_cell(&table, "");
        results_add_ratio(&table, bench, i, energy);
        results_add_ratio(&table, bench, i, energy + 1);
    }
    table_finish(&table, TABLE_MARKDOWN, out);
    text_add(out, "\nFigures are the mean ± the standard deviation. Ratios are to the first row, "
                  "with 95% intervals.\n");
    if (bench->units) {
        text_add(out, "They are per ");
        text_add_markdown_code(out, bench->unit);
        text_add(out, ".\n");
    }
    results_add_scope(out, bench);
    if (!bench->complete)
        text_add(out, "\nThe benchmark did not finish.\n");
    for (size_t i = 0; bench->complete && bench->limit_count > 1 && i < count;
         i += bench->limit_count) {
        struct sweep sweep = bench_sweep(bench, i);
        text_add(out, "\n");
        text_add_markdown_code(out, text_string(&bench->variants[i].job));
        text_add(out, ": ");
        results_add_best(out, bench, &sweep);
        text_add(out, "\n");
    }
}
