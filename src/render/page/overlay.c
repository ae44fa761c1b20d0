/*
 * The page of a diff: its table, and the sides laid over each other from their starts. A side that
 * holds repeats is drawn by the run whose energy is their median, since a mean of curves that are
 * out of step would show a load that never was.
 */
#include "base/json.h"
#include "base/quantiles.h"
#include "render/page/page.h"
#include "render/page/parts.h"
#include "render/report/print.h"

enum { MOST_POINTS = 2000 };

/* One side's line. A point is a sum over its weight, and is absent if that is 0. */
struct overlay_line {
    const struct report *run;
    double width; /* Of a point, in seconds or in steps. */
    size_t count;
    double *sums, *weights;
    double steps_seen;
    bool *in_gap; /* For each device. */
};

struct overlay {
    const struct diff *diff;
    const struct report **runs; /* One for each side. */
    const char *caption;        /* On repeats; or "". */
    struct pool pool;
};

static const struct report *median_run(const struct side *side, struct pool *pool)
{
    double *energies_j = pool_array(pool, side->run_count, sizeof *energies_j);
    for (size_t i = 0; i < side->run_count; i++)
        energies_j[i] = side->runs[i].total.energy_j;
    double median_j = quantile_of(energies_j, side->run_count, 0.5);
    const struct report *nearest = side->runs;
    for (const struct report *run = side->runs; run < side->runs + side->run_count; run++)
        if (fabs(run->total.energy_j - median_j) < fabs(nearest->total.energy_j - median_j))
            nearest = run;
    return nearest;
}

/* Spreads `rate` over the points between two places. A NaN makes them absent. */
static void spread(struct overlay_line *line, double from, double to, double rate)
{
    for (size_t i = (size_t)fmax(0, fmin(from / line->width, (double)line->count));
         i < line->count && (double)i * line->width < to; i++) {
        double length =
            fmin(to, (double)(i + 1) * line->width) - fmax(from, (double)i * line->width);
        /* Times are rounded, so an interval may poke into its neighbour's point. */
        if (length > fmin(to - from, line->width) * 1e-3) {
            line->sums[i] += rate * length;
            line->weights[i] += length;
        }
    }
}

static void add_interval(void *context, const struct report_interval *interval)
{
    struct overlay_line *line = context;
    double power_w = interval_power_w(interval, &line->in_gap[interval->device]);
    if (line->run->devices[interval->device].is.in_total)
        spread(line, interval->from_s, interval->to_s, power_w);
}

static double span_s(const struct report *run)
{
    return run->end_unix_s - run->start_unix_s;
}

/* The devices' powers add up, so the weight is the time and not that of every device. */
static void fill_power(struct overlay_line *line)
{
    report_each_interval(line->run, add_interval, line);
    for (size_t i = 0; i < line->count; i++)
        if (line->weights[i] > 0)
            line->weights[i] = fmin(line->width, span_s(line->run) - (double)i * line->width);
}

static void add_step(void *context, const struct report_step *step)
{
    struct overlay_line *line = context;
    double from = line->steps_seen, count = step->row->count;
    line->steps_seen += count;
    if (step->total.complete)
        spread(line, from, from + count, step->total.energy_j / count);
}

static void fill_steps(struct overlay_line *line)
{
    report_each_step(line->run, add_step, line);
}

static void add_lines(struct text *json, struct overlay *overlay, double width, size_t count,
                      void (*fill)(struct overlay_line *line))
{
    struct pool *pool = &overlay->pool;
    json_begin_array(json, "series");
    for (size_t side = 0; side < overlay->diff->side_count; side++) {
        const struct report *run = overlay->runs[side];
        struct overlay_line line = {run,
                                    width,
                                    count,
                                    POOL_NEW(pool, double, count),
                                    POOL_NEW(pool, double, count),
                                    .in_gap = POOL_NEW(pool, bool, run->device_count)};
        fill(&line);
        for (size_t i = 0; i < count; i++)
            line.sums[i] = line.weights[i] > 0 ? line.sums[i] / line.weights[i] : NAN;
        json_begin_object(json, NULL);
        json_text(json, "name", overlay->diff->sides[side].name);
        chart_values(json, "mean", line.sums, count);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_power(struct text *out, struct overlay *overlay)
{
    double longest_s = 0, interval_s = 0;
    for (size_t i = 0; i < overlay->diff->side_count; i++) {
        const struct report *run = overlay->runs[i];
        longest_s = fmax(longest_s, span_s(run));
        for (size_t j = 0; j < run->record_count; j++)
            interval_s = fmax(interval_s, run->records[j]->interval_s);
    }
    if (!isnormal(longest_s))
        return;
    /* A point is a tenth of a sample at least, so that each line ends close to its run's end. */
    double unit_s = (interval_s > 0 ? fmin(interval_s, longest_s) : longest_s) / 10;
    double width_s = unit_s * ceil(longest_s / unit_s / MOST_POINTS);
    struct text json = {0}, caption = {0};
    chart_begin(&json, "time", "W");
    json_float(&json, "width_s", width_s);
    json_float(&json, "span_s", longest_s);
    add_lines(&json, overlay, width_s, (size_t)ceil(longest_s / width_s - 1e-6), fill_power);
    markup(&caption, "The total (%s) of each run, from its start and as fine as its samples.%m",
           overlay->diff->scope, overlay->caption);
    chart_end(out, &json, "Power", text_string(&caption));
    text_free(&json);
    text_free(&caption);
}

/* The sides may number their steps differently, so they are counted from each run's first. */
static void add_steps(struct text *out, struct overlay *overlay)
{
    double most = 0;
    for (size_t i = 0; i < overlay->diff->side_count; i++)
        if (overlay->runs[i]->detailed)
            most = fmax(most, overlay->runs[i]->steps.sums.count);
    if (!(most >= 1 && most < 1e15))
        return;
    double width = ceil(most / MOST_POINTS);
    size_t count = (size_t)ceil(most / width);
    struct text json = {0}, caption = {0};
    chart_begin(&json, "step", "J");
    for (int is_last = 0; is_last < 2; is_last++) {
        json_begin_array(&json, is_last ? "last" : "first");
        for (size_t i = 0; i < count; i++)
            json_number(&json, NULL, fmin(most, (double)i * width + (is_last ? width : 1)), 0);
        json_end_array(&json);
    }
    add_lines(&json, overlay, width, count, fill_steps);
    markup(&caption, "Steps are counted from each run's first.%m", overlay->caption);
    if (width > 1)
        markup(&caption, " A point is the mean of %n steps.", width);
    chart_end(out, &json, "Energy per step", text_string(&caption));
    text_free(&json);
    text_free(&caption);
}

void page_add_diff(struct text *out, const struct diff *diff)
{
    struct overlay overlay = {diff, .caption = ""};
    struct pool *pool = &overlay.pool;
    overlay.runs = POOL_NEW(pool, const struct report *, diff->side_count);
    const char *candidates = "";
    for (size_t i = 0; i < diff->side_count; i++) {
        overlay.runs[i] = median_run(&diff->sides[i], pool);
        candidates = pool_join(pool, candidates, ", ", i ? diff->sides[i].name : "");
        if (diff->sides[i].run_count > 1)
            overlay.caption = " Of repeats, the run nearest to their median energy is drawn.";
    }
    const char *title = pool_printf(pool, "%s against %s", candidates, diff->sides->name);
    page_begin(out, title);
    markup(out, "<section><header><h2>%s</h2></header>\n<div class=\"card\"><div class=\"scroll\">",
           title);
    diff_print_table(out, diff, TABLE_HTML);
    /* Whoever is sent the page does not see stderr. */
    for (const struct side *side = diff->sides; side < diff->sides + diff->side_count; side++)
        for (size_t i = 0; i < side->records.warnings.count; i++)
            markup(out, "<p class=\"note\">Warning: %s.</p>\n", side->records.warnings.items[i]);
    text_add(out, "</div></div>\n");
    add_power(out, &overlay);
    add_steps(out, &overlay);
    text_add(out, "</section>\n");
    page_end(out);
    pool_free(pool);
}
