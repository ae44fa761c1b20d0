/*
 * The rows that a meter with no record keeps in memory, so that it can still give a report: its
 * session_start, and its first steps, windows and requests. Samples and sums are not kept, since
 * the meter can give them at any time. Once the room is used up, further rows cost nothing. Each
 * call is safe from any thread.
 */
#ifndef JOULES_RECORD_KEPT_ROWS_H
#define JOULES_RECORD_KEPT_ROWS_H

#include "base/text.h"

struct kept_rows;

/* NULL if out of memory. */
struct kept_rows *kept_rows_new(void);
/* NULL is harmless. */
void kept_rows_free(struct kept_rows *rows);

/* Ask before making a row. If there is no room, that row counts as left out. */
bool kept_rows_admit(struct kept_rows *rows);
/* For writer_divert(). */
void kept_rows_add(void *rows, const struct text *row);

/* Adds the rows to `out`. Returns false if any have been left out. */
bool kept_rows_copy(struct kept_rows *rows, struct text *out);

#endif
