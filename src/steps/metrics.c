#include "steps/ascii.h"
#include "steps/scanner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT_MAX_BYTES 4
#define DIGITS_MAX 40
#define EXPONENT_LIMIT 100000

/* Counters, and the figures that joules itself adds to a line. */
static const char *const ignored_keys[] = {
    "step",      "iter",       "iteration", "warmup_step",   "epoch_step", "energy",
    "avg_power", "peak_power", "samples",   "matcha_energy", "total",      "duration",
};

struct cursor {
    const char *at;
    const char *end;
};

static char peek(const struct cursor *cursor, size_t ahead)
{
    return (size_t)(cursor->end - cursor->at) > ahead ? cursor->at[ahead] : '\0';
}

static void skip_blanks(struct cursor *cursor)
{
    while (is_blank(peek(cursor, 0)))
        cursor->at++;
}

/* A number as significant digits and a power of ten. */
struct decimal {
    char digits[DIGITS_MAX + sizeof "e-2147483648"];
    size_t digit_count;
    long exponent;
};

static void take_digits(struct cursor *cursor, struct decimal *decimal, bool is_fraction)
{
    for (; is_digit(peek(cursor, 0)); cursor->at++) {
        decimal->exponent -= is_fraction;
        if (decimal->digit_count == DIGITS_MAX)
            decimal->exponent++;
        else if (decimal->digit_count > 0 || *cursor->at != '0')
            decimal->digits[decimal->digit_count++] = *cursor->at;
    }
}

static long take_exponent(struct cursor *cursor)
{
    char sign = peek(cursor, 1);
    size_t digits_at = sign == '-' || sign == '+' ? 2 : 1;
    if (to_lower(peek(cursor, 0)) != 'e' || !is_digit(peek(cursor, digits_at)))
        return 0;
    long exponent = 0;
    for (cursor->at += digits_at; is_digit(peek(cursor, 0)); cursor->at++)
        if (exponent < EXPONENT_LIMIT)
            exponent = exponent * 10 + (*cursor->at - '0');
    return sign == '-' ? -exponent : exponent;
}

static double decimal_value(struct decimal *decimal)
{
    /* Both operands are exact here, so one operation rounds correctly. */
    if (decimal->digit_count <= 15 && labs(decimal->exponent) <= 22) {
        double value = 0;
        double scale = 1;
        for (size_t i = 0; i < decimal->digit_count; i++)
            value = value * 10 + (decimal->digits[i] - '0');
        for (long i = labs(decimal->exponent); i > 0; i--)
            scale *= 10;
        return decimal->exponent < 0 ? value / scale : value * scale;
    }
    /* With no decimal point, strtod() does not depend on the locale. */
    snprintf(decimal->digits + decimal->digit_count, sizeof decimal->digits - decimal->digit_count,
             "e%d", (int)decimal->exponent);
    return strtod(decimal->digits, NULL);
}

static bool at_thousands(const struct cursor *cursor)
{
    return peek(cursor, 0) == ',' && is_digit(peek(cursor, 1)) && is_digit(peek(cursor, 2)) &&
           is_digit(peek(cursor, 3)) && !is_digit(peek(cursor, 4));
}

static bool take_number(struct cursor *cursor, double *value)
{
    bool is_negative = peek(cursor, 0) == '-';
    if (!is_digit(peek(cursor, is_negative)))
        return false;
    cursor->at += is_negative;

    struct decimal decimal = {.digit_count = 0};
    take_digits(cursor, &decimal, false);
    for (bool grouped = decimal.digit_count <= 3; grouped && at_thousands(cursor);) {
        cursor->at++;
        take_digits(cursor, &decimal, false);
    }
    if (peek(cursor, 0) == ':' && is_digit(peek(cursor, 1)))
        return false; /* A time of day, or a duration. */
    if (peek(cursor, 0) == '.' && is_digit(peek(cursor, 1))) {
        cursor->at++;
        take_digits(cursor, &decimal, true);
    }
    decimal.exponent += take_exponent(cursor);
    *value = is_negative ? -decimal_value(&decimal) : decimal_value(&decimal);
    return isfinite(*value);
}

/* Appends the letters and digits up to `end`, with one '_' before each run. False if too long. */
static bool append_words(char *name, const char *at, const char *end)
{
    size_t length = strlen(name);
    bool needs_joint = length > 0;
    for (; at < end; at++) {
        if (!is_letter(*at) && !is_digit(*at)) {
            needs_joint = length > 0;
            continue;
        }
        if (length + needs_joint + 1 >= STEP_METRIC_NAME_BYTES)
            return false;
        if (needs_joint)
            name[length++] = '_';
        name[length++] = to_lower(*at);
        needs_joint = false;
    }
    name[length] = '\0';
    return true;
}

static bool is_ignored(const char *key)
{
    for (size_t i = 0; i < sizeof ignored_keys / sizeof ignored_keys[0]; i++)
        if (key[0] == ignored_keys[i][0] && strcmp(key, ignored_keys[i]) == 0)
            return true;
    return false;
}

/* Takes the pair whose key is at the cursor. It moves past the key even if there is no pair. */
static bool take_pair(struct cursor *cursor, char quote, struct step_metric *metric)
{
    const char *key = cursor->at;
    for (char c = *key; is_letter(c) || is_digit(c) || c == '_' || c == '.' || (quote && c == '/');
         c = peek(cursor, 0))
        cursor->at++;
    const char *key_end = cursor->at;
    bool is_source_file = key_end - key > 3 && memcmp(key_end - 3, ".py", 3) == 0;
    if (is_source_file || (quote && peek(cursor, 0) != quote))
        return false;
    cursor->at += quote != '\0';

    skip_blanks(cursor);
    if (peek(cursor, 0) != ':' && peek(cursor, 0) != '=')
        return false;
    cursor->at++;
    skip_blanks(cursor);
    if (!take_number(cursor, &metric->value))
        return false;

    const char *unit = cursor->at;
    while (cursor->at - unit < UNIT_MAX_BYTES &&
           (is_letter(peek(cursor, 0)) || peek(cursor, 0) == '%'))
        cursor->at++;
    metric->name[0] = '\0';
    return append_words(metric->name, key, key_end) && !is_ignored(metric->name) &&
           append_words(metric->name, unit, cursor->at);
}

static bool is_duplicate(const struct step_metric *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(metrics[i].name, metrics[count].name) == 0)
            return true;
    return false;
}

size_t step_metrics(const char *text, size_t text_bytes, struct step_metric *metrics,
                    size_t capacity)
{
    struct cursor cursor = {text, text + text_bytes};
    bool has_brace = memchr(text, '{', text_bytes) != NULL;
    size_t count = 0;

    while (cursor.at < cursor.end && count < capacity) {
        char before = cursor.at == text ? ' ' : cursor.at[-1];
        char quote = has_brace && (before == '\'' || before == '"') ? before : '\0';
        bool may_start_key = quote || is_blank(before) || before == ',' || before == '(' ||
                             before == '[' || before == '{';
        if (!may_start_key || !is_letter(*cursor.at))
            cursor.at++;
        else if (take_pair(&cursor, quote, &metrics[count]) && !is_duplicate(metrics, count))
            count++;
    }
    return count;
}
