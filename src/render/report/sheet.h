/* A table for a terminal or for Markdown, and the spelling of its figures. A zeroed one is empty.
 */
#ifndef JOULES_RENDER_REPORT_SHEET_H
#define JOULES_RENDER_REPORT_SHEET_H

#include "base/text.h"
#include "record/read/pool.h"

struct sheet {
    struct texts cells; /* Row by row; the first row is the heading. */
    size_t columns;
    struct pool pool;
};

/* Starts a column. One of figures is aligned to the right, and one with no cell filled is left out.
 */
void sheet_column(struct sheet *sheet, const char *heading, bool figures);

/* The next cell. It may be any text, and must last until the sheet is finished. */
void sheet_cell(struct sheet *sheet, const char *text);

/* Each adds the table to `out` and empties the sheet. */
void sheet_finish(struct sheet *sheet, struct text *out);
void sheet_finish_markdown(struct sheet *sheet, struct text *out);

void text_add_markdown(struct text *out, const char *string);

/* Such as "364722 J", "12.35 s" or "0.001200 J": four digits at least. "" if unknown. */
const char *spell(struct pool *pool, double value, const char *unit);
/* Two digits, rounded up so that a bound never reads as exact. */
const char *spell_bound(struct pool *pool, double value, const char *unit);
/* A share as a percentage, with its sign if it is a change. */
const char *spell_share(struct pool *pool, double share, bool is_change);

/* The two with the joint between them, or whichever is not empty. */
const char *both(struct pool *pool, const char *first, const char *joint, const char *second);
/* Words around a figure, or nothing if the figure is empty. */
const char *around(struct pool *pool, const char *before, const char *figure, const char *after);

#endif
