/* Picks the figures, such as loss=2.3, out of a step's line. */
#include "base/ascii.h"
#include "base/numbers.h"
#include "steps/scanner.h"

#include <math.h>
#include <string.h>

#define UNIT_MAX_BYTES 4

/* Counters, and the figures that joules itself adds to a line. */
static const char *const ignored_keys[] = {
    "step",      "iter",       "iteration", "warmup_step",   "epoch_step", "energy",
    "avg_power", "peak_power", "samples",   "matcha_energy", "total",      "duration",
};

struct text_cursor {
    const char *at;
    const char *end;
};

static char peek(const struct text_cursor *cursor, size_t ahead)
{
    return (size_t)(cursor->end - cursor->at) > ahead ? cursor->at[ahead] : '\0';
}

static void skip_blanks(struct text_cursor *cursor)
{
    while (is_blank(peek(cursor, 0)))
        cursor->at++;
}

static void skip_digits(struct text_cursor *cursor)
{
    while (is_digit(peek(cursor, 0)))
        cursor->at++;
}

static bool at_thousands(const struct text_cursor *cursor)
{
    return peek(cursor, 0) == ',' && is_digit(peek(cursor, 1)) && is_digit(peek(cursor, 2)) &&
           is_digit(peek(cursor, 3)) && !is_digit(peek(cursor, 4));
}

/* strtod() needs a copy, since the text has no NUL and may set off thousands with commas. */
static double value_of(const char *at, const char *end)
{
    char plain[STEP_LINE_MAX_BYTES];
    size_t length = 0;
    for (; at < end && length + 1 < sizeof plain; at++)
        if (*at != ',')
            plain[length++] = *at;
    plain[length] = '\0';
    return at == end ? number_parse(plain, NULL) : NAN;
}

static bool take_number(struct text_cursor *cursor, double *value)
{
    const char *start = cursor->at;
    bool is_negative = peek(cursor, 0) == '-';
    if (!is_digit(peek(cursor, is_negative)))
        return false;
    cursor->at += is_negative;
    skip_digits(cursor);
    for (bool grouped = cursor->at - start <= 3 + is_negative; grouped && at_thousands(cursor);)
        cursor->at += strlen(",000");
    if (peek(cursor, 0) == ':' && is_digit(peek(cursor, 1)))
        return false; /* A time of day, or a duration. */
    if (peek(cursor, 0) == '.' && is_digit(peek(cursor, 1))) {
        cursor->at++;
        skip_digits(cursor);
    }
    if (to_lower(peek(cursor, 0)) == 'e' && is_digit(peek(cursor, 1 + is_sign(peek(cursor, 1))))) {
        cursor->at += 2;
        skip_digits(cursor);
    }
    *value = value_of(start, cursor->at);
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
static bool take_pair(struct text_cursor *cursor, char quote, struct step_metric *metric)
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
    struct text_cursor cursor = {text, text + text_bytes};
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
