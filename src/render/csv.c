/* Each cell is written with a comma after it, and the last of those becomes the row's newline. */
#include "render/csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A spreadsheet runs such a cell, quoted or not, unless an apostrophe comes first. */
static bool looks_like_formula(const char *cell)
{
    char first = cell[strspn(cell, " ")], *number_end = NULL;
    bool is_number = isfinite(strtod(cell, &number_end)) && !*number_end;
    return first && strchr("=+-@\t\r", first) && !is_number;
}

void csv_exact_text(struct text *out, const char *string)
{
    const char *quote = strpbrk(string, ",;\"\t\r\n") ? "\"" : "";
    text_printf(out, "%s%s", quote, looks_like_formula(string) ? "'" : "");
    for (size_t length; *string; string += length ? length : 1) {
        length = utf8_length(string);
        if (length == 0 || *string == '"')
            text_add(out, length == 0 ? "\xEF\xBF\xBD" : "\"\"");
        else
            text_add_bytes(out, string, length);
    }
    text_printf(out, "%s,", quote);
}

void csv_text(struct text *out, const char *string)
{
    struct text plain = {0};
    text_add_printable(&plain, string);
    csv_exact_text(out, text_string(&plain));
    out->failed |= plain.failed;
    text_free(&plain);
}

void csv_number(struct text *out, double value, int decimals)
{
    if (isfinite(value) && decimals == CSV_ALL_DIGITS)
        text_printf(out, "%.15g", value);
    else if (isfinite(value))
        text_add_number(out, value, decimals);
    text_add(out, ",");
}

void csv_bool(struct text *out, bool value)
{
    text_add(out, value ? "true," : "false,");
}

void csv_end_row(struct text *out)
{
    if (!out->failed)
        out->bytes[out->length - 1] = '\n';
}
