#include "render/table.h"

#include "render/latex.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GAP = 2, LONGEST_HTML = 1000 };

/* In characters: a line of an article in small type, and the words that are never wrapped. */
enum { LATEX_LINE = 80, LATEX_UNWRAPPED = 20 };

/* The entry before a row that is set aside. No cell is like it, since cells are printable. */
enum { MARK_ASIDE = 1 };

/* ---- Escaping ---- */

static void add_escaped(struct text *out, const char *string, const char *special, bool as_entity)
{
    struct text plain = {0};
    text_add_printable(&plain, string);
    const char *start = text_string(&plain), *at = start;
    for (; *at && (!as_entity || at - start < LONGEST_HTML || (*at & 0xC0) == 0x80); at++)
        if (strchr(special, *at))
            text_printf(out, as_entity ? "&#%d;" : "\\%c", *at);
        else
            text_add_bytes(out, at, 1);
    text_add(out, *at ? "…" : "");
    out->failed |= plain.failed;
    text_free(&plain);
}

void text_add_markdown(struct text *out, const char *string)
{
    add_escaped(out, string, "\\`*_[]<>|&~$#@!", false);
}

void text_add_html(struct text *out, const char *string)
{
    add_escaped(out, string, "&<>\"'", true);
}

/* The fence has more backticks than the code has in a row. */
static void add_code(struct text *out, const char *code, const char *special)
{
    struct text fence = {0};
    do
        text_add(&fence, "`");
    while (!fence.failed && strstr(code, fence.bytes));
    const char *space = fence.length > 1 ? " " : "";
    text_printf(out, "%s%s", text_string(&fence), space);
    add_escaped(out, code, special, false);
    text_printf(out, "%s%s", space, text_string(&fence));
    text_free(&fence);
}

void text_add_markdown_code(struct text *out, const char *string)
{
    add_code(out, string, "");
}

static size_t text_width(const char *string)
{
    size_t width = 0;
    for (; *string; string++)
        width += (*string & 0xC0) != 0x80;
    return width;
}

/* ---- Filling ---- */

static void add_entry(struct table *table, char mark, const char *text)
{
    text_add_bytes(&table->cells, &mark, mark != 0);
    text_add_printable(&table->cells, text);
    text_add_bytes(&table->cells, "", 1);
}

void table_column(struct table *table, enum column_kind kind, const char *heading)
{
    table->column_count++;
    add_entry(table, (char)kind, heading);
}

void table_columns(struct table *table, const char *columns)
{
    for (size_t length; *columns; columns += length, table->column_count++) {
        length = 1 + strcspn(columns + 1, "<>`&=");
        text_add_bytes(&table->cells, columns, length);
        text_add_bytes(&table->cells, "", 1);
    }
}

void table_cell(struct table *table, const char *text)
{
    add_entry(table, 0, text);
}

void table_printf(struct table *table, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    bool made = vasprintf(&text, format, arguments) >= 0;
    va_end(arguments);
    table->cells.failed |= !made;
    table_cell(table, made ? text : "");
    free(made ? text : NULL);
}

void table_append(struct table *table, const char *joint, const char *text)
{
    struct text *cells = &table->cells;
    if (!*text || cells->failed)
        return;
    cells->length--;
    text_add(cells, cells->bytes[cells->length - 1] ? joint : "");
    table_cell(table, text);
}

void table_set_aside(struct table *table)
{
    add_entry(table, MARK_ASIDE, "");
}

/* ---- Laying out ---- */

struct column {
    enum column_kind kind;
    size_t width;
    bool shown;
};

static const char *next_entry(const struct table *table, const char *entry)
{
    entry += strlen(entry) + 1;
    return entry < table->cells.bytes + table->cells.length ? entry : NULL;
}

static void measure_columns(const struct table *table, struct column *columns)
{
    size_t index = 0;
    for (const char *cell = table->cells.bytes; cell; cell = next_entry(table, cell)) {
        if (*cell == MARK_ASIDE)
            continue;
        struct column *column = &columns[index % table->column_count];
        if (index++ < table->column_count)
            column->kind = (enum column_kind)(unsigned char)*cell++;
        else
            column->shown |= *cell != '\0';
        column->width = text_width(cell) > column->width ? text_width(cell) : column->width;
    }
}

/* Blanks are written only if something follows them. Until then they are `owed`. */
static void add_text_cell(struct text *out, const struct column *column, const char *cell,
                          size_t *owed)
{
    size_t spare = column->width - text_width(cell);
    size_t before = column->kind == COLUMN_FIGURES ? spare : 0;
    if (*cell)
        text_printf(out, "%*s%s", (int)(*owed + before), "", cell);
    *owed = (*cell ? spare - before : *owed + spare) + GAP;
}

static void add_markdown_cell(struct text *out, bool is_code, const char *cell)
{
    text_add(out, "| ");
    if (is_code)
        add_code(out, cell, "|");
    else
        text_add_markdown(out, cell);
    text_add(out, " ");
}

static void add_html_cell(struct text *out, enum column_kind kind, bool is_heading,
                          const char *cell)
{
    text_printf(out, "<t%c%s>", is_heading ? 'h' : 'd',
                kind == COLUMN_BARS    ? " class=\"wide\""
                : kind == COLUMN_WORDS ? " class=\"words\""
                                       : "");
    (kind == COLUMN_MARKUP || kind == COLUMN_BARS ? text_add : text_add_html)(out, cell);
}

static void add_markdown_rule(struct text *out, const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (columns[i].shown)
            text_add(out, columns[i].kind == COLUMN_FIGURES ? "|--:" : "|---");
    text_add(out, "|\n");
}

static bool may_wrap(const struct column *column)
{
    return column->kind != COLUMN_FIGURES && column->width > LATEX_UNWRAPPED;
}

/* If the table is too wide, its long columns of words share what the others leave of the line. */
static void begin_latex(struct text *out, const struct column *columns, size_t count)
{
    double left = LATEX_LINE, wanted = 0;
    for (size_t i = 0; i < count; i++) {
        double width = columns[i].shown ? (double)columns[i].width : 0;
        wanted += may_wrap(&columns[i]) ? width : 0;
        left -= (may_wrap(&columns[i]) ? 0 : width) + columns[i].shown;
    }
    text_add(out,
             "{\\footnotesize\\setlength{\\tabcolsep}{3pt}\\renewcommand{\\arraystretch}{1.15}\n"
             "\\noindent\\begin{tabular}{");
    for (const struct column *column = columns; column < columns + count; column++) {
        if (column->shown && may_wrap(column) && wanted > left)
            text_printf(out, "p{0.%02.0f\\linewidth}",
                        fmax(15, floor(98 * left / LATEX_LINE * (double)column->width / wanted)));
        else if (column->shown)
            text_add(out, column->kind == COLUMN_FIGURES ? "r" : "l");
    }
    text_add(out, "}\n\\hline\n");
}

static void add_latex_cell(struct text *out, const struct column *column, bool is_first,
                           const char *cell)
{
    text_add(out, is_first ? "" : " & ");
    text_add(out, may_wrap(column) && *cell ? "\\raggedright " : "");
    text_add_latex(out, cell);
}

static bool has_headings(const struct table *table, const struct column *columns)
{
    const char *entry = table->cells.bytes;
    for (size_t i = 0; i < table->column_count; i++, entry = next_entry(table, entry))
        if (columns[i].shown && entry[1])
            return true;
    return false;
}

/* Adds the row that begins at `cell`, and returns what follows it. */
static const char *add_row(struct text *out, const struct table *table, enum table_format format,
                           const struct column *columns, const char *cell)
{
    bool is_heading = cell == table->cells.bytes, is_aside = *cell == MARK_ASIDE;
    if (format == TABLE_HTML)
        text_add(out, is_aside ? "<tr class=\"aside\">" : "<tr>");
    cell = is_aside ? next_entry(table, cell) : cell;
    bool is_omitted = is_heading && !has_headings(table, columns) &&
                      (format == TABLE_TEXT || format == TABLE_LATEX);
    size_t added = 0, owed = GAP;
    for (size_t i = 0; cell && i < table->column_count; i++, cell = next_entry(table, cell)) {
        if (!columns[i].shown || is_omitted)
            continue;
        const char *text = cell + is_heading;
        if (format == TABLE_HTML)
            add_html_cell(out, columns[i].kind, is_heading, text);
        else if (format == TABLE_MARKDOWN)
            add_markdown_cell(out, columns[i].kind == COLUMN_CODE && !is_heading, text);
        else if (format == TABLE_LATEX)
            add_latex_cell(out, &columns[i], added++ == 0, text);
        else
            add_text_cell(out, &columns[i], text, &owed);
    }
    if (is_omitted)
        return cell;
    /* After \raggedright, \\ no longer ends a row. */
    static const char *const row_ends[] = {[TABLE_TEXT] = "\n",
                                           [TABLE_MARKDOWN] = "|\n",
                                           [TABLE_LATEX] = " \\tabularnewline\n",
                                           [TABLE_HTML] = ""};
    text_add(out, row_ends[format]);
    if (is_heading && format == TABLE_MARKDOWN)
        add_markdown_rule(out, columns, table->column_count);
    if (is_heading && format == TABLE_LATEX)
        text_add(out, "\\hline\n");
    return cell;
}

bool table_has_rows(const struct table *table)
{
    size_t count = 0;
    for (size_t at = 0; at < table->cells.length && count <= table->column_count; at++)
        count += table->cells.bytes[at] == 0;
    return count > table->column_count;
}

void table_finish(struct table *table, enum table_format format, struct text *out)
{
    struct column *columns = calloc(table->column_count, sizeof *columns);
    out->failed |= !columns || table->cells.failed;
    if (columns && !table->cells.failed) {
        measure_columns(table, columns);
        text_add(out, format == TABLE_HTML ? "<table>" : "");
        if (format == TABLE_LATEX)
            begin_latex(out, columns, table->column_count);
        for (const char *entry = table->cells.bytes; entry;)
            entry = add_row(out, table, format, columns, entry);
        text_add(out, format == TABLE_HTML    ? "</table>"
                      : format == TABLE_LATEX ? "\\hline\n\\end{tabular}\\par}\\medskip\n"
                                              : "");
    }
    free(columns);
    text_free(&table->cells);
    *table = (struct table){0};
}
