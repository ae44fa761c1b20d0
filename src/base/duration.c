#include "base/duration.h"

#include "base/numbers.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *suffix;
    double ns;
} units[] = {{"", 1e9},   {"us", 1e3},   {"ms", 1e6},   {"s", 1e9},
             {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};

bool duration_parse(const char *string, int64_t *duration_ns)
{
    char *end = NULL;
    double value = number_parse(string, &end);
    if (end != string + strspn(string, "0123456789.")) /* No sign, exponent or word. */
        return false;
    const char *suffix = end + strspn(end, " ");
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double ns = value * units[i].ns + 0.5;
        if (strcasecmp(suffix, units[i].suffix) == 0 && ns >= 1 && ns < 1e18) {
            *duration_ns = (int64_t)ns;
            return true;
        }
    }
    return false;
}
