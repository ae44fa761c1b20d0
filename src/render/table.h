/*
 * A table for people. Its columns come first and then its cells, row by row. A cell may hold any
 * text: each format escapes what it must. A zeroed table is empty.
 */
#ifndef JOULES_RENDER_TABLE_H
#define JOULES_RENDER_TABLE_H

#include "base/text.h"

/* Each leaves out a column in which no cell is filled. */
enum table_format { TABLE_TEXT, TABLE_MARKDOWN, TABLE_LATEX, TABLE_HTML };

enum column_kind {
    COLUMN_WORDS = '<',
    COLUMN_FIGURES = '>',
    COLUMN_CODE = '`',   /* Words, such as a command, that Markdown sets as code. */
    COLUMN_MARKUP = '&', /* For HTML alone: cells that are markup already, and are not escaped. */
    COLUMN_BARS = '=',   /* Likewise, and as wide as there is room for. */
};

struct table {
    struct text cells; /* Each ends with a NUL. A heading begins with its column's kind. */
    size_t column_count;
};

void table_column(struct table *table, enum column_kind kind, const char *heading);
/* Several at once, each as its kind and its heading: "<device>energy>bound<". */
void table_columns(struct table *table, const char *columns);

void table_cell(struct table *table, const char *text);
__attribute__((format(printf, 2, 3))) void table_printf(struct table *table, const char *format,
                                                        ...);
/* Adds to the last cell, after `joint` unless that cell is empty. An empty text adds nothing. */
void table_append(struct table *table, const char *joint, const char *text);

/* Before a row: HTML shows that row in grey. */
void table_set_aside(struct table *table);

bool table_has_rows(const struct table *table);

/* Adds the table to `out`, and empties it. */
void table_finish(struct table *table, enum table_format format, struct text *out);

/* Users' text outside a table. Control characters become \xNN, as on a terminal. */
void text_add_markdown(struct text *out, const char *string);
void text_add_markdown_code(struct text *out, const char *string);
/* A very long one is cut. */
void text_add_html(struct text *out, const char *string);

#endif
