/*
 * strtod() and strptime() do the reading. What they cannot know is which marks a writer chose, so a
 * number or a date is first copied in a plain form: "1.234,5" as "1234.5", and "Sat, 1st March 25"
 * as "1/Mar/2025/".
 */
#include "carbon/cells.h"

#include "base/numbers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { FIRST_YEAR = 1971, LAST_YEAR = 2200, DAY_S = 86400, PLAIN_SIZE = 128 };

static bool is_mark(const char *at)
{
    return (*at == '.' || *at == ',') && is_digit(at[1]);
}

static const char *skip_digits(const char *at)
{
    return at + strspn(at, DIGITS);
}

const char *decimal_parse(const char *string, struct decimal *number)
{
    *number = (struct decimal){0};
    const char *start = string + (*string == '+'), *end = skip_digits(start), *mark = NULL;
    bool may_group = end - start <= 3 && start + strspn(start, "0") < end;
    if (may_group && (*end == ' ' || *end == '\'') && strspn(end + 1, DIGITS) == 3) {
        end += 4;
        may_group = false;
    }
    if (is_mark(end)) {
        mark = end;
        end = skip_digits(mark + 1);
        number->doubtful = may_group && end - mark == 4;
    }
    if (number->doubtful && is_mark(end) && *end != *mark) {
        mark = end;
        end = skip_digits(mark + 1);
        number->doubtful = false;
    }
    if (end > start && to_lower(*end) == 'e' && is_digit(end[1 + is_sign(end[1])])) {
        end = skip_digits(end + 2);
        number->doubtful = false;
    }
    if (end == start || end - start >= PLAIN_SIZE)
        return NULL;

    char plain[PLAIN_SIZE] = "", *to = plain;
    for (const char *at = start; at < end; at++)
        if (at == mark)
            *to++ = '.';
        else if (!strchr(" '.,", *at))
            *to++ = *at;
    number->mark = (char)(mark ? *mark : 0);
    number->value = number_parse(plain, NULL);
    return isfinite(number->value) ? end : NULL;
}

/* ---- Times ---- */

/* strptime() with English names. */
static const char *read_as(const char *at, const char *format, struct tm *fields)
{
    locale_t own = uselocale(c_locale());
    *fields = (struct tm){0};
    const char *end = strptime(at, format, fields);
    uselocale(own);
    return end;
}

static const char *skip_letters(const char *at)
{
    while (is_letter(*at))
        at++;
    return at;
}

static bool is_ordinal_ending(const char *at)
{
    for (const char *ending = "stndrdth"; *ending; ending += 2)
        if (strncasecmp(at, ending, 2) == 0)
            return at[2] == ' ' || at[2] == ',';
    return false;
}

/* Copies a date's three fields, or its eight digits. Returns what follows; NULL if it is no date.
 */
static const char *copy_date(const char *at, char plain[PLAIN_SIZE])
{
    if (is_letter(*at) && read_as(at, "%a", &(struct tm){0}))
        at = skip_letters(at);
    bool year_first = false;
    for (int i = 0, length = 0; i < 3; i++) {
        at += strspn(at, i ? "-/., " : ", ");
        size_t digits = strspn(at, DIGITS);
        if (digits > 8 || (digits == 0 && skip_letters(at) - at < 3))
            return NULL;
        year_first |= i == 0 && digits == 4;
        bool is_short_year = i == 2 && !year_first && digits == 2;
        length += snprintf(plain + length, (size_t)(PLAIN_SIZE - length), "%s%.*s/",
                           is_short_year ? "20" : "", digits ? (int)digits : 3, at);
        at = digits ? at + digits : skip_letters(at);
        if (digits == 8)
            break;
        at += i < 2 && is_ordinal_ending(at) ? 2 : 0;
    }
    return at;
}

/* `order` is the format to take for a date such as 01/02/2025. */
static int64_t moment_s(const char *plain, const char *order, double of_day_s)
{
    const char *const formats[] = {"%Y/%m/%d/", order,       "%Y/%b/%d/",
                                   "%d/%b/%Y/", "%b/%d/%Y/", "%Y%m%d/"};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        struct tm date;
        const char *end = read_as(plain, formats[i], &date);
        if (!end || *end || date.tm_year + 1900 < FIRST_YEAR || date.tm_year + 1900 > LAST_YEAR)
            continue;
        int day = date.tm_mday;
        int64_t time_s = timegm(&date) + (int64_t)of_day_s;
        return date.tm_mday == day ? time_s : STAMP_NONE; /* It turns 30 February into March. */
    }
    return STAMP_NONE;
}

static bool take_word(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, " ");
    if (strncasecmp(start, word, strlen(word)) != 0)
        return false;
    *at = start + strlen(word);
    return true;
}

/* NaN for what is no time of day. That includes 24:00, which shows that periods end at their times.
 */
static double take_clock_s(const char **at)
{
    size_t digits = strspn(*at, DIGITS);
    *at += digits == 3 && **at == '0'; /* An hour such as 007. */
    const char *const formats[] = {digits == 6 ? "%H%M%S" : "%H:%M:%S",
                                   digits == 4 ? "%H%M" : "%H:%M", "%H"};
    for (size_t i = 0; digits > 0 && i < sizeof formats / sizeof *formats; i++) {
        struct tm clock;
        const char *end = read_as(*at, formats[i], &clock);
        if (!end)
            continue;
        *at = i == 0 && digits <= 2 && is_mark(end) ? skip_digits(end + 1) : end;
        int time_s = clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec;
        return clock.tm_sec <= 60 && time_s < DAY_S ? (double)time_s : NAN;
    }
    return NAN;
}

/* The time of day in UTC, which may lie outside the day. */
static double take_time_s(const char **at, bool *zoned)
{
    *at += strspn(*at, " ,Tt_");
    double time_s = is_digit(**at) ? take_clock_s(at) : 0;
    bool afternoon = take_word(at, "pm");
    if (afternoon || take_word(at, "am"))
        time_s = time_s < 13 * 3600 ? fmod(time_s, DAY_S / 2.0) + afternoon * DAY_S / 2.0 : NAN;
    *zoned = take_word(at, "z") || take_word(at, "utc") || take_word(at, "gmt");
    bool behind = take_word(at, "-");
    if (behind || take_word(at, "+")) {
        time_s += take_clock_s(at) * (behind ? 1 : -1);
        *zoned = true;
    }
    return time_s;
}

/* A spreadsheet's days, or Unix seconds or milliseconds. Their ranges around now do not overlap. */
static bool parse_count(const char *string, struct stamp *stamp)
{
    struct decimal number;
    const char *end = decimal_parse(string, &number);
    if (!end || *end)
        return false;
    double count = number.value, time_s = NAN;
    if (count >= 36526 && count < 73051) /* Days since 1899-12-30, stored to about a second. */
        time_s = round((count - 25569) * 24 * 60) * 60;
    else if (count >= 1e9 && count < 2e9)
        time_s = count;
    else if (count >= 1e12 && count < 4e12)
        time_s = count / 1e3;
    if (!isnan(time_s))
        *stamp = (struct stamp){(int64_t)time_s, (int64_t)time_s, count >= 1e9};
    return !isnan(time_s);
}

bool stamp_from_cell(const char *string, struct stamp *stamp)
{
    if (parse_count(string, stamp))
        return true;
    char date[PLAIN_SIZE];
    const char *at = copy_date(string, date);
    if (!at)
        return false;
    double time_s = take_time_s(&at, &stamp->zoned);
    if (isnan(time_s) || at[strspn(at, " ")])
        return false;
    stamp->day_first_s = moment_s(date, "%d/%m/%Y/", time_s);
    stamp->month_first_s = moment_s(date, "%m/%d/%Y/", time_s);
    return stamp->day_first_s != STAMP_NONE || stamp->month_first_s != STAMP_NONE;
}
