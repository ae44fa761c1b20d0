#include "render/document.h"

#include "render/latex.h"

#include <string.h>

enum { NAME_BYTES = 18 };

static void add_words(struct document *document, const char *words)
{
    if (document->format == TABLE_LATEX)
        text_add_latex(&document->text, words);
    else if (document->format == TABLE_MARKDOWN)
        text_add_markdown(&document->text, words);
    else
        text_add_printable(&document->text, words);
}

static void end_fields(struct document *document)
{
    if (document->fields.column_count == 0)
        return;
    text_add(&document->text, document->text.length > 0 ? "\n" : "");
    table_finish(&document->fields, document->format, &document->text);
}

/* Markdown and LaTeX need a blank line between blocks. */
static void begin_block(struct document *document, const char *margin)
{
    end_fields(document);
    if (document->text.length > 0)
        text_add(&document->text, document->format == TABLE_TEXT ? margin : "\n");
}

void document_heading(struct document *document, const char *title)
{
    bool latex = document->format == TABLE_LATEX;
    begin_block(document, "\n");
    text_add(&document->text, latex                                ? "\\noindent\\textbf{"
                              : document->format == TABLE_MARKDOWN ? "### "
                                                                   : "");
    add_words(document, title);
    text_add(&document->text, latex ? "}\\par\\nobreak\n" : "\n");
}

void document_field(struct document *document, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    if (document->format != TABLE_TEXT) {
        if (document->fields.column_count == 0)
            table_columns(&document->fields, "<<");
        table_cell(&document->fields, name);
        table_cell(&document->fields, value);
        return;
    }
    struct text *out = &document->text;
    text_add(out, "  ");
    text_add_printable(out, name);
    text_printf(out, "%*s", strlen(name) < NAME_BYTES ? (int)(NAME_BYTES - strlen(name)) : 1, "");
    text_add_printable(out, value);
    text_add(out, "\n");
}

void document_table(struct document *document, struct table *table)
{
    begin_block(document, "");
    table_finish(table, document->format, &document->text);
}

void document_remark(struct document *document, const char *margin, const char *remark)
{
    begin_block(document, margin);
    text_add(&document->text, document->format == TABLE_LATEX ? "\\noindent " : "");
    add_words(document, remark);
    text_add(&document->text, "\n");
}

struct text document_finish(struct document *document)
{
    end_fields(document);
    struct text whole = document->text;
    document->text = (struct text){0};
    return whole;
}
