/* Energy per step and the loss. Step rows are gathered into groups that keep their extremes. */
#include "base/json.h"
#include "render/figure.h"
#include "render/page/parts.h"

#include <string.h>
#include <strings.h>

enum { GROUP_BUDGET = 5000 }; /* At up to 90 bytes each. */

struct charted_steps {
    double *mean, *weight, *low, *high;
};

struct groups {
    size_t rows_each, rows_seen, count, capacity;
    int64_t *first, *last;
    double *end_unix_s; /* They never fall. */
    const struct report *report;
    struct charted_steps energy, loss;
    const char *loss_name;
    int loss_rank;
    bool has_partial;
    struct pool pool;
};

static void make_figure(struct charted_steps *figure, struct groups *groups)
{
    double *all = pool_array(&groups->pool, 4 * groups->capacity, sizeof *all);
    size_t size = groups->capacity;
    *figure = (struct charted_steps){all, all + size, all + 2 * size, all + 3 * size};
    for (size_t i = 0; i < size; i++)
        figure->mean[i] = figure->low[i] = figure->high[i] = NAN;
}

static void note(struct charted_steps *figure, size_t group, double value, double weight)
{
    if (!isfinite(value))
        return;
    double mean = figure->weight[group] > 0 ? figure->mean[group] : 0;
    figure->weight[group] += weight;
    figure->mean[group] = mean + (value - mean) * weight / figure->weight[group];
    figure->low[group] = fmin(figure->low[group], value);
    figure->high[group] = fmax(figure->high[group], value);
}

/* The training loss comes before others, such as val_loss or loss_scale. */
static int loss_rank(const char *name)
{
    if (!strcasestr(name, "loss") || strcasestr(name, "scale"))
        return 0;
    if (strcasecmp(name, "loss") == 0)
        return 4;
    if (strcasestr(name, "train"))
        return 3;
    return strcasestr(name, "val") || strcasestr(name, "test") ? 1 : 2;
}

static void gather(void *context, const struct report_step *step)
{
    struct groups *groups = context;
    const struct record_row *row = step->row;
    size_t group = groups->rows_seen++ / groups->rows_each;
    if (group >= groups->capacity)
        return;
    if (group == groups->count)
        groups->first[groups->count++] = row->step;
    groups->last[group] = row->step;
    groups->end_unix_s[group] =
        fmax(groups->end_unix_s[group - (group > 0)],
             groups->report->start_unix_s + step->start_s + step->total.duration_s);
    groups->has_partial |= !step->total.complete;
    if (step->total.complete)
        note(&groups->energy, group, step->total.energy_j / row->count, row->count);

    for (size_t i = 0; i < row->metric_count; i++) {
        const struct row_metric *metric = &row->metrics[i];
        if (loss_rank(metric->name) > groups->loss_rank) {
            groups->loss_rank = loss_rank(metric->name);
            groups->loss_name = pool_string(&groups->pool, metric->name);
            make_figure(&groups->loss, groups);
        }
        if (groups->loss_name && strcmp(metric->name, groups->loss_name) == 0)
            note(&groups->loss, group, metric->value, 1);
    }
}

static void add_numbers(struct text *json, const char *key, const int64_t *numbers, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        json_int(json, NULL, numbers[i]);
    json_end_array(json);
}

static void add_chart(struct text *out, const struct groups *groups,
                      const struct charted_steps *figure, const char *caption)
{
    bool is_energy = figure == &groups->energy;
    struct text json = {0};
    chart_begin(&json, "step", is_energy ? "J" : "");
    add_numbers(&json, "first", groups->first, groups->count);
    if (groups->rows_each > 1)
        add_numbers(&json, "last", groups->last, groups->count);
    json_begin_array(&json, "series");
    json_begin_object(&json, NULL);
    json_text(&json, "name", is_energy ? "energy" : groups->loss_name);
    chart_values(&json, "mean", figure->mean, groups->count);
    if (groups->rows_each > 1) {
        chart_values(&json, "low", figure->low, groups->count);
        chart_values(&json, "high", figure->high, groups->count);
    }
    json_end_object(&json);
    json_end_array(&json);
    chart_end(out, &json, is_energy ? "Energy per step" : "Loss by step", caption);
    text_free(&json);
}

/* The energy is all that the job had used by then, inside steps or not. */
static void add_loss_by_energy(struct text *out, struct groups *groups)
{
    double *energy_j = POOL_NEW(&groups->pool, double, groups->count);
    report_energy_until(groups->report, groups->end_unix_s, groups->count, energy_j);
    if (!(energy_j[groups->count - 1] > energy_j[0]))
        return;
    struct text json = {0};
    chart_begin(&json, "energy", "");
    json_begin_array(&json, "at_j");
    int decimals = figure_decimals(energy_j[groups->count - 1], 6, 0);
    for (size_t i = 0; i < groups->count; i++)
        json_number(&json, NULL, energy_j[i], decimals);
    json_end_array(&json);
    json_begin_array(&json, "series");
    json_begin_object(&json, NULL);
    json_text(&json, "name", groups->loss_name);
    chart_values(&json, "mean", groups->loss.mean, groups->count);
    json_end_object(&json);
    json_end_array(&json);
    chart_end(out, &json, "Loss by energy",
              "The energy is all that the run had used by the end of that step.");
    text_free(&json);
}

static void add_charts(const struct section *section)
{
    const struct report_steps *steps = &section->report->steps;
    size_t most = allowance(section, GROUP_BUDGET, 100);
    struct groups groups = {(size_t)ceil(steps->rows / (double)most), .capacity = most,
                            .report = section->report};
    groups.end_unix_s = POOL_NEW(&groups.pool, double, most);
    groups.first = pool_array(&groups.pool, most, sizeof *groups.first);
    groups.last = pool_array(&groups.pool, most, sizeof *groups.last);
    make_figure(&groups.energy, &groups);
    report_each_step(section->report, gather, &groups);

    struct text caption = {0};
    const struct spread *spread = &steps->step_energy_j;
    text_add(section->out, "<div class=\"pair\">");
    if (groups.count > 0 && isfinite(spread->median)) {
        markup(&caption, "The median is %J, and 90&#37; lie from %J to %J.", spread->median,
               spread->p05, spread->p95);
        if (spread->trend_is_real && fabs(spread->trend) >= 0.01)
            markup(&caption, " It %m by %p over the run.", spread->trend > 0 ? "rises" : "falls",
                   fabs(spread->trend));
        if (groups.rows_each > 1)
            markup(&caption, " A point is the mean of %z rows, and the band is their range.",
                   groups.rows_each);
        if (groups.has_partial)
            markup(&caption, " Steps with missing energy are left out.");
        add_chart(section->out, &groups, &groups.energy, text_string(&caption));
    }
    if (groups.loss_name) {
        text_clear(&caption);
        markup(&caption, "The job's own <code>%s</code>.", groups.loss_name);
        add_chart(section->out, &groups, &groups.loss, text_string(&caption));
        add_loss_by_energy(section->out, &groups);
    }
    text_add(section->out, "</div>\n");
    text_free(&caption);
    pool_free(&groups.pool);
}

void section_add_steps(const struct section *section)
{
    const struct report_steps *steps = &section->report->steps;
    if (!(steps->rows > 0))
        return;
    add_charts(section);
    if (steps->costliest_count == 0 || steps->rows <= REPORT_COSTLIEST)
        return;
    text_add(section->out, "<div class=\"card\"><h3>Costliest steps, against the median</h3><div "
                           "class=\"scroll\"><table>"
                           "<tr><th>Step<th>Energy<th>Excess<th>Bound<th>Time<th>Began at");
    for (size_t i = 0; i < steps->costliest_count; i++) {
        const struct report_costly *step = &steps->costliest[i];
        markup(section->out, "<tr><td>%n<td>%J<td>%p<td>%e<td>%t<td>%t", (double)step->step,
               step->energy_j, step->energy_j / steps->step_energy_j.median - 1,
               step->error_j / step->energy_j, step->duration_s, step->start_s);
    }
    text_add(section->out, "</table></div></div>\n");
}
