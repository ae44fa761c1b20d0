#include "carbon/columns.h"

#include "carbon/spelling.h"

#include <string.h>

enum { MOST_COLUMNS = 256, RANK_OF_END = 1 };

#define KG_PER_LB 0.45359237
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The comma is last, because the others leave it free for decimals. */
static const char separators[] = "\t;|,";

/* Returns the start of the next cell, or NULL after the last. */
static const char *take_cell(const char *at, char separator, char cell[CELL_SIZE])
{
    size_t length = 0;
    for (bool quoted = false; *at && (quoted || *at != separator); at++) {
        /* The two no-break spaces, which spreadsheets put in numbers and before PM. */
        size_t extra = strncmp(at, "\xC2\xA0", 2) == 0       ? 1
                       : strncmp(at, "\xE2\x80\xAF", 3) == 0 ? 2
                                                             : 0;
        at += extra;
        char c = (char)(extra || (unsigned char)*at < ' ' ? ' ' : *at);
        if (c == '"')
            quoted = !quoted;
        else if (length < CELL_SIZE - 1 && (length > 0 || c != ' '))
            cell[length++] = c;
    }
    while (length > 0 && cell[length - 1] == ' ')
        length--;
    cell[length] = '\0';
    return *at ? at + 1 : NULL;
}

bool cell_at(const char *line, char separator, size_t index, char cell[CELL_SIZE])
{
    for (; line && index > 0; index--)
        line = take_cell(line, separator, cell);
    cell[0] = '\0';
    if (line)
        take_cell(line, separator, cell);
    return line != NULL;
}

void columns_time(const struct columns *columns, const char *line, char time[2 * CELL_SIZE])
{
    cell_at(line, columns->separator, columns->time, time);
    size_t length = strlen(time);
    if (columns->clock != columns->time && !strchr(time, ':') && length > 0) {
        time[length] = ' ';
        cell_at(line, columns->separator, columns->clock, time + length + 1);
    }
}

static bool mentions(const char *heading, const char *const *words)
{
    while (*words && !strcasestr(heading, *words))
        words++;
    return *words != NULL;
}

/* As a word of its own. */
static bool names(const char *heading, const char *const *words)
{
    for (; *words; words++)
        for (const char *at = heading; (at = strcasestr(at, *words)); at++)
            if ((at == heading || !is_letter(at[-1])) && !is_letter(at[strlen(*words)]))
                return true;
    return false;
}

static bool names_other_zone(const char *heading)
{
    return mentions(heading, WORDS("local", "utc+", "utc-", "gmt+", "gmt-", "eastern", "pacific",
                                   "europe/", "america/", "asia/", "australia/")) ||
           names(heading,
                 WORDS("cet", "cest", "eet", "eest", "bst", "est", "edt", "cst", "cdt", "mst",
                       "mdt", "pst", "pdt", "et", "pt", "ist", "jst", "kst", "aest"));
}

static bool names_end(const char *heading)
{
    return names(heading, WORDS("end", "ending", "to"));
}

/* How well a heading fits; 0 for not at all. */
static int time_rank(const char *heading)
{
    if (!mentions(heading, WORDS("date", "time", "datum", "zeit", "fecha")) &&
        !names(heading, WORDS("from", "start", "hour", "period", "ts", "utc")))
        return 0;
    if (names(heading, WORDS("updated", "updatedat", "zone", "timezone")))
        return 0;
    if (names_end(heading))
        return RANK_OF_END;
    return RANK_OF_END + 1 + mentions(heading, WORDS("date")) + 2 * !names_other_zone(heading) +
           4 * names(heading, WORDS("utc", "gmt"));
}

static const char *basis_of(const char *heading)
{
    if (mentions(heading, WORDS("life cycle", "life-cycle", "life_cycle", "lifecycle")) ||
        names(heading, WORDS("lca")))
        return "life-cycle";
    return names(heading, WORDS("direct")) ? "direct" : "";
}

/* Life-cycle comes first, as in the figures for countries. */
static int value_rank(const char *heading)
{
    if (mentions(heading, WORDS("%", "percent", "free", "index")))
        return 0;
    if (*basis_of(heading))
        return *basis_of(heading) == 'l' ? 5 : 4;
    if (names(heading, WORDS("actual")))
        return 3;
    if (mentions(heading, WORDS("intensity")))
        return 2;
    return mentions(heading,
                    WORDS("co2", "co₂", "carbon", "g/kwh", "g_per_kwh", "emission", "moer"));
}

static double scale_of(const char *heading)
{
    bool per_mwh = mentions(heading, WORDS("mwh"));
    if (names(heading, WORDS("lb", "lbs", "lbco", "lbsco", "pounds")))
        return KG_PER_LB * (per_mwh ? 1 : 1e3);
    if (names(heading, WORDS("kg", "kgco")))
        return per_mwh ? 1 : 1e3;
    return per_mwh && names(heading, WORDS("t", "tco", "tonnes")) ? 1e3 : 1;
}

static void note_times(const char *line, size_t index, struct columns *found)
{
    char cell[CELL_SIZE];
    cell_at(line, found->separator, index, cell);
    found->says_other_zone |= names_other_zone(cell);
    found->says_end |= names_end(cell);
    found->says_utc |= names(cell, WORDS("utc", "gmt"));
}

static bool read_heading(const char *line, struct columns *found)
{
    int best_time = 0, best_clock = 0, best_value = 0;
    char cell[CELL_SIZE];
    for (const char *at = line; at && found->count < MOST_COLUMNS; found->count++) {
        at = take_cell(at, found->separator, cell);
        int value = value_rank(cell), time = value ? 0 : time_rank(cell);
        bool is_clock =
            !mentions(cell, WORDS("date", "datum")) && names(cell, WORDS("time", "hour"));
        int *best = is_clock ? &best_clock : &best_time;
        if (time > *best) {
            *best = time;
            *(is_clock ? &found->clock : &found->time) = found->count;
        }
        if (value && value >= best_value)
            found->rival = found->count;
        if (value > best_value) {
            best_value = value;
            found->value = found->count;
            found->basis = basis_of(cell);
            found->scale = scale_of(cell);
        }
    }
    /* Beside an intensity, one other column is the time, whatever it is called. */
    found->time_unnamed = !best_time && !best_clock;
    if (found->time_unnamed && !(best_value && found->count == 2))
        return false;
    found->time = best_time ? found->time : best_clock ? found->clock : 1 - found->value;
    cell_at(line, found->separator, found->time, cell);
    if (!best_clock || mentions(cell, WORDS("time")) ||
        (best_clock == RANK_OF_END && !mentions(cell, WORDS("date"))))
        found->clock = found->time;
    note_times(line, found->time, found);
    note_times(line, found->clock, found);

    /* Beside a time, one other column is the intensity, whatever it is called. */
    if (!best_value && found->count == 2 && found->clock == found->time) {
        found->value = found->rival = 1 - found->time;
        cell_at(line, found->separator, found->value, cell);
        found->scale = scale_of(cell);
        return is_letter(cell[0]);
    }
    return best_value > 0;
}

static bool read_row(const char *line, struct columns *found)
{
    char cell[CELL_SIZE];
    struct stamp stamp;
    struct decimal number;
    found->value = found->rival = 1;
    found->count = 2;
    if (cell_at(line, found->separator, 2, cell) && cell[0])
        return false;
    cell_at(line, found->separator, 1, cell);
    const char *end = decimal_parse(cell, &number);
    if (!end || *end)
        return false;
    cell_at(line, found->separator, 0, cell);
    return stamp_from_cell(cell, &stamp);
}

static bool try_separators(const char *line, bool (*read)(const char *, struct columns *),
                           struct columns *columns)
{
    for (const char *separator = separators; *separator; separator++) {
        struct columns found = {*separator, .scale = 1, .basis = ""};
        if (read(line, &found)) {
            *columns = found;
            return true;
        }
    }
    return false;
}

bool columns_from_heading(const char *line, struct columns *columns)
{
    struct columns found;
    /* Under a heading, a line that names no time is a row of units. */
    if (!try_separators(line, read_heading, &found) || (found.time_unnamed && columns->separator))
        return false;
    *columns = found;
    return true;
}

bool columns_from_row(const char *line, struct columns *columns)
{
    return try_separators(line, read_row, columns);
}
