/* Writes CSV into a text, a cell at a time. */
#ifndef JOULES_RENDER_CSV_H
#define JOULES_RENDER_CSV_H

#include "base/text.h"

enum { CSV_ALL_DIGITS = -1 };

/* Any text stays text in a spreadsheet, and control characters become \xNN. */
void csv_text(struct text *out, const char *string);
/* Likewise, but control characters are kept, so that a command can be run again from its cell. */
void csv_exact_text(struct text *out, const char *string);
/* With at most these decimals. An unknown value is an empty cell. */
void csv_number(struct text *out, double value, int decimals);
void csv_bool(struct text *out, bool value);
/* The row must have a cell. */
void csv_end_row(struct text *out);

#endif
