/*
 * Headings, named fields, tables and remarks, as text, Markdown or LaTeX. Any of them may hold
 * users' text. A zeroed document is empty, and is text.
 */
#ifndef JOULES_RENDER_DOCUMENT_H
#define JOULES_RENDER_DOCUMENT_H

#include "render/table.h"

struct document {
    enum table_format format;
    struct text text;
    struct table fields; /* Outside plain text, a series of them is a table. */
};

void document_heading(struct document *document, const char *title);

/* Adds nothing if the value is NULL or empty. An empty name goes on with the field before. */
void document_field(struct document *document, const char *name, const char *value);

/* Empties the table. */
void document_table(struct document *document, struct table *table);

/* A paragraph. In plain text it is a line, which begins with `margin`, such as "\n" or "  ". */
void document_remark(struct document *document, const char *margin, const char *remark);

/* Gives the whole text, which the caller frees, and empties the document. */
struct text document_finish(struct document *document);

#endif
