#include "render/page/markup.h"

#include "base/timestamp.h"
#include "render/figure.h"
#include "render/table.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

static struct figure percent_bound(double share)
{
    double percent = 100 * share;
    int decimals = percent <= 0.99 ? 2 : percent <= 9.9;
    return figure_fixed(bound_rounded(percent < 0.01 ? 0.01 : percent, decimals), decimals, "%");
}

static struct figure figure_of_kind(char kind, double value)
{
    switch (kind) {
    case 'n':
        return figure_count(value);
    case 'p':
        return figure_share(value);
    case 'e':
        return percent_bound(value);
    case 't':
        return figure_duration(value);
    case 'J':
        return figure_prefixed(value, "J");
    case 'W':
        return figure_prefixed(value, "W");
    case 'h':
        return figure_prefixed(value, "Wh");
    case 'G':
        return figure_prefixed(value, "g");
    default:
        return fabs(value) < 1000 ? figure_fixed(value, figure_decimals(value, 4, 0), "")
                                  : figure_count(value);
    }
}

static void add_figure(struct text *out, char kind, double value)
{
    if (!isfinite(value)) {
        text_add(out, kind == 'b' ? "" : "–");
    } else if (kind == 'b') {
        text_printf(out, "<span class=\"bar\"><i style=\"width:%.1f%%\"></i></span>",
                    100 * fmax(0, fmin(value, 1)));
    } else if (kind == 'd') {
        text_add(out,
                 timestamp((int64_t)(fmax(0, fmin(value, 9e9)) * 1e9), TIMESTAMP_SECONDS).text);
    } else {
        struct figure shown = figure_of_kind(kind, value);
        text_add(out, kind == 'e' ? "±" : "");
        for (const char *at = shown.text; *at; at++)
            text_printf(out, *at == ' ' ? "&nbsp;" : "%c", *at);
    }
}

static void add_markup(struct text *out, const char *format, va_list arguments)
{
    for (const char *at; (at = strchr(format, '%')); format = at + 2) {
        text_add_bytes(out, format, (size_t)(at - format));
        if (at[1] == 's' || at[1] == 'm')
            (at[1] == 's' ? text_add_html : text_add)(out, va_arg(arguments, const char *));
        else if (at[1] == 'z')
            add_figure(out, 'n', (double)va_arg(arguments, size_t));
        else
            add_figure(out, at[1], va_arg(arguments, double));
    }
    text_add(out, format);
}

void markup(struct text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_markup(out, format, arguments);
    va_end(arguments);
}

void markup_cells(struct table *table, const char *format, ...)
{
    struct text cells = {0};
    va_list arguments;
    va_start(arguments, format);
    add_markup(&cells, format, arguments);
    va_end(arguments);
    /* A tab in an argument has been escaped, so each one here is the format's. */
    for (char *rest = cells.bytes; rest;)
        table_cell(table, strsep(&rest, "\t"));
    table->cells.failed |= cells.failed;
    text_free(&cells);
}

void markup_json(struct text *out, const struct text *json)
{
    const char *rest = text_string(json);
    for (const char *at; (at = strchr(rest, '<')); rest = at + 1) {
        text_add_bytes(out, rest, (size_t)(at - rest));
        text_add(out, "\\u003c");
    }
    text_add(out, rest);
    out->failed |= json->failed;
}
