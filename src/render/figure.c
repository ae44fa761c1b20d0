#include "render/figure.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_DECIMALS = 12 };

__attribute__((format(printf, 2, 3))) static struct figure if_known(double value,
                                                                    const char *format, ...)
{
    struct figure made = {""};
    va_list arguments;
    va_start(arguments, format);
    if (isfinite(value))
        vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

int figure_decimals(double value, int digits, int least)
{
    if (!isnormal(value))
        return least;
    return (int)fmax(least, fmin(digits - 1 - floor(log10(fabs(value))), MOST_DECIMALS));
}

struct figure figure_fixed(double value, int decimals, const char *unit)
{
    /* Only a damaged record has a figure so large that its digits would not fit. */
    return fabs(value) < 1e24 ? if_known(value, "%.*f%s", decimals, value, unit)
                              : if_known(value, "%.3e%s", value, unit);
}

static struct figure with_unit(double value, int decimals, const char *prefix, const char *unit)
{
    return if_known(value, "%s%s%s%s", figure_fixed(value, decimals, "").text, *unit ? " " : "",
                    prefix, unit);
}

struct figure figure(double value, const char *unit)
{
    bool is_count = !*unit && value == floor(value);
    return with_unit(value, is_count ? 0 : figure_decimals(value, 4, 0), "", unit);
}

struct figure figure_prefixed(double value, const char *unit)
{
    static const char *const prefixes[] = {"µ", "m", "", "k", "M", "G", "T"};
    /* The factor takes a value that would round up to 1000 on to the next prefix. */
    double thousands = isnormal(value) ? floor(log10(fabs(value) * 1.00005) / 3) : 0;
    thousands = fmax(-2, fmin(thousands, strcmp(unit, "g") == 0 ? 1 : 4));
    value /= pow(1000, thousands);
    return with_unit(value, figure_decimals(value, 4, 0), prefixes[(int)thousands + 2], unit);
}

struct figure figure_beside(double value, double scale, const char *unit)
{
    double factor = scale > 0 && scale < 1 ? 1000 : 1;
    return with_unit(value * factor, figure_decimals(scale * factor, 4, 0), factor > 1 ? "m" : "",
                     unit);
}

struct figure figure_count(double value)
{
    if (!(fabs(value) >= 999.5 && fabs(value) < 1e18))
        return figure_fixed(value, 0, "");
    value = round(value);
    return if_known(value, "%s,%03.0f", figure_count(trunc(value / 1000)).text,
                    fabs(fmod(value, 1000)));
}

struct figure figure_duration(double time_s)
{
    static const struct {
        double size_s, part_s;
        const char *unit, *part;
    } units[] = {{86400, 3600, "d", "h"}, {3600, 60, "h", "min"}, {60, 1, "min", "s"}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (time_s < units[i].size_s)
            continue;
        double rounded_s = round(time_s / units[i].part_s) * units[i].part_s;
        double parts = fmod(rounded_s, units[i].size_s) / units[i].part_s;
        return if_known(time_s, "%s%s%s",
                        with_unit(floor(rounded_s / units[i].size_s), 0, "", units[i].unit).text,
                        parts > 0 ? " " : "",
                        with_unit(parts > 0 ? parts : NAN, 0, "", units[i].part).text);
    }
    bool brief = time_s > 0 && time_s < 0.9995;
    return if_known(time_s, "%.3g %s", time_s * (brief ? 1e3 : 1), brief ? "ms" : "s");
}

/* A share that rounds to zero has no minus sign. */
static double percent(double share)
{
    return fabs(share) < 0.0005 ? 0 : 100 * share;
}

struct figure figure_share(double share)
{
    return figure_fixed(percent(share), 1, "%");
}

struct figure figure_change(double share)
{
    return if_known(share, "%s%s", percent(share) < 0 ? "" : "+", figure_share(share).text);
}

double bound_rounded(double bound, int decimals)
{
    double scale = pow(10, decimals);
    return ceil(bound * scale * (1 - 1e-12)) / scale;
}

struct figure figure_bound(double bound, const char *unit)
{
    int decimals = figure_decimals(bound, 2, 0);
    return if_known(bound, "+/-%s",
                    figure_fixed(bound_rounded(bound, decimals), decimals, unit).text);
}

struct figure figure_or_dash(struct figure known)
{
    return *known.text ? known : (struct figure){"-"};
}

void figure_add_field(struct text *out, const char *key, double value, int decimals,
                      const char *unit)
{
    if (isfinite(value))
        text_printf(out, " %s:%s", key, figure_fixed(value, decimals, unit).text);
}
