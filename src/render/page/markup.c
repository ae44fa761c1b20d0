#include "render/page/markup.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { LONGEST_TEXT = 1000 };

static void add_escaped(struct text *out, const char *string)
{
    struct text plain = {0};
    text_add_printable(&plain, string);
    const char *start = text_string(&plain), *at = start;
    for (; *at && (at - start < LONGEST_TEXT || (*at & 0xC0) == 0x80); at++)
        if (strchr("&<>\"'", *at))
            text_printf(out, "&#%d;", *at);
        else
            text_add_bytes(out, at, 1);
    text_add(out, *at ? "…" : "");
    text_free(&plain);
}

static void add_whole(struct text *out, double value)
{
    char digits[320];
    int length = snprintf(digits, sizeof digits, "%.0f", fabs(value));
    text_add(out, value <= -0.5 ? "-" : "");
    for (int i = 0; i < length; i++)
        text_printf(out, "%s%c", i > 0 && (length - i) % 3 == 0 ? "," : "", digits[i]);
}

static void add_digits(struct text *out, double value, int digits)
{
    int decimals = value == 0 ? 0 : digits - 1 - (int)floor(log10(fabs(value)));
    if (decimals > 0)
        text_printf(out, "%.*f", decimals < 9 ? decimals : 9, value);
    else
        add_whole(out, value);
}

static void add_quantity(struct text *out, double value, const char *unit, int most_thousands)
{
    static const char *const prefixes[] = {"µ", "m", "", "k", "M", "G", "T"};
    int thousands = value == 0 ? 0 : (int)floor(log10(fabs(value) * 1.00005) / 3);
    thousands = thousands < -2 ? -2 : thousands > most_thousands ? most_thousands : thousands;
    add_digits(out, value / pow(1000, thousands), 4);
    text_printf(out, "&nbsp;%s%s", prefixes[thousands + 2], unit);
}

static void add_duration(struct text *out, double time_s)
{
    static const struct {
        double size_s, part_s;
        const char *unit, *part;
    } units[] = {{86400, 3600, "d", "h"}, {3600, 60, "h", "min"}, {60, 1, "min", "s"}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double rounded_s = round(time_s / units[i].part_s) * units[i].part_s;
        if (time_s < units[i].size_s)
            continue;
        text_printf(out, "%.0f&nbsp;%s", floor(rounded_s / units[i].size_s), units[i].unit);
        if (fmod(rounded_s, units[i].size_s) > 0)
            text_printf(out, "&nbsp;%.0f&nbsp;%s",
                        fmod(rounded_s, units[i].size_s) / units[i].part_s, units[i].part);
        return;
    }
    bool brief = time_s > 0 && time_s < 0.9995;
    text_printf(out, "%.3g&nbsp;%s", time_s * (brief ? 1e3 : 1), brief ? "ms" : "s");
}

static void add_date(struct text *out, double unix_s)
{
    time_t whole_s = (time_t)fmax(0, fmin(unix_s, 1e11));
    struct tm utc = {0};
    char words[64];
    gmtime_r(&whole_s, &utc);
    text_add_bytes(out, words, strftime(words, sizeof words, "%Y-%m-%d %H:%M:%S UTC", &utc));
}

static void add_bound(struct text *out, double percent)
{
    double scale = percent <= 0.99 ? 100 : percent <= 9.9 ? 10 : 1;
    text_printf(out, "±%.*f%%", (int)log10(scale), fmax(1, ceil(percent * scale - 1e-6)) / scale);
}

static void add_figure(struct text *out, char kind, double value)
{
    if (!isfinite(value)) {
        text_add(out, kind == 'b' ? "" : "–");
        return;
    }
    switch (kind) {
    case 'n':
        add_whole(out, value);
        break;
    case 'p':
        text_printf(out, "%.1f%%", 100 * value);
        break;
    case 'e':
        add_bound(out, 100 * value);
        break;
    case 'b':
        text_printf(out, "<span class=\"bar\"><i style=\"width:%.1f%%\"></i></span>",
                    100 * fmax(0, fmin(value, 1)));
        break;
    case 't':
        add_duration(out, value);
        break;
    case 'd':
        add_date(out, value);
        break;
    case 'J':
        add_quantity(out, value, "J", 4);
        break;
    case 'W':
        add_quantity(out, value, "W", 4);
        break;
    case 'h':
        add_quantity(out, value, "Wh", 4);
        break;
    case 'G':
        add_quantity(out, value, "g", 1);
        break;
    default:
        add_digits(out, value, 4);
    }
}

void markup(struct text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *at; (at = strchr(format, '%')); format = at + 2) {
        text_add_bytes(out, format, (size_t)(at - format));
        if (at[1] == 's' || at[1] == 'm')
            (at[1] == 's' ? add_escaped : text_add)(out, va_arg(arguments, const char *));
        else if (at[1] == 'z')
            add_whole(out, (double)va_arg(arguments, size_t));
        else
            add_figure(out, at[1], va_arg(arguments, double));
    }
    text_add(out, format);
    va_end(arguments);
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
