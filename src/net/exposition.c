#include "net/exposition.h"

#include <math.h>
#include <string.h>

void expose_family(struct exposition *page, const char *name, const char *help)
{
    page->name = name;
    page->help = help;
}

static void add_heading(struct exposition *page)
{
    const char *suffix = strrchr(page->name, '_');
    bool counter = suffix && strcmp(suffix, "_total") == 0;
    text_printf(page->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", page->prefix, page->name, page->help,
                page->prefix, page->name, counter ? "counter" : "gauge");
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

void expose(struct exposition *page, double value, const struct label *labels)
{
    if (!isfinite(value))
        return;
    if (page->help)
        add_heading(page);
    bool opened = false;
    text_add(page->out, page->prefix);
    text_add(page->out, page->name);
    add_labels(page->out, page->common, labels, &opened);
    add_labels(page->out, labels, NULL, &opened);
    text_printf(page->out, "%s %.12g\n", opened ? "}" : "", value);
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
