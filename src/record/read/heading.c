#include "record/read/parse.h"

#include "carbon/cells.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct word {
    const char *bytes;
    size_t length;
};

static bool is(struct word word, const char *name)
{
    return word.length == strlen(name) && memcmp(word.bytes, name, word.length) == 0;
}

enum row_type row_type_named(const char *name, size_t length)
{
    static const char *const names[] = {"sample",        "step",        "window",  "phase",
                                        "session_start", "session_end", "readings"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (is((struct word){name, length}, names[i]))
            return 1 << i;
    return 0;
}

double stamp_unix_s(const char *stamp, size_t length)
{
    char copy[STAMP_BYTES] = {0};
    if (length == 0 || length >= sizeof copy)
        return NAN;
    memcpy(copy, stamp, length);
    struct stamp whole;
    if (!stamp_from_cell(copy, &whole) || whole.day_first_s != whole.month_first_s)
        return NAN;
    const char *clock = strchr(copy, ':'), *point = clock ? strchr(clock, '.') : NULL;
    return (double)whole.day_first_s + (point ? fmod(strtod(point, NULL), 1) : 0);
}

/* Passes one mark and the blanks after it. The line is known to end with a brace. */
static bool pass(const char **at, const char *end, char mark)
{
    if (*at >= end || **at != mark)
        return false;
    for (++*at; **at == ' ';)
        ++*at;
    return true;
}

/* Only a string with no escape. */
static bool pass_string(const char **at, const char *end, struct word *word)
{
    if (**at != '"')
        return false;
    const char *close = *at + 1 + strcspn(*at + 1, "\"\\\n");
    *word = (struct word){*at + 1, (size_t)(close - *at - 1)};
    if (!pass(&close, end, '"'))
        return false;
    *at = close;
    return true;
}

static void keep_string(struct heading *heading, struct word key, struct word value)
{
    if (is(key, "type")) {
        heading->type = row_type_named(value.bytes, value.length);
    } else if (is(key, "run_id")) {
        heading->run_id = value.bytes;
        heading->run_id_length = value.length;
    } else if (is(key, "session")) {
        heading->session = value.bytes;
        heading->session_length = value.length;
    } else if (is(key, "ts")) {
        heading->stamp = value.bytes;
        heading->stamp_length = value.length;
    }
}

static double *figure_named(struct heading *heading, struct word key)
{
    return is(key, "rank")         ? &heading->rank
           : is(key, "part")       ? &heading->takeover
           : is(key, "elapsed_s")  ? &heading->elapsed_s
           : is(key, "step_gap")   ? &heading->step_gap
           : is(key, "energy_j")   ? &heading->energy_j
           : is(key, "duration_s") ? &heading->duration_s
                                   : NULL;
}

struct heading heading_unknown(void)
{
    return (struct heading){
        .rank = NAN, .elapsed_s = NAN, .step_gap = NAN, .energy_j = NAN, .duration_s = NAN};
}

bool heading_peek(const struct line *line, unsigned wanted_types, struct heading *heading)
{
    *heading = heading_unknown();
    const char *at = line->bytes, *end = at + line->length - 1;
    if (!line->finished || *end != '}' || !pass(&at, end, '{'))
        return false;
    struct word key, value;
    while (pass_string(&at, end, &key) && pass(&at, end, ':')) {
        if (pass_string(&at, end, &value)) {
            keep_string(heading, key, value);
            if (heading->type & ~wanted_types)
                return true;
        } else {
            double *figure = figure_named(heading, key);
            bool is_integer;
            if (figure && is_digit(*at) &&
                (!(at = number_scan(at, figure, &is_integer)) || *figure > 1e18))
                return false;
            while (is_digit(*at) || is_letter(*at) || *at == '.' || *at == '-' || *at == '+')
                at++;
        }
        if (!pass(&at, end, ','))
            break;
    }
    if (!heading->run_id || !heading->stamp)
        return false;
    return heading->type & (ROW_SAMPLE | ROW_READINGS)
               ? !isnan(heading->elapsed_s)
               : (heading->type & (ROW_STEP | ROW_WINDOW)) && !isnan(heading->duration_s);
}
