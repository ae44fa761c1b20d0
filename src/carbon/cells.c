#include "carbon/cells.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { FIRST_YEAR = 1971, LAST_YEAR = 2200, DAY_S = 86400 };

/* Adds up to 40 digits to *value, and returns how many there were. */
static int take_digits(const char **at, double *value)
{
    int count = 0;
    for (; is_digit(**at) && count < 40; ++*at, count++)
        *value = *value * 10 + (**at - '0');
    return count;
}

static bool is_mark(const char *at)
{
    return (*at == '.' || *at == ',') && is_digit(at[1]);
}

const char *decimal_parse(const char *string, struct decimal *number)
{
    *number = (struct decimal){0};
    const char *at = string + (*string == '+');
    int whole = take_digits(&at, &number->value), places = 0;
    bool may_group = whole >= 1 && whole <= 3 && number->value > 0;
    if (may_group && (*at == ' ' || *at == '\'') && strspn(at + 1, "0123456789") == 3) {
        at++;
        take_digits(&at, &number->value);
        may_group = false;
    }
    if (is_mark(at)) {
        number->mark = *at++;
        places = take_digits(&at, &number->value);
        number->doubtful = may_group && places == 3;
    }
    if (number->doubtful && is_mark(at) && *at != number->mark) {
        number->mark = *at++;
        places = take_digits(&at, &number->value);
        number->doubtful = false;
    }
    double exponent = 0;
    if ((*at == 'e' || *at == 'E') && is_digit(at[1 + (at[1] == '-' || at[1] == '+')])) {
        bool negative = *++at == '-';
        at += !is_digit(*at);
        take_digits(&at, &exponent);
        exponent = negative ? -exponent : exponent;
        number->doubtful = false;
    }
    exponent -= places;
    number->value =
        exponent < 0 ? number->value / pow(10, -exponent) : number->value * pow(10, exponent);
    return whole + places > 0 && isfinite(number->value) ? at : NULL;
}

/* ---- Times ---- */

static int64_t midnight_s(double year, double month, double day)
{
    year += year < 100 ? 2000 : 0;
    if (year < FIRST_YEAR || year > LAST_YEAR || month < 1 || month > 12 || day < 1 || day > 31)
        return STAMP_NONE;
    struct tm date = {.tm_year = (int)year - 1900, .tm_mon = (int)month - 1, .tm_mday = (int)day};
    int64_t time_s = timegm(&date);
    return date.tm_mday == (int)day ? time_s : STAMP_NONE;
}

/* The position, from 1, of the three-letter name with which a word begins; or 0. */
static int take_name(const char **at, const char *names)
{
    for (int i = 0; names[3 * i]; i++)
        if (strncasecmp(*at, names + 3 * i, 3) == 0) {
            while (is_letter(**at))
                ++*at;
            return i + 1;
        }
    return 0;
}

static bool take_word(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, " ");
    if (strncasecmp(start, word, strlen(word)) != 0)
        return false;
    *at = start + strlen(word);
    return true;
}

static bool take_date(const char **at, struct stamp *stamp)
{
    double parts[3] = {0};
    int digits[3] = {0}, named = -1;
    take_name(at, "montuewedthufrisatsun");
    for (int i = 0; i < 3; i++) {
        *at += strspn(*at, i ? "-/., " : ", ");
        if ((digits[i] = take_digits(at, &parts[i])) == 8 && i == 0) {
            stamp->day_first_s = stamp->month_first_s = midnight_s(
                floor(parts[0] / 1e4), fmod(floor(parts[0] / 100), 100), fmod(parts[0], 100));
            return true;
        }
        if (digits[i] == 0) {
            if (named >= 0 || !(parts[i] = take_name(at, "janfebmaraprmayjunjulaugsepoctnovdec")))
                return false;
            named = i;
        } else if (i < 2) {
            take_name(at, "st nd rd th st,nd,rd,th,");
        }
    }
    if (digits[0] == 4) {
        stamp->day_first_s = stamp->month_first_s = midnight_s(parts[0], parts[1], parts[2]);
        return true;
    }
    stamp->day_first_s = midnight_s(parts[2], parts[named != 0], parts[named == 0]);
    stamp->month_first_s =
        named >= 0 ? stamp->day_first_s : midnight_s(parts[2], parts[0], parts[1]);
    return digits[2] == 2 || digits[2] == 4;
}

/* Reads H, H:M, H:M:S, HHMM or HHMMSS as seconds; NaN for anything else, and for 24:00,
 * which shows that a table gives the ends of its periods. */
static double take_clock_s(const char **at)
{
    double parts[3] = {0}, fraction = 0;
    int digits = take_digits(at, &parts[0]);
    if (digits == 4 || digits == 6) {
        double packed = parts[0] * (digits == 4 ? 100 : 1);
        parts[0] = floor(packed / 1e4);
        parts[1] = fmod(floor(packed / 100), 100);
        parts[2] = fmod(packed, 100);
    }
    for (int i = 1; i < 3 && digits <= 2 && **at == ':' && is_digit((*at)[1]); i++) {
        ++*at;
        take_digits(at, &parts[i]);
        if (i == 2 && is_mark(*at)) {
            ++*at;
            take_digits(at, &fraction);
        }
    }
    double time_s = parts[0] * 3600 + parts[1] * 60 + parts[2];
    return digits > 0 && parts[1] < 60 && parts[2] <= 60 && time_s < DAY_S ? time_s : NAN;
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

/* Each range spans some decades around now, and they do not overlap. */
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
    if (!take_date(&string, stamp))
        return false;
    double time_s = take_time_s(&string, &stamp->zoned);
    if (isnan(time_s) || string[strspn(string, " ")])
        return false;
    if (stamp->day_first_s != STAMP_NONE)
        stamp->day_first_s += (int64_t)time_s;
    if (stamp->month_first_s != STAMP_NONE)
        stamp->month_first_s += (int64_t)time_s;
    return stamp->day_first_s != STAMP_NONE || stamp->month_first_s != STAMP_NONE;
}
