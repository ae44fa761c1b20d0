#include "base/numbers.h"

#include "base/ascii.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

static locale_t locale;

/* glibc and musl allocate nothing for this locale, so the call cannot fail there. */
static void make_locale(void)
{
    locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_locale);
    return locale;
}

double number_parse(const char *string, char **end)
{
    return strtod_l(string, end, c_locale());
}

bool amount_parse(const char *string, double *amount)
{
    char *end = NULL;
    double value = number_parse(string, &end);
    if (*end || !isnormal(value) || value < 0)
        return false;
    *amount = value;
    return true;
}

bool count_parse(const char *string, uint64_t most, uint64_t *count)
{
    char *end = NULL;
    uint64_t value = strtoull(string, &end, 10);
    if (!is_digit(*string) || *end || value < 1 || value > most)
        return false;
    *count = value;
    return true;
}
