/* The results as people read them. */
#include "bench/bench.h"
#include "render/figure.h"

#include <math.h>

static const char *const units[] = {
    [ENERGY_J] = "J", [TIME_S] = "s", [POWER_W] = "W", [UNIT_ENERGY_J] = "J", [UNIT_TIME_S] = "s"};
static const char *const labels[] = {[ENERGY_J] = "energy",
                                     [TIME_S] = "time",
                                     [POWER_W] = "power",
                                     [UNIT_ENERGY_J] = "energy",
                                     [UNIT_TIME_S] = "time"};

enum quantity bench_compared(const struct bench *bench)
{
    return bench->units ? UNIT_ENERGY_J : ENERGY_J;
}

struct contrast bench_contrast(const struct bench *bench, size_t index, enum quantity quantity)
{
    const struct plan *plan = &bench->plan;
    return contrast_subjects(plan->subjects, &plan->subjects[index], quantity,
                             plan->subject_count - 1);
}

struct sweep bench_sweep(const struct bench *bench, size_t index)
{
    size_t highest = 0;
    for (size_t i = 0; i < bench->limit_count; i++)
        if (bench->limits_w[i] > bench->limits_w[highest])
            highest = i;
    const struct subject *subjects = bench->plan.subjects + index - index % bench->limit_count;
    return (struct sweep){
        subjects, subjects + highest,
        best_within(subjects, bench->limit_count, subjects + highest, bench->slowdown)};
}

void results_add_mean(struct table *table, const struct subject *subject, enum quantity quantity)
{
    struct estimate found = estimate_of(subject, quantity);
    table_cell(table, figure_or_dash(figure_beside(found.mean, found.mean, units[quantity])).text);
    table_append(table, " ± ", figure_beside(found.deviation, found.mean, units[quantity]).text);
}

void results_add_ratio(struct table *table, const struct bench *bench, size_t index,
                       enum quantity quantity)
{
    struct contrast contrast = bench_contrast(bench, index, quantity);
    if (index == 0 || isnan(contrast.ratio)) {
        table_cell(table, index == 0 ? "" : "-");
        return;
    }
    if (!isnan(contrast.ratio_low))
        table_printf(table, "%.3fx (%.3f to %.3f)", contrast.ratio, contrast.ratio_low,
                     contrast.ratio_high);
    else
        table_printf(table, "%.3fx%s", contrast.ratio,
                     isnan(contrast.margin) ? "" : " (too noisy for an interval)");
    double change_pct = 100 * fabs(contrast.ratio - 1);
    if (contrast.significant)
        table_append(table, ", ",
                     figure_fixed(change_pct, (change_pct < 1) + (change_pct < 100),
                                  contrast.ratio < 1 ? "% less" : "% more")
                         .text);
    else if (quantity == bench_compared(bench) ||
             isnan(bench_contrast(bench, index, ENERGY_J).ratio))
        table_append(table, ", ",
                     isnan(contrast.margin) ? "too few runs to judge"
                                            : "no significant difference");
}

void results_add_scope(struct text *out, const struct bench *bench)
{
    bool measured = false;
    for (size_t i = 0; i < bench->plan.subject_count; i++)
        measured |= !isnan(estimate_of(&bench->plan.subjects[i], ENERGY_J).mean);
    if (!measured)
        return;
    size_t count = 0;
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(bench->meter, i)); i++)
        count += device->in_total;
    joules_summary summary;
    joules_meter_summary(bench->meter, &summary, NULL);
    text_printf(out, "Energy covers %s (%zu device%s), idle power included.\n", summary.scope,
                count, count == 1 ? "" : "s");
}

static void add_name(struct text *out, const struct bench *bench, size_t index)
{
    text_printf(out, "#%zu ", index + 1);
    text_add_printable(out, text_string(&bench->variants[index].name));
}

static void add_figures(struct text *out, const struct subject *subject, enum quantity first,
                        enum quantity last)
{
    struct table table = {0};
    table_columns(&table, "<<<");
    for (enum quantity quantity = first; quantity <= last; quantity++) {
        struct estimate found = estimate_of(subject, quantity);
        if (isnan(found.mean))
            continue;
        table_cell(&table, labels[quantity]);
        results_add_mean(&table, subject, quantity);
        table_cell(&table, "");
        if (subject->count > 1) {
            table_append(&table, "", figure_beside(found.min, found.mean, units[quantity]).text);
            table_append(&table, " to ",
                         figure_beside(found.max, found.mean, units[quantity]).text);
        }
    }
    table_finish(&table, TABLE_TEXT, out);
}

static void add_variant(struct text *out, const struct bench *bench, size_t index)
{
    const struct subject *subject = &bench->plan.subjects[index];
    add_name(out, bench, index);
    text_add(out, "\n");
    add_figures(out, subject, ENERGY_J, POWER_W);
    text_printf(out, "  %zu run%s", subject->count, subject->count == 1 ? "" : "s");
    double before_c = estimate_of(subject, BEFORE_C).mean,
           after_c = estimate_of(subject, AFTER_C).mean;
    if (!isnan(before_c + after_c))
        text_printf(out, ", from %.0f °C to %.0f °C", before_c, after_c);
    text_add(out, "\n");
    if (bench->units) {
        text_add(out, "  per ");
        text_add_printable(out, bench->unit);
        text_printf(out, ", with %.15g in a run:\n", subject->units);
        add_figures(out, subject, UNIT_ENERGY_J, UNIT_TIME_S);
    }
    text_add(out, "\n");
}

static void add_comparisons(struct text *out, const struct bench *bench)
{
    text_add(out, "Against ");
    add_name(out, bench, 0);
    if (bench->units) {
        text_add(out, ", per ");
        text_add_printable(out, bench->unit);
    }
    enum quantity energy = bench_compared(bench);
    text_add(out, ", with 95% intervals:\n");
    for (size_t i = 1; i < bench->plan.subject_count; i++) {
        add_name(out, bench, i);
        text_add(out, "\n");
        struct table table = {0};
        table_columns(&table, "<<");
        for (enum quantity quantity = energy; quantity <= energy + 1; quantity++) {
            if (isnan(bench_contrast(bench, i, quantity).ratio))
                continue;
            table_cell(&table, labels[quantity]);
            results_add_ratio(&table, bench, i, quantity);
        }
        table_finish(&table, TABLE_TEXT, out);
    }
    text_add(out, "\n");
}

static double change_pct(const struct bench *bench, const struct sweep *sweep,
                         const struct subject *subject, enum quantity quantity)
{
    return 100 *
           (contrast_subjects(sweep->highest, subject, quantity, bench->limit_count - 1).ratio - 1);
}

void results_add_best(struct text *out, const struct bench *bench, const struct sweep *sweep)
{
    if (!sweep->best) {
        text_add(out, "No limit can be called best, since no energy was measured.");
        return;
    }
    double highest_w = bench->limits_w[sweep->highest - sweep->subjects];
    text_printf(out, "Best within %g%% slowdown: %g W", 100 * bench->slowdown,
                bench->limits_w[sweep->best - sweep->subjects]);
    if (sweep->best == sweep->highest) {
        text_add(out, ", the highest limit.");
        return;
    }
    struct contrast energy =
        contrast_subjects(sweep->highest, sweep->best, ENERGY_J, bench->limit_count - 1);
    text_printf(out, ", with %+.1f%% energy and %+.1f%% time against %g W.",
                100 * (energy.ratio - 1), change_pct(bench, sweep, sweep->best, TIME_S), highest_w);
    if (!energy.significant)
        text_add(out, " That saving is within the noise.");
}

static void add_frontier(struct text *out, const struct bench *bench, size_t first)
{
    struct sweep sweep = bench_sweep(bench, first);
    text_add(out, "Energy against time for ");
    text_add_printable(out, text_string(&bench->variants[first].job));
    text_add(out, "\n");
    struct table table = {0};
    table_columns(&table, "<limit<energy><time><");
    for (size_t i = 0; i < bench->limit_count; i++) {
        const struct subject *subject = &sweep.subjects[i];
        table_printf(&table, "%g W", bench->limits_w[i]);
        for (int quantity = ENERGY_J; quantity <= TIME_S; quantity++) {
            double mean = estimate_of(subject, quantity).mean;
            double change = change_pct(bench, &sweep, subject, quantity) / 100;
            table_cell(&table, figure_beside(mean, mean, units[quantity]).text);
            table_cell(&table, subject == sweep.highest ? "" : figure_change(change).text);
        }
        table_cell(&table, is_on_frontier(sweep.subjects, bench->limit_count, subject)
                               ? "on the frontier"
                               : "-");
    }
    table_finish(&table, TABLE_TEXT, out);
    results_add_best(out, bench, &sweep);
    text_add(out, "\n\n");
}

void results_add(struct text *out, const struct bench *bench)
{
    size_t count = bench->plan.subject_count;
    for (size_t i = 0; i < count; i++)
        if (bench->plan.subjects[i].count > 0)
            add_variant(out, bench, i);
    if (bench->complete && count > 1)
        add_comparisons(out, bench);
    for (size_t i = 0; bench->complete && bench->limit_count > 1 && i < count;
         i += bench->limit_count)
        add_frontier(out, bench, i);
    results_add_scope(out, bench);
    text_add(out, "Figures are the mean ± the standard deviation, and the range.");
    text_add(out, bench->complete ? "\n" : " The benchmark did not finish.\n");
}
