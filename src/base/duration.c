#include "base/duration.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const struct {
    const char *suffix;
    double ns;
} units[] = {{"", 1e9},   {"us", 1e3},   {"ms", 1e6},   {"s", 1e9},
             {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};

bool duration_parse(const char *string, int64_t *duration_ns)
{
    /* Not strtod(): the host program's locale may want a decimal comma. */
    double value = 0, place = 1;
    for (; isdigit((unsigned char)*string); string++)
        value = value * 10 + (*string - '0');
    if (*string == '.')
        for (string++; isdigit((unsigned char)*string); string++) {
            place /= 10;
            value += (*string - '0') * place;
        }
    while (*string == ' ')
        string++;

    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double ns = value * units[i].ns + 0.5;
        if (strcasecmp(string, units[i].suffix) == 0 && ns >= 1 && ns < 1e18) {
            *duration_ns = (int64_t)ns;
            return true;
        }
    }
    return false;
}

bool amount_parse(const char *string, double *amount)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    locale_t own = uselocale(plain);
    char *end = NULL;
    double value = strtod(string, &end);
    uselocale(own);
    freelocale(plain);
    if (*end || !isnormal(value) || value < 0)
        return false;
    *amount = value;
    return true;
}

bool count_parse(const char *string, uint64_t most, uint64_t *count)
{
    char *end = NULL;
    uint64_t value = strtoull(string, &end, 10);
    if (!isdigit((unsigned char)*string) || *end || value < 1 || value > most)
        return false;
    *count = value;
    return true;
}
