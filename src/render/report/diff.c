#include "render/report/print.h"

#include "base/json.h"
#include "render/figure.h"
#include "render/latex.h"
#include "render/table.h"

static void add_verdict(struct table *table, const struct diff_row *row, size_t side)
{
    const struct change *change = &row->changes[side];
    if (row->is_count || !isfinite(change->share))
        table_cell(table, "");
    else if (isnan(change->noise))
        table_cell(table, "noise unknown");
    else
        table_printf(table, "%s noise (%s)", change->exceeds_noise ? "beyond" : "within",
                     figure_bound(100 * change->noise / row->changes[0].value, "%").text);
}

static void add_note(struct text *out, const char *note, enum table_format format)
{
    static const struct {
        const char *before;
        void (*add)(struct text *out, const char *string);
        const char *after;
    } forms[] = {
        [TABLE_TEXT] = {"note: ", text_add_printable, "\n"},
        [TABLE_MARKDOWN] = {"- ", text_add_markdown, "\n"},
        [TABLE_LATEX] = {"\\noindent note: ", text_add_latex, "\\par\n"},
        [TABLE_HTML] = {"<p class=\"note\">Note: ", text_add_html, ".</p>\n"},
    };
    text_add(out, forms[format].before);
    forms[format].add(out, note);
    text_add(out, forms[format].after);
}

void diff_print_table(struct text *out, const struct diff *diff, enum table_format format)
{
    struct table table = {0};
    bool repeated = false;
    table_column(&table, COLUMN_WORDS, diff->scope);
    for (size_t i = 0; i < diff->side_count; i++) {
        repeated |= diff->sides[i].run_count > 1;
        table_column(&table, COLUMN_FIGURES, diff->sides[i].name);
        if (i > 0)
            table_columns(&table, ">change<");
    }
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        table_cell(&table, row->phase ? row->phase : "");
        table_append(&table, ": ", row->title);
        for (size_t i = 0; i < diff->side_count; i++) {
            table_cell(&table, figure_or_dash(figure(row->changes[i].value, row->unit)).text);
            if (i > 0) {
                table_cell(&table, figure_change(row->changes[i].share).text);
                add_verdict(&table, row, i);
            }
        }
    }
    table_finish(&table, format, out);

    text_add(out, "\n");
    for (size_t i = 0; i < diff->notes.count; i++)
        add_note(out, diff->notes.items[i], format);
    if (!repeated)
        add_note(out,
                 "single runs show only the noise within a run; append repeats to each file to see "
                 "that between runs",
                 format);
}

static void add_change(struct text *out, const struct diff_row *row, size_t side)
{
    const struct change *change = &row->changes[side];
    json_begin_object(out, row->key);
    if (*row->unit_name)
        json_text(out, "unit", row->unit_name);
    json_float(out, "baseline", row->changes[0].value);
    json_float(out, "value", change->value);
    json_float(out, "difference", change->value - row->changes[0].value);
    json_number(out, "change_pct", 100 * change->share, 4);
    json_float(out, "noise", change->noise);
    if (isnan(change->noise))
        json_text(out, "exceeds_noise", NULL);
    else
        json_bool(out, "exceeds_noise", change->exceeds_noise);
    json_end_object(out);
}

static void add_side(struct text *out, const struct side *side)
{
    json_text(out, "name", side->name);
    json_int(out, "runs", (int64_t)side->run_count);
    json_bool(out, "complete", side->complete);
    json_text(out, "gpus", *side->gpus ? side->gpus : NULL);
    json_text(out, "power_limits", *side->power_limits ? side->power_limits : NULL);
}

static void add_candidate(struct text *out, const struct diff *diff, size_t side, double limit)
{
    const struct diff_row *row = diff->rows, *end = row + diff->row_count;
    const struct diff_row *worse = diff_regression(diff, side, limit);
    json_begin_object(out, NULL);
    add_side(out, &diff->sides[side]);
    json_text(out, "regression", worse ? worse->key : NULL);
    json_text(out, "cannot_judge", diff->sides[side].unjudged);
    for (; row < end && !row->phase; row++)
        add_change(out, row, side);
    json_begin_array(out, "phases");
    while (row < end) {
        json_begin_object(out, NULL);
        json_text(out, "name", row->phase);
        for (const char *phase = row->phase; row < end && row->phase == phase; row++)
            add_change(out, row, side);
        json_end_object(out);
    }
    json_end_array(out);
    json_end_object(out);
}

void diff_print_json(struct text *out, const struct diff *diff, double limit)
{
    json_begin_object(out, NULL);
    json_text(out, "scope", diff->scope);
    json_float(out, "fail_above_pct", 100 * limit);
    json_begin_object(out, "baseline");
    add_side(out, diff->sides);
    json_end_object(out);
    json_begin_array(out, "candidates");
    for (size_t i = 1; i < diff->side_count; i++)
        add_candidate(out, diff, i, limit);
    json_end_array(out);
    json_begin_array(out, "notes");
    for (size_t i = 0; i < diff->notes.count; i++)
        json_text(out, NULL, diff->notes.items[i]);
    text_add(out, "]}\n");
}
