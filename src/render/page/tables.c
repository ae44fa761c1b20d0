/* The page's tables. A long one starts with the rows that stand out, and says what it leaves out.
 */
#include "render/page/parts.h"
#include "render/report/print.h"

#include <stdlib.h>
#include <string.h>

enum { ROW_BUDGET = 200, LEAST_ROWS = 16 };

struct ranked {
    size_t index;
    double weight;
};

static int compare_indices(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

static int compare_weights(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->weight == b->weight ? compare_indices(a, b) : a->weight < b->weight ? 1 : -1;
}

struct page_table {
    const char *title, *columns, *note;
    size_t count;
    /* The heaviest rows are kept. */
    double (*weigh)(const struct report *report, size_t index);
    void (*add_row)(struct table *cells, const struct report *report, size_t index,
                    double longest_j);
    double (*energy_j)(const struct report *report, size_t index);
};

static void add_table(const struct section *section, const struct page_table *table)
{
    if (table->count == 0)
        return;
    struct pool pool = {0};
    struct ranked *rows = pool_array(&pool, table->count, sizeof *rows);
    double longest_j = 0;
    for (size_t i = 0; i < table->count; i++) {
        rows[i] = (struct ranked){i, fmax(0, table->weigh(section->report, i))};
        longest_j = fmax(longest_j, table->energy_j(section->report, i));
    }
    size_t shown = allowance(section, ROW_BUDGET, LEAST_ROWS);
    shown = shown < table->count ? shown : table->count;
    qsort(rows, table->count, sizeof *rows, compare_weights);
    if (shown <= LEAST_ROWS)
        qsort(rows, shown, sizeof *rows, compare_indices);

    struct table cells = {0};
    table_columns(&cells, table->columns);
    for (size_t i = 0; i < shown; i++)
        table->add_row(&cells, section->report, rows[i].index, longest_j);
    markup(section->out, "<div class=\"card\"><h3>%m</h3><div class=\"scroll\">", table->title);
    table_finish(&cells, TABLE_HTML, section->out);
    markup(section->out, "</div><p class=\"note\">%m", table->note);
    if (shown < table->count)
        markup(section->out, " These are %z of %z; <code>joules report --json</code> has them all.",
               shown, table->count);
    text_add(section->out, "</p></div>\n");
    pool_free(&pool);
}

static void add_tag(struct table *cells, bool applies, const char *words)
{
    const char *parts[] = {" <em>", words, "</em>"};
    for (size_t i = 0; applies && i < 3; i++)
        table_append(cells, "", parts[i]);
}

static void add_energy_cells(struct table *cells, const joules_result *energy, double total_j,
                             double longest_j)
{
    markup_cells(cells, "%J\t%b\t%p\t%e", energy->energy_j, energy->energy_j / longest_j,
                 energy->energy_j / total_j, energy->error_j / energy->energy_j);
}

#define ENERGY_COLUMNS "&Energy=&Share&Bound"

/* ---- Phases ---- */

static double phase_energy_j(const struct report *report, size_t index)
{
    return report->phases[index].total.energy_j;
}

static void add_phase(struct table *cells, const struct report *report, size_t index,
                      double longest_j)
{
    const struct record_phase *phase = &report->phases[index];
    markup_cells(cells, "%s", phase->name);
    add_tag(cells, !phase->separable, "not separable");
    add_tag(cells, !phase->total.complete, "incomplete");
    add_energy_cells(cells, &phase->total, report->total.energy_j, longest_j);
    markup_cells(cells, "%n\t%t\t%W", phase->count, phase->total.duration_s,
                 phase->total.energy_j / phase->total.duration_s);
    const struct unit_sum *units = &phase->units;
    markup_cells(cells, isfinite(energy_per_unit_j(units)) ? "%J per %s\t%e" : "\t",
                 energy_per_unit_j(units), *units->name ? units->name : "unit",
                 units->error_j / units->energy_j);
}

void section_add_phases(const struct section *section)
{
    add_table(section,
              &(struct page_table){
                  "Phases", "&Name" ENERGY_COLUMNS "&Count&Time&Mean power&Per unit&Bound",
                  section->report->phases_partial
                      ? "Phases cover only some of the devices in the total."
                      : "Phases may lie inside one another, so their shares need not add up.",
                  section->report->phase_count, phase_energy_j, add_phase, phase_energy_j});
}

/* ---- Requests ---- */

void section_add_requests(const struct section *section)
{
    const struct report_serving *serving = &section->report->serving;
    if (serving->count == 0)
        return;
    struct pool pool = {0};
    markup(section->out, "<div class=\"card\"><h3>%s</h3>", requests_title(&pool, serving));
    struct table table = {0};
    for (size_t i = 0; i < REQUEST_TABLES; i++)
        if (requests_table(&table, section->report, i)) {
            text_add(section->out, "<div class=\"scroll\">");
            table_finish(&table, TABLE_HTML, section->out);
            text_add(section->out, "</div>");
        }
    struct texts notes = {0};
    requests_notes(&notes, &pool, serving);
    for (size_t i = 0; i < notes.count; i++)
        markup(section->out, "<p class=\"note\">%s</p>", notes.items[i]);
    text_add(section->out, "</div>\n");
    pool_free(&pool);
}

/* ---- Nodes ---- */

static double node_energy_j(const struct report *report, size_t index)
{
    return report->nodes[index].total.energy_j;
}

static double weigh_node(const struct report *report, size_t index)
{
    const struct report_node *node = &report->nodes[index];
    return node->straggler || node->unlike_peers || !node->total.complete;
}

static void add_node(struct table *cells, const struct report *report, size_t index,
                     double longest_j)
{
    const struct report_node *node = &report->nodes[index];
    markup_cells(cells, "%s", node->hostname);
    add_tag(cells, node->straggler, "straggler");
    add_tag(cells, node->unlike_peers, "unlike its peers");
    add_tag(cells, !node->total.complete, "incomplete");
    add_energy_cells(cells, &node->total, report->total.energy_j, longest_j);
    markup_cells(cells, "%W\t%t\t%s", node->total.avg_power_w, node->total.duration_s, node->ranks);
}

void section_add_nodes(const struct section *section)
{
    if (section->report->node_count > 1)
        add_table(section, &(struct page_table){
                               "Nodes", "&Host" ENERGY_COLUMNS "&Mean power&Time&Ranks",
                               "A device that several ranks measured is counted once.",
                               section->report->node_count, weigh_node, add_node, node_energy_j});
}

/* ---- Devices ---- */

static double device_energy_j(const struct report *report, size_t index)
{
    return report->devices[index].is.total.energy_j;
}

static double weigh_device(const struct report *report, size_t index)
{
    const struct report_device *device = &report->devices[index];
    return 2 * (device->unlike_peers || !device->is.total.complete) + device->is.in_total;
}

static void add_device(struct table *cells, const struct report *report, size_t index,
                       double longest_j)
{
    const struct report_device *device = &report->devices[index];
    const struct record_device *is = &device->is;
    if (!is->in_total)
        table_set_aside(cells);
    markup_cells(cells, "%s", device->label);
    add_tag(cells, device->unlike_peers, "unlike its peers");
    add_tag(cells, is->throttle_reasons != 0 || device->throttled_s > 0, "throttled");
    add_tag(cells, !is->total.complete, "incomplete");
    add_tag(cells, is->estimate, "estimate only");
    add_energy_cells(cells, &is->total, is->in_total ? report->total.energy_j : NAN, longest_j);
    markup_cells(cells, "%W\t%W\t%W", is->total.avg_power_w, is->total.peak_power_w,
                 is->power_limit_w);
    table_cell(cells, is->name);
    table_printf(cells, "%s %s", is->sensor, is->source);
}

void section_add_devices(const struct section *section)
{
    const struct report *report = section->report;
    bool has_aside = false;
    for (size_t i = 0; i < report->device_count; i++)
        has_aside |= !report->devices[i].is.in_total;
    add_table(section, &(struct page_table){
                           "Devices", "&Device" ENERGY_COLUMNS "&Mean&Peak&Limit<Name<Source",
                           has_aside ? "Those in grey are not in the total." : "",
                           report->device_count, weigh_device, add_device, device_energy_j});
}

/* ---- The run's particulars ---- */

static void add_detail(struct text *out, const char *name, const char *value)
{
    if (value && *value)
        markup(out, "<dt>%m<dd>%s", name, value);
}

void section_add_details(const struct section *section)
{
    const struct record *record = section->report->records[0];
    struct text *out = section->out, command = {0};
    for (size_t i = 0; i < record->command.count; i++) {
        const char *word = record->command.items[i];
        const char *quote = !*word || strpbrk(word, " \t\n") ? "'" : "";
        text_printf(&command, "%s%s%s%s", i ? " " : "", quote, word, quote);
    }
    text_add(out, "<div class=\"card\"><h3>This run</h3><dl class=\"details\">");
    add_detail(out, "Command", command.bytes);
    add_detail(out, "Run", record->run_id);
    add_detail(out, "Job", record->job);
    markup(out, "<dt>Ended<dd>%d", section->report->end_unix_s);
    if (isfinite(section->report->total.energy_j))
        markup(out, "<dt>In watt-hours<dd>%h", section->report->total.energy_j / 3600);
    add_detail(out, "Driver", record->driver_version);
    add_detail(out, "Recorded by", record->writer);
    const char *slash = strrchr(record->path, '/');
    add_detail(out, "Record", slash ? slash + 1 : record->path);
    if (section->report->record_count > 1)
        markup(out, " and %z more", section->report->record_count - 1);
    text_add(out, "</dl></div>\n");
    text_free(&command);
}
