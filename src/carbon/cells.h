/* Numbers and times as people and spreadsheets write them. Nothing here depends on the locale. */
#ifndef JOULES_CARBON_CELLS_H
#define JOULES_CARBON_CELLS_H

#include "base/ascii.h"

#include <stdbool.h>
#include <stdint.h>

struct decimal {
    double value;
    char mark;     /* The decimal point or comma; or 0. */
    bool doubtful; /* As in 1,234, where the mark may instead set off thousands. */
};

/* Reads a number that is not negative. Returns where it ends, or NULL if there is none. */
const char *decimal_parse(const char *string, struct decimal *number);

/* Seconds since 1970. The two differ for 01/02/2025, and one is STAMP_NONE for 13/02/2025. */
struct stamp {
    int64_t day_first_s;
    int64_t month_first_s;
    bool zoned; /* Otherwise it was read as UTC. */
};

#define STAMP_NONE INT64_MIN

/* Reads a whole string as a date with an optional time, a Unix time or a spreadsheet's serial. */
bool stamp_from_cell(const char *string, struct stamp *stamp);

#endif
