#include "render/report/print.h"

#include "base/json.h"
#include "render/report/sheet.h"

static const char *verdict(struct pool *pool, const struct diff_row *row, size_t side)
{
    const struct change *change = &row->changes[side];
    if (row->is_count || !isfinite(change->share))
        return "";
    if (isnan(change->noise))
        return "noise unknown";
    return pool_printf(pool, "%s noise (%s)", change->exceeds_noise ? "beyond" : "within",
                       spell_bound(pool, 100 * change->noise / row->changes[0].value, "%"));
}

static void add_note(struct text *out, const char *note, bool markdown)
{
    text_add(out, markdown ? "- " : "note: ");
    (markdown ? text_add_markdown : text_add_printable)(out, note);
    text_add(out, "\n");
}

void diff_print_table(struct text *out, const struct diff *diff, bool markdown)
{
    struct sheet sheet = {0};
    struct pool *pool = &sheet.pool;
    bool repeated = false;
    sheet_column(&sheet, diff->scope, false);
    for (size_t i = 0; i < diff->side_count; i++) {
        repeated |= diff->sides[i].run_count > 1;
        sheet_column(&sheet, diff->sides[i].name, true);
        if (i > 0) {
            sheet_column(&sheet, "change", true);
            sheet_column(&sheet, "", false);
        }
    }
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        sheet_cell(&sheet, both(pool, row->phase ? row->phase : "", ": ", row->title));
        for (size_t i = 0; i < diff->side_count; i++) {
            double value = row->changes[i].value;
            sheet_cell(&sheet, isnan(value) ? "-" : spell(pool, value, row->unit));
            if (i > 0) {
                sheet_cell(&sheet, spell_share(pool, row->changes[i].share, true));
                sheet_cell(&sheet, verdict(pool, row, i));
            }
        }
    }
    (markdown ? sheet_finish_markdown : sheet_finish)(&sheet, out);

    text_add(out, "\n");
    for (size_t i = 0; i < diff->notes.count; i++)
        add_note(out, diff->notes.items[i], markdown);
    if (!repeated)
        add_note(out,
                 "single runs show only the noise within a run; append repeats to each file to see "
                 "that between runs",
                 markdown);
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
