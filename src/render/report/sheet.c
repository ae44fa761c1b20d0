#include "render/report/sheet.h"

#include <math.h>
#include <string.h>

/* A heading is kept with its alignment in front. */
void sheet_column(struct sheet *sheet, const char *heading, bool figures)
{
    sheet->columns++;
    sheet_cell(sheet, pool_printf(&sheet->pool, "%c%s", figures ? '>' : '<', heading));
}

void sheet_cell(struct sheet *sheet, const char *text)
{
    *POOL_ADD(&sheet->pool, sheet->cells.items, sheet->cells.count) = text;
}

void text_add_markdown(struct text *out, const char *string)
{
    struct text plain = {0};
    text_add_printable(&plain, string);
    for (const char *at = text_string(&plain); *at; at++) {
        if (strchr("\\`*_[]<>|&~$#@!", *at))
            text_add(out, "\\");
        text_add_bytes(out, at, 1);
    }
    text_free(&plain);
}

static int width_of(const char *string)
{
    int width = 0;
    for (; *string; string++)
        width += (*string & 0xC0) != 0x80;
    return width;
}

struct column {
    int width;
    bool right, filled;
};

/* Escapes every cell, and measures the columns. */
static struct column *lay_out(struct sheet *sheet, void (*escape)(struct text *, const char *))
{
    struct column *columns = pool_array(&sheet->pool, sheet->columns, sizeof *columns);
    struct text escaped = {0};
    for (size_t i = 0; i < sheet->cells.count; i++) {
        struct column *column = &columns[i % sheet->columns];
        const char *cell = sheet->cells.items[i];
        if (i < sheet->columns)
            column->right = *cell++ == '>';
        else
            column->filled |= *cell != '\0';
        text_clear(&escaped);
        escape(&escaped, cell);
        sheet->cells.items[i] = cell = pool_string(&sheet->pool, text_string(&escaped));
        column->width = width_of(cell) > column->width ? width_of(cell) : column->width;
    }
    text_free(&escaped);
    return columns;
}

static void finish(struct sheet *sheet, struct text *out, bool markdown)
{
    const struct column *columns =
        lay_out(sheet, markdown ? text_add_markdown : text_add_printable);
    for (size_t first = 0; first < sheet->cells.count; first += sheet->columns) {
        int owed = 0; /* Blanks are written only if something follows. */
        for (size_t i = 0; i < sheet->columns; i++) {
            const char *cell = sheet->cells.items[first + i];
            if (!columns[i].filled)
                continue;
            int spare = columns[i].width - width_of(cell), before = columns[i].right ? spare : 0;
            if (markdown)
                text_printf(out, "| %s ", cell);
            else if (*cell)
                text_printf(out, "%*s%s", owed + 2 + before, "", cell);
            owed = *cell ? spare - before : owed + 2 + spare;
        }
        text_add(out, markdown ? "|\n" : "\n");
        for (size_t i = 0; markdown && first == 0 && i <= sheet->columns; i++)
            text_add(out, i == sheet->columns  ? "|\n"
                          : !columns[i].filled ? ""
                          : columns[i].right   ? "|--:"
                                               : "|---");
    }
    pool_free(&sheet->pool);
    *sheet = (struct sheet){0};
}

void sheet_finish(struct sheet *sheet, struct text *out)
{
    finish(sheet, out, false);
}

void sheet_finish_markdown(struct sheet *sheet, struct text *out)
{
    finish(sheet, out, true);
}

static int decimals_for(double value, int digits)
{
    return value == 0 ? 0 : (int)fmin(fmax(digits - 1 - floor(log10(fabs(value))), 0), 12);
}

const char *spell(struct pool *pool, double value, const char *unit)
{
    if (!isfinite(value))
        return "";
    bool is_count = !*unit && value == floor(value);
    return pool_printf(pool, "%.*f%s%s", is_count ? 0 : decimals_for(value, 4), value,
                       *unit ? " " : "", unit);
}

const char *spell_bound(struct pool *pool, double value, const char *unit)
{
    if (!isfinite(value))
        return "";
    int decimals = decimals_for(value, 2);
    double scale = pow(10, decimals);
    return pool_printf(pool, "+/-%.*f%s", decimals, ceil(value * scale * (1 - 1e-12)) / scale,
                       unit);
}

const char *spell_share(struct pool *pool, double share, bool is_change)
{
    share = fabs(share) < 0.0005 ? 0 : share; /* Not -0.0%. */
    return isfinite(share) ? pool_printf(pool, is_change ? "%+.1f%%" : "%.1f%%", 100 * share) : "";
}

const char *both(struct pool *pool, const char *first, const char *joint, const char *second)
{
    return *first && *second ? pool_printf(pool, "%s%s%s", first, joint, second)
           : *first          ? first
                             : second;
}

const char *around(struct pool *pool, const char *before, const char *figure, const char *after)
{
    return *figure ? pool_printf(pool, "%s%s%s", before, figure, after) : "";
}
