/* Fills in page.html. Figures and tables are plain HTML, so that a preview without scripts has
 * them. */
#include "render/page/page.h"

#include "base/timestamp.h"
#include "render/page/parts.h"

#include <string.h>

/* Embedded by embed.cmake. */
extern const char page_html[], page_css[], page_js[], svg_js[];

enum { MOST_SECTIONS = 20, MOST_LISTED_RUNS = 300 };

struct runs {
    const struct report *reports;
    const joules_footprint *footprints;
    size_t count;
};

/* The first of the latest `most`. */
static size_t first_of(const struct runs *runs, size_t most)
{
    return runs->count > most ? runs->count - most : 0;
}

static void add_overview_row(struct table *table, const struct runs *runs, size_t index,
                             double longest_j)
{
    const struct report *report = &runs->reports[index];
    if (index >= first_of(runs, MOST_SECTIONS))
        markup_cells(table, "<a href=\"#run-%z\">%s</a>", index + 1, report->records[0]->run_id);
    else
        markup_cells(table, "%s", report->records[0]->run_id);
    table_append(table, " ", report->total.complete ? "" : "<em>incomplete</em>");
    double co2e_g = runs->footprints[index].co2e_g;
    markup_cells(table, isfinite(co2e_g) ? "%J\t%b\t%t\t%W\t%J\t%G" : "%J\t%b\t%t\t%W\t%J\t",
                 report->total.energy_j, report->total.energy_j / longest_j,
                 report->total.duration_s, report->total.avg_power_w, report->steps.sums.mean_j,
                 co2e_g);
    struct text title = {0};
    section_add_title(&title, report);
    table_cell(table, report->scope);
    table_cell(table, text_string(&title));
    table_cell(table, timestamp(wall_ns_of(report->start_unix_s), TIMESTAMP_SECONDS).text);
    text_free(&title);
}

static void add_overview(struct text *out, const struct runs *runs)
{
    size_t first = first_of(runs, MOST_LISTED_RUNS);
    double longest_j = 0;
    for (size_t i = first; i < runs->count; i++)
        longest_j = fmax(longest_j, runs->reports[i].total.energy_j);
    struct table table = {0};
    table_columns(&table, "&Run&Energy=&Duration&Mean power&Mean step&CO₂e<Scope<What<Began");
    for (size_t i = first; i < runs->count; i++)
        add_overview_row(&table, runs, i, longest_j);
    markup(out,
           "<section><header><h2>%z runs</h2></header><div class=\"card\"><div class=\"scroll\">",
           runs->count);
    table_finish(&table, TABLE_HTML, out);
    text_add(out, "</div><p class=\"note\">");
    const struct report *whole = &runs->reports[runs->count];
    if (isfinite(whole->total.energy_j)) {
        markup(out, "Together they used %m<b>%J</b> (%s) in %t",
               whole->total.complete ? "" : "at least ", whole->total.energy_j, whole->scope,
               whole->total.duration_s);
        double co2e_g = runs->footprints[runs->count].co2e_g;
        markup(out, isfinite(co2e_g) ? ", for %G of CO₂e. " : ". ", co2e_g);
    }
    if (first > 0)
        markup(out, "The latest %z are listed. ", runs->count - first);
    if (runs->count > MOST_SECTIONS)
        markup(out, "The latest %z are shown below; <code>--run-id</code> picks another.",
               (size_t)MOST_SECTIONS);
    text_add(out, "</p></div></section>\n");
}

static void add_body(struct text *out, const struct runs *runs)
{
    static void (*const parts[])(const struct section *) = {
        section_add_heading, section_add_headline, section_add_findings, section_add_remarks,
        section_add_power,   section_add_steps,    section_add_requests, section_add_phases,
        section_add_nodes,   section_add_devices,  section_add_details};
    if (runs->count > 1)
        add_overview(out, runs);
    size_t first = first_of(runs, MOST_SECTIONS);
    for (size_t i = first; i < runs->count; i++) {
        struct section section = {out, &runs->reports[i], &runs->footprints[i],
                                  runs->count - first};
        markup(out, "<section id=\"run-%z\">\n", i + 1);
        for (size_t part = 0; part < sizeof parts / sizeof *parts; part++)
            parts[part](&section);
        text_add(out, "</section>\n");
    }
}

/* Copies the template up to `mark`, and returns what follows that. */
static const char *copy_until(struct text *out, const char *template, const char *mark)
{
    const char *at = strstr(template, mark);
    text_add_bytes(out, template, (size_t)(at - template));
    return at + strlen(mark);
}

void page_begin(struct text *out, const char *title)
{
    const char *rest = copy_until(out, page_html, "{{title}}");
    markup(out, "%s", title);
    rest = copy_until(out, rest, "{{style}}");
    text_add(out, page_css);
    copy_until(out, rest, "{{body}}");
}

void page_end(struct text *out)
{
    const char *rest = strstr(page_html, "{{body}}") + strlen("{{body}}");
    rest = copy_until(out, rest, "{{version}}");
    text_add(out, JOULES_VERSION);
    rest = copy_until(out, rest, "{{script}}");
    text_add(out, page_js);
    text_add(out, svg_js);
    text_add(out, rest);
}

void page_add(struct text *out, const struct report *reports, const joules_footprint *footprints,
              size_t count)
{
    struct text title = {0};
    if (count == 1)
        section_add_title(&title, reports);
    else
        text_printf(&title, "%zu runs", count);
    page_begin(out, text_string(&title));
    text_free(&title);
    add_body(out, &(struct runs){reports, footprints, count});
    page_end(out);
}
