#include "record/read/smi_rows.h"

#include "base/ascii.h"
#include "base/duration.h"
#include "base/numbers.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* A job's script may print this many lines before it starts nvidia-smi. */
enum { LINES_BEFORE_HEADING = 100 };
/* Times within these years can be added and subtracted. */
enum { FIRST_YEAR = 2000, LAST_YEAR = 2099 };
#define WIDE_WORD "t\0i\0m\0e\0s\0t\0a\0m\0p"
#define MIB 1048576.0

/* nvidia-smi takes several names for some fields, and a script may write any as its heading. */
static const struct {
    const char *name;
    enum smi_column column;
} headings[] = {
    {"timestamp", SMI_TIME},
    {"power.draw", SMI_DRAW},
    {"power.draw.average", SMI_AVERAGE},
    {"power.draw.instant", SMI_INSTANT},
    {"uuid", SMI_UUID},
    {"gpu_uuid", SMI_UUID},
    {"pci.bus_id", SMI_BUS_ID},
    {"gpu_bus_id", SMI_BUS_ID},
    {"index", SMI_INDEX},
    {"serial", SMI_SERIAL},
    {"gpu_serial", SMI_SERIAL},
    {"name", SMI_NAME},
    {"gpu_name", SMI_NAME},
    {"hostname", SMI_HOST},
    {"host", SMI_HOST},
    {"node", SMI_HOST},
    {"driver_version", SMI_DRIVER},
    {"power.limit", SMI_LIMIT},
    {"enforced.power.limit", SMI_ENFORCED_LIMIT},
    {"utilization.gpu", SMI_UTILIZATION},
    {"utilization.memory", SMI_MEMORY_UTILIZATION},
    {"memory.total", SMI_MEMORY_TOTAL},
    {"memory.free", SMI_MEMORY_FREE},
    {"memory.used", SMI_MEMORY_USED},
    {"temperature.gpu", SMI_TEMPERATURE},
    {"clocks.current.graphics", SMI_GRAPHICS_CLOCK},
    {"clocks.gr", SMI_GRAPHICS_CLOCK},
    {"clocks.current.sm", SMI_SM_CLOCK},
    {"clocks.sm", SMI_SM_CLOCK},
    {"clocks.current.memory", SMI_MEMORY_CLOCK},
    {"clocks.mem", SMI_MEMORY_CLOCK},
    {"clocks_throttle_reasons.active", SMI_THROTTLE},
    {"clocks_event_reasons.active", SMI_THROTTLE},
};

/* ---- Cells ---- */

/* Splits a copy of the line. No field of nvidia-smi's holds a comma, but a spreadsheet's may. */
static size_t split(struct smi_rows *rows, char separator, char *cells[SMI_MOST_CELLS])
{
    size_t length = rows->line.length, count = 0;
    if (length >= sizeof rows->copy || memchr(rows->line.bytes, '\0', length))
        return 0;
    memcpy(rows->copy, rows->line.bytes, length);
    rows->copy[length] = '\0';
    for (char *at = rows->copy; at && count < SMI_MOST_CELLS;) {
        while (*at == ' ')
            at++;
        char *quote = *at == '"' ? strchr(++at, '"') : NULL;
        char *next = strchr(quote ? quote : at, separator);
        char *end = quote ? quote : next ? next : rows->copy + length;
        while (at < end && *at == ' ')
            at++;
        while (end > at && end[-1] == ' ')
            end--;
        *end = '\0';
        cells[count++] = at;
        at = next ? next + 1 : NULL;
    }
    return count;
}

/* Such as [N/A], [Not Supported] and [GPU is lost]. */
static bool is_absent(const char *cell)
{
    return !*cell || *cell == '[' || strcmp(cell, "N/A") == 0 || strcmp(cell, "ERR!") == 0;
}

double smi_number(const struct smi_rows *rows, enum smi_column column)
{
    const char *cell = rows->cells[column];
    char *unit = NULL;
    double number = is_digit(*cell) ? number_parse(cell, &unit) : NAN;
    if (!unit || number >= 1e9)
        return NAN;
    unit += *unit == ' ';
    bool known = !*unit || strcmp(unit, "W") == 0 ||
                 (column >= SMI_UTILIZATION &&
                  (strcmp(unit, "%") == 0 || strcmp(unit, "MiB") == 0 || strcmp(unit, "MHz") == 0));
    return known ? number : NAN;
}

static double either(const struct smi_rows *rows, enum smi_column best, enum smi_column other)
{
    return smi_number(rows, *rows->cells[best] ? best : other);
}

double smi_limit_w(const struct smi_rows *rows)
{
    return either(rows, SMI_ENFORCED_LIMIT, SMI_LIMIT);
}

joules_telemetry smi_telemetry(const struct smi_rows *rows)
{
    /* The driver's bits are the same as ours. */
    double reasons = smi_number(rows, SMI_THROTTLE);
    return (joules_telemetry){
        .utilization_pct = smi_number(rows, SMI_UTILIZATION),
        .memory_utilization_pct = smi_number(rows, SMI_MEMORY_UTILIZATION),
        .memory_total_bytes = smi_number(rows, SMI_MEMORY_TOTAL) * MIB,
        .memory_free_bytes = smi_number(rows, SMI_MEMORY_FREE) * MIB,
        .memory_used_bytes = smi_number(rows, SMI_MEMORY_USED) * MIB,
        .temperature_c = smi_number(rows, SMI_TEMPERATURE),
        .graphics_clock_mhz = either(rows, SMI_GRAPHICS_CLOCK, SMI_SM_CLOCK),
        .memory_clock_mhz = smi_number(rows, SMI_MEMORY_CLOCK),
        .power_limit_w = smi_limit_w(rows),
        .throttle_reasons = isnan(reasons) ? 0 : (unsigned)reasons,
        .has_throttle_reasons = !isnan(reasons),
    };
}

static bool read_second(struct smi_rows *rows, const char *cell, size_t length)
{
    static const char *const formats[] = {"%Y/%m/%d %H:%M:%S", "%Y-%m-%d %H:%M:%S",
                                          "%Y-%m-%dT%H:%M:%S"};
    for (size_t i = 0; length < sizeof rows->second && i < sizeof formats / sizeof *formats; i++) {
        struct tm time = {0};
        if (strptime(cell, formats[i], &time) != cell + length ||
            time.tm_year + 1900 < FIRST_YEAR || time.tm_year + 1900 > LAST_YEAR)
            continue;
        memcpy(rows->second, cell, length);
        rows->second[length] = '\0';
        rows->second_ns = timegm(&time) * NS_PER_S;
        return true;
    }
    return false;
}

static bool read_time(struct smi_rows *rows)
{
    const char *cell = rows->cells[SMI_TIME];
    size_t length = strcspn(cell, ".");
    bool same = length > 0 && strncmp(cell, rows->second, length) == 0 && !rows->second[length];
    if (!same && !read_second(rows, cell, length))
        return false;
    rows->local_ns = rows->second_ns;
    const char *digit = cell + length + (cell[length] == '.');
    for (int64_t unit_ns = NS_PER_S / 10; is_digit(*digit); unit_ns /= 10)
        rows->local_ns += (*digit++ - '0') * unit_ns;
    return !*digit;
}

/* ---- Headings ---- */

/* Power in any other unit is not nvidia-smi's. */
static bool is_named(const char *cell, const char *name, enum smi_column column)
{
    size_t length = strlen(name);
    if (strncasecmp(cell, name, length) != 0)
        return false;
    const char *unit = cell + length + (cell[length] == ' ');
    return !*unit || ((int)column < SMI_POWERS ? strcasecmp(unit, "[W]") == 0 : *unit == '[');
}

/* Takes the line as the heading if it names one of the fields that only nvidia-smi has. */
static bool read_heading(struct smi_rows *rows)
{
    for (const char *separator = ",;\t"; *separator; separator++) {
        char *cells[SMI_MOST_CELLS];
        short places[SMI_COLUMNS] = {0};
        size_t count = split(rows, *separator, cells);
        bool is_heading = false;
        for (size_t i = count; i-- > 0;)
            for (size_t j = 0; j < sizeof headings / sizeof *headings; j++)
                if (is_named(cells[i], headings[j].name, headings[j].column)) {
                    places[headings[j].column] = (short)(i + 1);
                    is_heading |= strchr(headings[j].name, '.') != NULL;
                }
        if (is_heading) {
            memcpy(rows->places, places, sizeof places);
            rows->cell_count = count;
            rows->separator = *separator;
            return true;
        }
    }
    return false;
}

static bool is_like_a_row(struct smi_rows *rows)
{
    static const char *const patterns[] = {"*20[0-9][0-9]/[01][0-9]/[0-3][0-9] ??:??:??.???, *",
                                           "*, 20[0-9][0-9]/[01][0-9]/[0-3][0-9] ??:??:??.???",
                                           "*[0-9].[0-9][0-9] W",
                                           "*[0-9].[0-9][0-9] W, *",
                                           "*[0-9] MiB, *",
                                           "*[0-9] %, *"};
    char *whole[SMI_MOST_CELLS];
    if (split(rows, '\n', whole) != 1)
        return false;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], whole[0], 0) == 0)
            return true;
    return false;
}

struct smi_rows *smi_rows_open(struct record_file *file, struct pool *pool)
{
    struct smi_rows *rows = POOL_NEW(pool, struct smi_rows, 1);
    rows->lines = (struct file_lines){pool, file, {file->first, 1}};
    return rows;
}

enum smi_verdict smi_recognise(struct record_file *file, struct text *why)
{
    struct pool *pool = pool_child(&file->records->pool);
    struct smi_rows *rows = smi_rows_open(file, pool);
    const char *lack = NULL;
    while (!rows->cell_count && rows->lines.next.line <= LINES_BEFORE_HEADING &&
           lines_next(&rows->lines, &rows->line)) {
        if (rows->line.bytes[0] == '{') {
            lack = NULL;
            break;
        }
        if (memmem(rows->line.bytes, rows->line.length, WIDE_WORD, sizeof WIDE_WORD))
            lack = "UTF-16 text, as PowerShell's > writes it, which 'iconv -f UTF-16 -t UTF-8' "
                   "converts";
        else if (!read_heading(rows) && is_like_a_row(rows))
            lack = "no heading that names its columns";
    }
    const short *places = rows->places;
    if (rows->cell_count)
        lack = !places[SMI_AVERAGE] && !places[SMI_DRAW] && !places[SMI_INSTANT]
                   ? "no power.draw column"
               : !places[SMI_TIME] ? "no timestamp column"
                                   : NULL;
    enum smi_verdict verdict = lack ? SMI_UNUSABLE : rows->cell_count ? SMI_USABLE : SMI_OTHER_FILE;
    if (lack)
        text_printf(why, "%s looks like a log of nvidia-smi, but has %s; %s writes a usable one",
                    file->path, lack, SMI_COMMAND);
    pool_free(pool);
    return verdict;
}

/* ---- Rows ---- */

/* The last cell of a line that has no end may have lost digits. Returns whether the row can stay.
 */
static bool mend_last_cell(struct smi_rows *rows, enum smi_column column)
{
    const char *fraction = strchr(rows->cells[column], '.');
    if ((int)column < SMI_POWERS || column == SMI_TIME)
        return fraction && strspn(fraction + 1, DIGITS) >= (column == SMI_TIME ? 3 : 2);
    rows->cells[column] = "";
    return column > SMI_NAME;
}

/* Returns what is wrong with the line, and the cell in which it is; or NULL. */
static const char *read_row(struct smi_rows *rows, const char **cell)
{
    char *cells[SMI_MOST_CELLS];
    size_t count = split(rows, rows->separator, cells);
    if (count != rows->cell_count)
        return "it has more or fewer values than the heading";
    bool whole = true;
    for (enum smi_column column = 0; column < SMI_COLUMNS; column++) {
        size_t place = (size_t)rows->places[column];
        rows->cells[column] = place && !is_absent(cells[place - 1]) ? cells[place - 1] : "";
        if (place == count && !rows->line.finished)
            whole = mend_last_cell(rows, column);
    }
    if (!whole)
        return "it was cut short";
    *cell = rows->cells[SMI_TIME];
    if (!read_time(rows))
        return "is not a time such as 2026/03/01 12:00:00.000";
    for (enum smi_column column = 0; (int)column < SMI_POWERS; column++) {
        *cell = rows->cells[column];
        if (**cell && isnan(smi_number(rows, column)))
            return "is not a power such as 250.00 W";
    }
    return NULL;
}

/* A spreadsheet writes an empty row as its separators. */
static bool is_empty(const struct file_line *line)
{
    return strspn(line->bytes, ",; \t\"") >= line->length;
}

bool smi_rows_next(struct smi_rows *rows)
{
    while (lines_next(&rows->lines, &rows->line)) {
        const char *cell = NULL;
        const char *problem = rows->cell_count ? read_row(rows, &cell) : "it is before the heading";
        if (!problem)
            return true;
        char said[128];
        snprintf(said, sizeof said, cell ? "'%.40s' %s" : "%s%s", cell ? cell : "", problem);
        /* What is left of a heading that was cut must not replace the whole one. */
        if (is_empty(&rows->line) || (rows->line.finished && read_heading(rows)) ||
            (!rows->cell_count && !is_like_a_row(rows)))
            continue;
        if (!rows->first_problem)
            rows->first_problem =
                pool_printf(rows->lines.pool, "line %" PRIu64 ": %s", rows->line.at.line, said);
        file_skip_line(&rows->line, said);
    }
    return false;
}
