#include "net/exposition.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void expose_family(struct exposition *page, const char *name, const char *help)
{
    page->name = name;
    page->help = help;
}

static void add_heading(struct exposition *page, const char *type)
{
    const char *suffix = strrchr(page->name, '_');
    bool counter = suffix && strcmp(suffix, "_total") == 0;
    text_printf(page->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", page->prefix, page->name, page->help,
                page->prefix, page->name, counter ? "counter" : type);
    page->help = NULL;
}

/* One byte that is not UTF-8 would make Prometheus drop the whole scrape. */
static void add_value(struct text *out, const char *value)
{
    for (size_t length = 0; *value; value += length ? length : 1) {
        length = utf8_length(value);
        if (length == 0)
            text_add(out, "\xEF\xBF\xBD");
        else if (*value == '\n')
            text_add(out, "\\n");
        else if (*value == '"' || *value == '\\')
            text_printf(out, "\\%c", *value);
        else
            text_add_bytes(out, value, length);
    }
}

static bool has_label(const struct label *labels, const char *name)
{
    for (; labels && labels->name; labels++)
        if (strcmp(labels->name, name) == 0)
            return true;
    return false;
}

static void add_labels(struct text *out, const struct label *labels, const struct label *except,
                       bool *opened)
{
    for (; labels && labels->name; labels++) {
        if (has_label(except, labels->name))
            continue;
        text_add(out, *opened ? "," : "{");
        text_add(out, labels->name);
        text_add(out, "=\"");
        add_value(out, labels->value);
        text_add(out, "\"");
        *opened = true;
    }
}

static void add_sample(struct exposition *page, const char *suffix, double value,
                       const struct label *labels)
{
    bool opened = false;
    text_add(page->out, page->prefix);
    text_add(page->out, page->name);
    text_add(page->out, suffix);
    add_labels(page->out, page->common, labels, &opened);
    add_labels(page->out, labels, NULL, &opened);
    text_printf(page->out, "%s %.12g\n", opened ? "}" : "", value);
}

/* ---- OTLP ---- */

static bool is_pushed(const struct exposition *page, const char *name)
{
    for (const char *const *unpushed = page->unpushed; unpushed && *unpushed; unpushed++)
        if (strcmp(*unpushed, name) == 0)
            return false;
    return true;
}

static bool ends_with(const char *name, const char *ending)
{
    size_t length = strlen(name);
    return length >= strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0;
}

/* A name says its unit, which a back end that turns OTLP into Prometheus's names will not repeat.
 */
static const char *unit_of(const char *name)
{
    static const char *const units[][2] = {
        {"_joules", "J"}, {"_joules_total", "J"}, {"_watts", "W"},    {"_seconds", "s"},
        {"_bytes", "By"}, {"_hertz", "Hz"},       {"_celsius", "Cel"}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (ends_with(name, units[i][0]))
            return units[i][1];
    return "";
}

static void push_heading(struct exposition *page, enum otlp_instrument instrument)
{
    if (!page->help)
        return;
    struct text name = {0};
    text_printf(&name, "%s%s", page->prefix, page->name);
    page->otlp->out->failed |= name.failed;
    otlp_metric(page->otlp, instrument, text_string(&name), unit_of(page->name), page->help);
    text_free(&name);
    page->help = NULL;
}

static void push_labels(struct exposition *page, const struct label *labels,
                        const struct label *except)
{
    for (; labels && labels->name; labels++)
        if (!has_label(except, labels->name) && is_pushed(page, labels->name))
            otlp_attribute(page->otlp, labels->name, labels->value);
}

static void push_sample(struct exposition *page, double value, const struct label *labels)
{
    if (!is_pushed(page, page->name))
        return;
    push_heading(page, ends_with(page->name, "_total") ? OTLP_COUNTER : OTLP_GAUGE);
    otlp_point(page->otlp, value);
    push_labels(page, page->common, labels);
    push_labels(page, labels, NULL);
}

/* ---- Either ---- */

void expose(struct exposition *page, double value, const struct label *labels)
{
    if (!isfinite(value))
        return;
    if (page->otlp) {
        push_sample(page, value, labels);
        return;
    }
    if (page->help)
        add_heading(page, "gauge");
    add_sample(page, "", value, labels);
}

void expose_histogram(struct exposition *page, struct label label, size_t bound_count,
                      const double *bounds, const double *counts, double sum)
{
    if (page->otlp) {
        push_heading(page, OTLP_HISTOGRAM);
        otlp_buckets(page->otlp, bound_count, bounds, counts, sum);
        push_labels(page, page->common, (struct label[]){label, {0}});
        push_labels(page, (struct label[]){label, {0}}, NULL);
        return;
    }
    if (page->help)
        add_heading(page, "histogram");
    double count = 0;
    for (size_t i = 0; i <= bound_count; i++) {
        char bound[32] = "+Inf";
        if (i < bound_count)
            snprintf(bound, sizeof bound, "%g", bounds[i]);
        count += counts[i];
        add_sample(page, "_bucket", count, (struct label[]){label, {"le", bound}, {0}});
    }
    add_sample(page, "_sum", sum, (struct label[]){label, {0}});
    add_sample(page, "_count", count, (struct label[]){label, {0}});
}

void expose_single(struct exposition *page, const char *name, const char *help, double value)
{
    expose_family(page, name, help);
    expose(page, value, NULL);
}

void add_as_name(struct text *out, const char *text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    for (; *text; text++)
        text_add_bytes(out, strchr(allowed, *text) ? text : "_", 1);
}
