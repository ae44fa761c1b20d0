/* The top of a run's section: what it was, its main figures, and what stands out. */
#include "carbon/footprint.h"
#include "render/page/parts.h"
#include "render/report/print.h"

#include <string.h>

enum { LONGEST_TITLE = 90, MOST_NAMED = 4, WARNING_BUDGET = 20, LABEL_BUDGET = 40 };

/* Less of a device's time than this is not worth a remark. */
#define NOTABLE_SHARE 0.05

void section_add_title(struct text *out, const struct report *report)
{
    const struct record *record = report->records[0];
    const char *name = record_label(record, "name");
    if (name && *name) {
        text_add(out, name);
        return;
    }
    if (record->command.count == 0)
        text_add(out, *record->hostname ? record->hostname : "A run");
    for (size_t i = 0, start = out->length; i < record->command.count; i++) {
        const char *word = record->command.items[i], *slash = strrchr(word, '/');
        word = i < 2 && slash && !strchr(word, ' ') ? slash + 1 : word;
        if (i > 0 && out->length - start + strlen(word) > LONGEST_TITLE) {
            text_add(out, " …");
            break;
        }
        text_printf(out, "%s%s", i ? " " : "", word);
    }
}

/* Such as "8 × NVIDIA H100", if the total's devices are alike. */
static void add_hardware(struct text *out, const struct report *report)
{
    const char *name = NULL;
    size_t count = 0;
    bool alike = true;
    for (size_t i = 0; i < report->device_count; i++)
        if (report->devices[i].is.in_total) {
            name = count++ ? name : report->devices[i].is.name;
            alike &= strcmp(name, report->devices[i].is.name) == 0;
        }
    if (count > 0)
        markup(out, alike ? "<span>%z × %s</span>" : "<span>%z devices</span>", count, name);
}

void section_add_heading(const struct section *section)
{
    const struct report *report = section->report;
    const struct record *record = report->records[0];
    struct text *out = section->out, title = {0};
    section_add_title(&title, report);
    markup(out, "<header><h2>%s</h2><p class=\"facts\"><span>%d</span>", text_string(&title),
           report->start_unix_s);
    text_free(&title);
    if (report->node_count > 1)
        markup(out, "<span>%z nodes</span>", report->node_count);
    else if (*record->hostname)
        markup(out, "<span>%s</span>", record->hostname);
    add_hardware(out, report);
    if (section->sharers > 1)
        markup(out, "<span>run %s</span>", record->run_id);
    text_add(out, "</p><p class=\"labels\">");
    for (size_t i = 0; i + 1 < record->labels.count && i / 2 < allowance(section, LABEL_BUDGET, 4);
         i += 2)
        markup(out, "<span>%s: <b>%s</b></span>", record->labels.items[i],
               record->labels.items[i + 1]);
    text_add(out, "</p></header>\n");
}

#define TILE(name, value, remark)                                                                  \
    "<div><dt>" name "<dd><b>" value "</b><small>" remark "</small></div>"

static void add_bound(struct text *out, double energy_j, double error_j)
{
    if (isfinite(error_j / energy_j))
        markup(out, " %e", error_j / energy_j);
}

static void add_energy_tiles(struct text *out, const struct report *report)
{
    const joules_result *total = &report->total;
    if (isfinite(total->energy_j)) {
        markup(out, "<div class=\"main\"><dt>Energy (%s)%m<dd>", report->scope,
               total->complete ? "" : ", at least");
        markup(out, "<b>%J</b><small>", total->energy_j);
        add_bound(out, total->energy_j, total->error_j);
        text_add(out, "</small></div>");
    } else if (isfinite(report->estimated_energy_j)) {
        markup(out, TILE("Estimated energy", "%J", "from a model"), report->estimated_energy_j);
    } else {
        text_add(out, TILE("Energy", "–", "not measured"));
    }
    markup(out, "<div><dt>Duration<dd><b>%t</b><small>", total->duration_s);
    if (report->steps.sums.count > 0)
        markup(out, "%n step%m", report->steps.sums.count,
               report->steps.sums.count == 1 ? "" : "s");
    text_add(out, "</small></div>");
    if (isfinite(total->avg_power_w))
        markup(out,
               isfinite(total->peak_power_w) ? TILE("Mean power", "%W", "peak %W")
                                             : TILE("Mean power", "%W", ""),
               total->avg_power_w, total->peak_power_w);

    const struct report_idle *idle = &report->idle;
    if (isfinite(idle->above_j)) {
        markup(out, "<div><dt>Above idle<dd><b>%J</b><small>", idle->above_j);
        add_bound(out, idle->above_j, idle->above_error_j);
        markup(out, " over %W, as %m</small></div>", idle->power_w,
               idle->is_given ? "given" : "seen");
    }

    const struct sums *steps = &report->steps.sums;
    if (isfinite(steps->mean_j)) {
        markup(out, "<div><dt>Mean step%m<dd><b>%J</b><small>",
               report->lacks_part ? ", at least" : "", steps->mean_j);
        add_bound(out, steps->mean_j, steps->mean_error_j);
        markup(out, " in %t</small></div>", report->steps.step_duration_s.mean);
    }
    const struct unit_sum *units = &report->units;
    if (isfinite(energy_per_unit_j(units))) {
        markup(out, "<div><dt>Per %s<dd><b>%J</b><small>",
               *units->name ? units->name : "unit of work", energy_per_unit_j(units));
        add_bound(out, units->energy_j, units->error_j);
        markup(out, " over %n units</small></div>", units->count);
    }
}

static void add_money_tile(struct text *out, const char *name, double amount, double price,
                           const char *currency, const char *unit)
{
    if (!isfinite(amount))
        return;
    struct text cost = {0}, rate = {0};
    footprint_add_money(&cost, amount, currency);
    if (isfinite(price)) {
        text_add(&rate, "at ");
        footprint_add_price(&rate, price, currency);
        text_printf(&rate, " per %s", unit);
    }
    markup(out, TILE("%m", "%s", "%s"), name, text_string(&cost), text_string(&rate));
    text_free(&cost);
    text_free(&rate);
}

void section_add_headline(const struct section *section)
{
    const joules_footprint *footprint = section->footprint;
    struct text *out = section->out, note = {0};
    bool estimated = isnan(section->report->total.energy_j);
    double co2e_g = estimated ? footprint->estimated_co2e_g : footprint->co2e_g;

    text_add(out, "<dl class=\"tiles\">");
    add_energy_tiles(out, section->report);
    if (isfinite(co2e_g))
        markup(out, TILE("%m", "%G", "CO₂e at %g&nbsp;g/kWh"),
               estimated ? "Estimated carbon" : "Carbon", co2e_g, footprint->intensity_g_per_kwh);
    add_money_tile(out, estimated ? "Estimated electricity" : "Electricity",
                   estimated ? footprint->estimated_electricity_cost : footprint->electricity_cost,
                   footprint->price_kwh, footprint->currency, "kWh");
    add_money_tile(out, "GPU rental", footprint->rental_cost, footprint->price_gpu_hour,
                   footprint->currency, "GPU-hour");
    text_add(out, "</dl>\n");

    footprint_add_note(&note, footprint, section->report->scope);
    if (note.length > 0)
        markup(out, "<p class=\"note sentence\">%s.</p>\n", note.bytes);
    text_free(&note);
}

static void add_warnings(struct text *out, const struct section *section)
{
    const struct report *report = section->report;
    if (!report->total.complete)
        text_add(out, "<li class=\"alert\"><b>Incomplete.</b> The figures cover only what was "
                      "recorded, so the run used at least this much.");
    size_t most = allowance(section, WARNING_BUDGET, 3);
    for (size_t i = 0; i < report->warnings.count && i < most; i++)
        markup(out, "<li class=\"alert\">%s", report->warnings.items[i]);
    if (report->warnings.count > most)
        markup(out, "<li class=\"alert\"><code>joules report</code> prints %z more warnings.",
               report->warnings.count - most);
    struct pool pool = {0};
    struct texts sentences = {0};
    report_inseparable(report, &sentences, &pool);
    report_unseen_stalls(report, &sentences, &pool);
    for (size_t i = 0; i < sentences.count && i < most; i++)
        markup(out, "<li>%s", sentences.items[i]);
    pool_free(&pool);
    if (report->estimate_model)
        markup(out, "<li>The estimate of %J is a model, not a measurement: %s.",
               report->estimated_energy_j, report->estimate_model);
    if (report_exit_code(report) > 0)
        markup(out, "<li>The command failed, with status %n.", (double)report_exit_code(report));
}

enum remark { UNLIKE, THROTTLED, SHARED };

/* The figure to remark on, or NaN. */
static double remark_on(const struct report_device *device, enum remark remark)
{
    if (remark == UNLIKE)
        return device->unlike_peers ? device->peer_ratio : NAN;
    if (remark == SHARED)
        return device->is.shared || device->is.other_pid > 0 ? 1 : NAN;
    /* Other causes of throttling are a finding. */
    double share = (device->throttled_s - device->slowed_s) / device->is.total.duration_s;
    return device->is.in_total && share >= NOTABLE_SHARE ? share : NAN;
}

static void add_device_remark(struct text *out, const struct report *report, enum remark remark)
{
    static const char *const openings[] = {
        "<b>Unlike its peers:</b>", "<b>Held at its power limit:</b>",
        "<b>Shared with other jobs</b>, whose energy is included:"};
    static const char *const figures[] = {" at %p of their power", " for %p of the time", ""};
    static const char *const ranges[] = {", at %p to %p of their power",
                                         ", for %p to %p of the time", ""};
    struct text names = {0};
    size_t count = 0;
    double low = NAN, high = NAN;
    for (size_t i = 0; i < report->device_count; i++) {
        double figure = remark_on(&report->devices[i], remark);
        if (!isnan(figure) && count++ < MOST_NAMED)
            markup(&names, "%m%s", count > 1 ? ", " : "", report->devices[i].label);
        low = fmin(low, figure);
        high = fmax(high, figure);
    }
    if (count > 0) {
        markup(out, count > MOST_NAMED ? "<li>%m %m and %z more" : "<li>%m %m", openings[remark],
               text_string(&names), count - MOST_NAMED);
        markup(out, high - low < 0.001 ? figures[remark] : ranges[remark], low, high);
        text_add(out, ".");
    }
    text_free(&names);
}

void section_add_findings(const struct section *section)
{
    const struct report *report = section->report;
    struct text *out = section->out;
    if (report->finding_count == 0)
        return;
    text_add(out, "<div class=\"card\"><h3>Findings</h3><ol class=\"findings\">");
    for (size_t i = 0; i < report->finding_count; i++) {
        const struct report_finding *finding = &report->findings[i];
        markup(out, "<li><div><b>%s</b><small>%s</small></div><div><b>%J</b>", finding->title,
               finding->next_step, finding->energy_j);
        add_bound(out, finding->energy_j, finding->error_j);
        markup(out,
               "<small>%p of the energy</small></div><div><b>%t</b><small>%p of the "
               "time</small></div>",
               finding->energy_j / report->total.energy_j, finding->time_s,
               finding->time_s / report->total.duration_s);
    }
    text_add(out, "</ol></div>\n");
}

void section_add_remarks(const struct section *section)
{
    struct text items = {0};
    add_warnings(&items, section);
    for (enum remark remark = UNLIKE; remark <= SHARED; remark++)
        add_device_remark(&items, section->report, remark);
    if (items.length > 0)
        markup(section->out, "<ul class=\"remarks\">%m</ul>\n", items.bytes);
    text_free(&items);
}
