/*
 * Lines are read one by one: titles and headings until the first row, and then rows. What one row
 * cannot settle is decided over all of them: the order of day and month, the decimal mark, and the
 * length of a period. A table that could be read in two ways is refused, with the way to fix it.
 */
#include "carbon/table.h"

#include "base/array.h"
#include "base/duration.h"
#include "base/timestamp.h"
#include "carbon/cells.h"
#include "carbon/columns.h"
#include "joules.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LIMIT_MIB = 64, MOST_TITLE_LINES = 200, LONGEST_QUOTE = 1000, HOUR_S = 3600 };
enum { YEAR_S = 366 * 24 * HOUR_S };

/* No table in kg/kWh or lb/kWh gets this high, and hardly any grid stays below it in g/kWh. */
#define LEAST_PEAK_G_PER_KWH 3.0

struct intensity_row {
    struct stamp stamp;
    int64_t time_s;
    double g_per_kwh;
    size_t line;
};

struct table_reader {
    struct columns columns;
    struct intensity_row *rows;
    size_t count, capacity;
    size_t line;
    const char *suspect; /* A line before the rows that has a time: a title, or a bad first row. */
    size_t suspect_line;
    bool all_zoned;
    bool title_says_local;
    double peak_g_per_kwh;
    /* For a point and for a comma: whether it is surely the decimal mark, and the first doubt. */
    bool sure[2];
    size_t doubtful_line[2];
    struct text *why;
};

static bool means_missing(const char *cell)
{
    static const char *const words[] = {"",    "-",  "na",   "n/a",  "#n/a",
                                        "nan", "nd", "null", "none", NULL};
    const char *const *word = words;
    while (*word && strcasecmp(cell, *word) != 0)
        word++;
    return *word != NULL;
}

static bool read_value(struct table_reader *reader, const char *line, double *g_per_kwh)
{
    const struct columns *columns = &reader->columns;
    char cell[CELL_SIZE];
    if (cell_at(line, columns->separator, columns->count, cell) && cell[0]) {
        text_printf(reader->why,
                    "line %zu has more cells than the heading; with decimal commas, separate the "
                    "cells by semicolons",
                    reader->line);
        return false;
    }
    cell_at(line, columns->separator, columns->value, cell);
    *g_per_kwh = NAN;
    if (means_missing(cell))
        return true;
    struct decimal number;
    const char *end = decimal_parse(cell, &number);
    *g_per_kwh = number.value * columns->scale;
    if (!end || *end || *g_per_kwh > MOST_G_PER_KWH) {
        text_printf(reader->why,
                    "line %zu: '%s' is not an intensity; give gCO2e/kWh from 0 to %.0f",
                    reader->line, cell, MOST_G_PER_KWH);
        return false;
    }
    bool comma = number.mark == ',';
    if (number.doubtful && *g_per_kwh * 1e3 <= MOST_G_PER_KWH) {
        if (!reader->doubtful_line[comma])
            reader->doubtful_line[comma] = reader->line;
    } else if (number.mark) {
        reader->sure[comma] = true;
    }
    return true;
}

/* Whether the line has a time, and no word in place of its intensity. */
static bool fits(const struct columns *columns, const char *line)
{
    char time[2 * CELL_SIZE], value[CELL_SIZE];
    struct stamp stamp;
    columns_time(columns, line, time);
    cell_at(line, columns->separator, columns->value, value);
    return columns->separator && stamp_from_cell(time, &stamp) && !is_letter(value[0]);
}

static int read_line(struct table_reader *reader, const char *line)
{
    struct columns *columns = &reader->columns;
    if (reader->count == 0 && reader->line <= MOST_TITLE_LINES) {
        /* A title may look like a heading, so the last one before the rows counts. */
        if (!fits(columns, line) && !columns_from_row(line, columns) &&
            columns_from_heading(line, columns)) {
            reader->title_says_local |= columns->time_unnamed && says_local_time(line);
            reader->suspect = NULL;
            return 0;
        }
        if (fits(columns, line))
            columns_find_clock(columns, line);
        else
            reader->title_says_local |= says_local_time(line);
    }
    if (!columns->separator)
        return 0;

    char time[2 * CELL_SIZE];
    struct intensity_row row = {.line = reader->line};
    columns_time(columns, line, time);
    if (!stamp_from_cell(time, &row.stamp)) {
        if (!is_digit(time[0]))
            return 0; /* A note, a total or the heading again. */
        text_printf(reader->why,
                    "line %zu: '%s' is not a time; write it as 2025-03-01 14:00, in UTC or with an "
                    "offset such as +01:00",
                    reader->line, time);
        return JOULES_EINVAL;
    }
    if (reader->count == 0 && !fits(columns, line)) {
        reader->suspect = line;
        reader->suspect_line = reader->line;
        return 0;
    }
    if (!read_value(reader, line, &row.g_per_kwh))
        return JOULES_EINVAL;
    reader->all_zoned &= row.stamp.zoned;
    reader->peak_g_per_kwh = fmax(reader->peak_g_per_kwh, row.g_per_kwh);

    if (!ARRAY_RESERVE(reader->rows, reader->capacity, reader->count + 1))
        return JOULES_ENOMEM;
    reader->rows[reader->count++] = row;
    return 0;
}

/* A quoted cell may hold line breaks. A stray quote must not swallow the file, hence the limit. */
static char *line_end(char *line)
{
    char *at = line;
    while (*(at += strcspn(at, "\"\r\n")) == '"') {
        char *close = memchr(at + 1, '"', strnlen(at + 1, LONGEST_QUOTE));
        at = close && (at == line || strchr(",;\t|\"", at[-1])) ? close + 1 : at + 1;
    }
    return at;
}

static int read_lines(struct table_reader *reader, char *at)
{
    int error = 0;
    at += strncmp(at, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (*at && !error) {
        char *line = at, *end = line_end(at);
        at = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        reader->line++;
        error = read_line(reader, line);
        for (; (line = strchr(line, '\n')); line++)
            reader->line++;
    }
    reader->line = reader->suspect_line;
    if (!error && reader->suspect && !read_value(reader, reader->suspect, &(double){0}))
        error = JOULES_EINVAL;
    return error;
}

static bool check_ambiguities(const struct table_reader *reader)
{
    const struct columns *columns = &reader->columns;
    bool point_is_usual = columns->separator != ';' && !reader->sure[1];
    size_t doubtful_line = reader->sure[1] ? 0 : reader->doubtful_line[1];
    if (!reader->sure[0] && !point_is_usual && reader->doubtful_line[0])
        doubtful_line = reader->doubtful_line[0];
    bool may_be_local =
        columns->is_often_local || columns->clock != columns->time || reader->title_says_local;

    if (reader->count == 0)
        text_add(reader->why, "it has no row with a time and an intensity; give a CSV file with "
                              "the headings 'datetime' and 'intensity'");
    else if (columns->fault)
        text_add(reader->why, columns->fault);
    else if (columns->rival != columns->value)
        text_printf(reader->why, "columns %zu and %zu could each be the intensity; keep one",
                    columns->value + 1, columns->rival + 1);
    else if (columns->says_other_zone && !reader->all_zoned)
        text_add(reader->why, "its heading says that the times are not in UTC; convert them, or "
                              "give each an offset such as +01:00");
    else if (columns->says_end)
        text_add(reader->why,
                 "its heading says that the times are the ends of periods; give their starts");
    else if (may_be_local && !reader->all_zoned && !columns->says_utc)
        text_add(reader->why, "its times name no zone, and tables of its form are often in local "
                              "time; give each time an offset such as +01:00, or, if they are in "
                              "UTC, add (UTC) to their heading");
    else if (doubtful_line)
        text_printf(reader->why,
                    "line %zu: the mark in the intensity could set off decimals or thousands; "
                    "write it as 1234 or 1.2340",
                    doubtful_line);
    else
        return true;
    return false;
}

static bool check_unit(const struct table_reader *reader)
{
    if (reader->columns.says_unit || reader->peak_g_per_kwh == 0 ||
        reader->peak_g_per_kwh >= LEAST_PEAK_G_PER_KWH)
        return true;
    text_printf(
        reader->why,
        "it names no unit, and its highest value, %g, is too low for g/kWh; put the unit in "
        "the heading, as in 'intensity (kg/kWh)' or 'intensity (g/kWh)'",
        reader->peak_g_per_kwh);
    return false;
}

/* The time from the first row to the last with the dates in one order; -1 if it fails. */
static int64_t read_dates(struct table_reader *reader, bool day_first)
{
    int64_t first_s = INT64_MAX, last_s = INT64_MIN;
    for (struct intensity_row *row = reader->rows; row < reader->rows + reader->count; row++) {
        row->time_s = day_first ? row->stamp.day_first_s : row->stamp.month_first_s;
        if (row->time_s == STAMP_NONE)
            return -1;
        first_s = row->time_s < first_s ? row->time_s : first_s;
        last_s = row->time_s > last_s ? row->time_s : last_s;
    }
    return last_s - first_s;
}

/* Read the wrong way round, consecutive days are a month apart. Only a single day is in doubt. */
static bool settle_dates(struct table_reader *reader)
{
    int64_t day_first_s = read_dates(reader, true), month_first_s = read_dates(reader, false);
    if (day_first_s < 0 || month_first_s < 0 || day_first_s > 4 * month_first_s ||
        month_first_s > 4 * day_first_s) {
        bool day_first = month_first_s < 0 || (day_first_s >= 0 && day_first_s < month_first_s);
        if (read_dates(reader, day_first) >= 0)
            return true;
        text_add(reader->why, "some dates have the day first and others the month; write them all "
                              "as 2025-03-01");
        return false;
    }
    for (const struct intensity_row *row = reader->rows; row < reader->rows + reader->count; row++)
        if (row->stamp.day_first_s != row->stamp.month_first_s) {
            text_printf(reader->why, "line %zu: the date could be ", row->line);
            table_add_time(reader->why, row->stamp.day_first_s * NS_PER_S);
            text_add(reader->why, " or ");
            table_add_time(reader->why, row->stamp.month_first_s * NS_PER_S);
            text_add(reader->why, "; write the year first, then the month");
            return false;
        }
    return true;
}

static int compare_rows(const void *left, const void *right)
{
    const struct intensity_row *a = left, *b = right;
    if (a->time_s != b->time_s)
        return a->time_s < b->time_s ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

static bool put_in_order(struct table_reader *reader)
{
    struct intensity_row *rows = reader->rows;
    qsort(rows, reader->count, sizeof *rows, compare_rows);
    size_t kept = 1;
    for (size_t i = 1; i < reader->count; i++) {
        struct intensity_row *last = &rows[kept - 1];
        if (rows[i].time_s != last->time_s) {
            rows[kept++] = rows[i];
        } else if (isnan(last->g_per_kwh)) {
            *last = rows[i];
        } else if (islessgreater(rows[i].g_per_kwh, last->g_per_kwh)) {
            text_printf(reader->why,
                        "lines %zu and %zu give different intensities for one time; keep one "
                        "zone's rows, with times in UTC",
                        last->line, rows[i].line);
            return false;
        }
    }
    reader->count = kept;
    return true;
}

/* The shortest time between rows. If that is over an hour and occurs once, it is only a gap. */
static int64_t own_step_s(const struct table_reader *reader)
{
    int64_t step_s = INT64_MAX;
    bool recurs = false;
    for (size_t i = 1; i < reader->count; i++) {
        int64_t apart_s = reader->rows[i].time_s - reader->rows[i - 1].time_s;
        if (apart_s <= step_s) {
            recurs = apart_s == step_s;
            step_s = apart_s;
        }
    }
    return step_s <= HOUR_S || (recurs && step_s <= YEAR_S) ? step_s : HOUR_S;
}

/* A row holds until the next, unless that is further off than an hour and the table's own step. */
static struct intensity_table *make_table(const struct table_reader *reader)
{
    const struct intensity_row *rows = reader->rows;
    struct intensity_table *table =
        malloc(sizeof *table + 2 * reader->count * sizeof *table->periods);
    if (!table)
        return NULL;
    *table = (struct intensity_table){reader->columns.basis,
                                      !reader->all_zoned && !reader->columns.says_utc};
    int64_t step_s = own_step_s(reader);
    for (size_t i = 0; i < reader->count; i++) {
        table->periods[table->count++] =
            (struct period){rows[i].time_s * NS_PER_S, rows[i].g_per_kwh};
        int64_t next_s = i + 1 < reader->count ? rows[i + 1].time_s - rows[i].time_s : INT64_MAX;
        if (next_s > step_s && next_s > HOUR_S)
            table->periods[table->count++] =
                (struct period){(rows[i].time_s + step_s) * NS_PER_S, NAN};
    }
    return table;
}

int table_parse(const char *bytes, size_t length, struct intensity_table **table, struct text *why)
{
    *table = NULL;
    if (memchr(bytes, '\0', length)) {
        text_add(why, "it is not UTF-8 text; save it as CSV in UTF-8");
        return JOULES_EINVAL;
    }
    struct table_reader reader = {.all_zoned = true, .why = why};
    char *copy = strndup(bytes, length);
    int error = copy ? read_lines(&reader, copy) : JOULES_ENOMEM;
    if (!error && !(check_ambiguities(&reader) && settle_dates(&reader) && put_in_order(&reader) &&
                    check_unit(&reader)))
        error = JOULES_EINVAL;
    if (!error && !(*table = make_table(&reader)))
        error = JOULES_ENOMEM;
    free(copy);
    free(reader.rows);
    return error;
}

/* Returns 0 or an errno. */
static int read_file(const char *path, struct text *contents)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC), error = fd < 0 ? errno : 0;
    char block[16384];
    for (ssize_t count; !error && (count = read(fd, block, sizeof block)) != 0;) {
        if (count > 0)
            text_add_bytes(contents, block, (size_t)count);
        else if (errno != EINTR)
            error = errno;
        if (contents->failed || contents->length > (size_t)LIMIT_MIB << 20)
            error = contents->failed ? ENOMEM : EFBIG;
    }
    if (fd >= 0)
        close(fd);
    return error;
}

int table_read(const char *path, struct intensity_table **table, struct text *why)
{
    struct text contents = {0}, cause = {0};
    int failure = read_file(path, &contents), error = JOULES_EINVAL;
    if (failure == EFBIG)
        text_printf(&cause, "it is over the limit of %d MiB; keep only the run's days", LIMIT_MIB);
    else if (failure)
        text_printf(&cause, "%s; give a CSV file, or a number of gCO2e/kWh", strerror(failure));
    else
        error = table_parse(text_string(&contents), contents.length, table, &cause);
    if (error == JOULES_EINVAL)
        text_printf(why, "cannot use the intensity table '%.500s': %s", path, text_string(&cause));
    text_free(&contents);
    text_free(&cause);
    return error;
}

double table_at(const struct intensity_table *table, int64_t wall_ns, int64_t *until_ns)
{
    size_t low = COUNT_UP_TO(table->periods, table->count, start_ns, wall_ns);
    *until_ns = low < table->count ? table->periods[low].start_ns : INT64_MAX;
    return low > 0 ? table->periods[low - 1].g_per_kwh : NAN;
}

void table_add_time(struct text *out, int64_t wall_ns)
{
    text_add(out, timestamp(wall_ns, TIMESTAMP_MINUTES).text);
}
