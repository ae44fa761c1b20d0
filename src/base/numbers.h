/* Reads numbers with a decimal point, whatever locale the host program has set. */
#ifndef JOULES_BASE_NUMBERS_H
#define JOULES_BASE_NUMBERS_H

#include <locale.h>
#include <stdbool.h>
#include <stdint.h>

/* The "C" locale, for uselocale(). It is never freed. */
locale_t c_locale(void);

/* strtod() in that locale. */
double number_parse(const char *string, char **end);

/* Reads a finite number above 0, such as "4096" or "1.5e6", whatever the locale. */
bool amount_parse(const char *string, double *amount);

/* Reads a whole number from 1 to `most`, which is at most INT64_MAX. */
bool count_parse(const char *string, uint64_t most, uint64_t *count);

#endif
