/* Finds the time and the intensity in the lines of a CSV file. */
#ifndef JOULES_CARBON_COLUMNS_H
#define JOULES_CARBON_COLUMNS_H

#include <stdbool.h>
#include <stddef.h>

/* Longer cells are cut, and are then neither a time nor a number. */
enum { CELL_SIZE = 128 };

struct columns {
    char separator; /* 0 until they have been found. */
    size_t time, value;
    size_t clock;      /* The time of day, where `time` has only the date; or the same as `time`. */
    size_t rival;      /* Another that may as well be the intensity; or the same as `value`. */
    size_t count;      /* Of the heading's cells. */
    double scale;      /* To gCO2e/kWh. */
    const char *basis; /* A constant. */
    bool says_utc, says_other_zone;
    bool says_unit;      /* Of the intensity. */
    bool is_often_local; /* Such tables are written in local time, unless they say otherwise. */
    bool time_unnamed;
    const char *fault; /* A constant that says why the table cannot be used; or NULL. */
    bool says_end;     /* The times are those at which periods end. */
};

/* A line's cell, without quotes and the space around it. False, and empty, past the last. */
bool cell_at(const char *line, char separator, size_t index, char cell[CELL_SIZE]);

/* The time of a row, which may be made of two cells. */
void columns_time(const struct columns *columns, const char *line, char time[2 * CELL_SIZE]);

/* Finds the time of day in the first row, where no heading named it. */
void columns_find_clock(struct columns *columns, const char *line);

/* Each sets *columns only if the line fits: as their headings, or as a time and a number alone. */
bool columns_from_heading(const char *line, struct columns *columns);
bool columns_from_row(const char *line, struct columns *columns);

/* Whether a line above the heading says that the times are in another zone than UTC. */
bool says_local_time(const char *title);

#endif
