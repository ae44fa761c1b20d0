/*
 * Each separator is tried in turn. The cells of a line are ranked by how well their words name a
 * time or an intensity, and the line is a heading if it has both. The words also give the unit and
 * the time zone, or show that the table leaves them in doubt.
 */
#include "carbon/columns.h"

#include "carbon/cells.h"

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
        char *clock = time + length + 1;
        cell_at(line, columns->separator, columns->clock, clock);
        if (strchr(clock, ':') && stamp_from_cell(clock, &(struct stamp){0}))
            memmove(time, clock, strlen(clock) + 1); /* It has the date too. */
    }
}

static bool mentions(const char *heading, const char *const *words)
{
    while (*words && !strcasestr(heading, *words))
        words++;
    return *words != NULL;
}

/* As mentions(), but only whole words count. */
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

static bool names_clock(const char *heading)
{
    return names(heading, WORDS("time", "hour", "heure", "heures", "uhrzeit", "hora"));
}

/* How well a heading fits; 0 for not at all. */
static int time_rank(const char *heading)
{
    if (!mentions(heading, WORDS("date", "time", "datum", "zeit", "fecha")) &&
        !names(heading, WORDS("from", "start", "period", "ts", "utc")) && !names_clock(heading))
        return 0;
    if (names(heading, WORDS("updated", "updatedat", "zone", "timezone")))
        return 0;
    if (names_end(heading))
        return RANK_OF_END;
    bool has_date = mentions(heading, WORDS("date"));
    return RANK_OF_END + 1 + has_date +
           (names_clock(heading) || mentions(heading, WORDS("datetime"))) +
           3 * !names_other_zone(heading) + 6 * names(heading, WORDS("utc", "gmt"));
}

static const char *basis_of(const char *heading)
{
    if (mentions(heading, WORDS("life cycle", "life-cycle", "life_cycle", "lifecycle")) ||
        names(heading, WORDS("lca")))
        return "life-cycle";
    return names(heading, WORDS("direct")) ? "direct" : "";
}

static bool names_other_quantity(const char *heading)
{
    return mentions(heading, WORDS("%", "percent", "free", "index", "price", "cost", "$", "€", "£",
                                   "temperat", "°", "w/m")) ||
           names(heading, WORDS("eur", "usd", "gbp", "tax", "temp", "ppm", "mw", "gw", "wind",
                                "rain", "solar", "radiation", "load", "demand"));
}

static bool mentions_carbon(const char *heading)
{
    return mentions(
        heading, WORDS("co2", "co₂", "carbon", "g/kwh", "g_per_kwh", "g/mwh", "emission", "moer"));
}

/* Life-cycle comes first, as in the figures for countries. */
static int value_rank(const char *heading)
{
    if (names_other_quantity(heading))
        return 0;
    bool has_intensity = mentions(heading, WORDS("intensity"));
    /* "Actual" may stand alone, but "actual generation" is something else. */
    if (!has_intensity && !mentions_carbon(heading) && strpbrk(heading, " _(") &&
        !mentions(heading, WORDS("life")))
        return names(heading, WORDS("ci"));
    if (*basis_of(heading))
        return *basis_of(heading) == 'l' ? 6 : 5;
    if (names(heading, WORDS("actual")))
        return 4;
    if (has_intensity)
        return 3;
    return mentions_carbon(heading) ? 2 : names(heading, WORDS("ci"));
}

/* 0 if it names no unit of mass. */
static double grams_in(const char *heading)
{
    if (names(heading, WORDS("lb", "lbs", "lbco", "lbsco", "pounds")))
        return KG_PER_LB * 1e3;
    if (names(heading, WORDS("kg", "kgco")))
        return 1e3;
    if (names(heading, WORDS("t", "tco", "tonnes", "tons", "mtco")))
        return 1e6;
    return names(heading, WORDS("g", "gco", "grams"));
}

static void note_unit(const char *heading, struct columns *found)
{
    double mass_g = grams_in(heading);
    double energy_kwh = mentions(heading, WORDS("gwh"))   ? 1e6
                        : mentions(heading, WORDS("mwh")) ? 1e3
                                                          : mentions(heading, WORDS("kwh"));
    found->says_unit = mass_g > 0 && energy_kwh > 0;
    found->scale = found->says_unit ? mass_g / energy_kwh : 1;
    found->fault = NULL;
    /* A marginal rate, or MOER, is most often published in lb/MWh. */
    if (!found->says_unit && (mass_g > 1 || energy_kwh > 1 || names(heading, WORDS("moer"))))
        found->fault = "the heading of its intensity does not give the whole unit; add it, as in "
                       "(g/kWh), (kg/kWh) or (lb/MWh)";
}

/* A unit or a word such as "value" may head an intensity. Any other heading is another quantity. */
static void note_unnamed_value(const char *heading, struct columns *found)
{
    note_unit(heading, found);
    if (names_other_quantity(heading) ||
        !(found->says_unit || names(heading, WORDS("value", "wert", "valeur", "valor"))))
        found->fault = "no heading names a carbon intensity; if a column holds one, call it "
                       "'intensity (g/kWh)', with its true unit";
}

static void note_times(const char *line, size_t index, struct columns *found)
{
    char cell[CELL_SIZE];
    cell_at(line, found->separator, index, cell);
    found->says_other_zone |= names_other_zone(cell);
    found->says_end |= names_end(cell);
    found->says_utc |= names(cell, WORDS("utc", "gmt"));
    found->is_often_local |= mentions(cell, WORDS("datum", "zeit", "fecha", "heure", "settlement"));
}

static bool read_heading(const char *line, struct columns *found)
{
    int best_time = 0, best_clock = 0, best_value = 0;
    char cell[CELL_SIZE];
    for (const char *at = line; at && found->count < MOST_COLUMNS; found->count++) {
        at = take_cell(at, found->separator, cell);
        int value = value_rank(cell), time = value ? 0 : time_rank(cell);
        bool is_clock = !mentions(cell, WORDS("date", "datum", "fecha")) && names_clock(cell);
        found->is_often_local |= names(cell, WORDS("timezone", "time zone", "time_zone", "tz"));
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
            note_unit(cell, found);
        }
    }
    /* Beside an intensity, one other column is the time, whatever it is called. */
    found->time_unnamed = !best_time && !best_clock;
    if (found->time_unnamed && found->count != 2)
        return false;
    if (found->time_unnamed && !best_value)
        found->value = 1;
    found->time = best_time ? found->time : best_clock ? found->clock : 1 - found->value;
    cell_at(line, found->separator, found->time, cell);
    if (!best_clock || mentions(cell, WORDS("time")) ||
        (best_clock == RANK_OF_END && !mentions(cell, WORDS("date"))))
        found->clock = found->time;
    note_times(line, found->time, found);
    note_times(line, found->clock, found);

    if (!best_value && found->count == 2 && found->clock == found->time) {
        found->value = found->rival = 1 - found->time;
        cell_at(line, found->separator, found->value, cell);
        note_unnamed_value(cell, found);
        return cell[0] && !is_digit(cell[0]) && cell[0] != '-';
    }
    return best_value > 0;
}

void columns_find_clock(struct columns *columns, const char *line)
{
    char time[2 * CELL_SIZE], cell[CELL_SIZE];
    columns_time(columns, line, time);
    for (size_t i = 0; i < columns->count && columns->clock == columns->time && !strchr(time, ':');
         i++)
        if (cell_at(line, columns->separator, i, cell) && is_digit(cell[0]) &&
            cell[strspn(cell, "0123456789")] == ':')
            columns->clock = i;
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
    bool is_heading = try_separators(line, read_heading, &found);
    if (is_heading && (!found.time_unnamed || !columns->separator || columns->time_unnamed)) {
        *columns = found;
        return true;
    }
    /* Under a heading, a line that names no time may be a row of units. */
    char cell[CELL_SIZE];
    if (columns->separator && cell_at(line, columns->separator, columns->value, cell) &&
        !is_digit(cell[0]) && grams_in(cell) > 0)
        note_unnamed_value(cell, columns);
    return false;
}

bool says_local_time(const char *title)
{
    return mentions(title, WORDS("time", "zeit", "heure")) && names_other_zone(title);
}

bool columns_from_row(const char *line, struct columns *columns)
{
    return try_separators(line, read_row, columns);
}
