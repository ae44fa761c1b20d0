/*
 * matcha's layout is copied to the blank, since scripts cut its columns, so render/table.h is not
 * used. A sweep is laid out twice, the first time only to learn how wide its columns are.
 */
#include "compat/matcha_diff.h"

#include "compat/matcha_runs.h"
#include "render/message.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MISSING "—"

enum { PAIR_COLUMNS = 5, LEAST_LABEL_WIDTH = 18, GAP = 2 };
enum best { NO_BEST = 0, LOWEST = -1, HIGHEST = 1 };

struct format {
    const char *label;
    const char *unit; /* NULL scales joules to their size. */
    int decimals;
    enum best best;
};

static const struct format pair_formats[QUANTITIES] = {
    {"duration", "s", 1},     {"total energy", " J", 0}, {"  (Wh)", " Wh", 3},
    {"avg power", " W", 0},   {"peak power", " W", 0},   {"total steps", "", 0},
    {"energy/step", " J", 1},
};

static const struct format sweep_formats[QUANTITIES] = {
    {"duration (s)", "", 1, LOWEST},      {"total energy", NULL, 0, LOWEST},
    {"total energy (Wh)", "", 2, LOWEST}, {"avg power (W)", "", 0, LOWEST},
    {"peak power (W)", "", 0, LOWEST},    {"total steps", "", 0, HIGHEST},
    {"energy/step (J)", "", 1, LOWEST},
};

struct sheet {
    struct compared_run *runs;
    size_t run_count;
    bool is_pair;
    bool measuring;
    size_t *widths;
    size_t column_count, column;
    double *values; /* The row being laid out, one for each run. */
    struct text cell;
    struct text out;
};

/* Takes `cell` as the next column's. Text that does not fit is cut. */
static void end_cell(struct sheet *sheet)
{
    struct text shown = {0};
    text_add_printable(&shown, text_string(&sheet->cell));
    text_clear(&sheet->cell);
    size_t *width = &sheet->widths[sheet->column++], characters = 0, bytes = 0;
    for (; bytes < shown.length && (sheet->measuring || characters + 1 < *width); characters++)
        bytes += utf8_length(shown.bytes + bytes);
    if (sheet->measuring && characters + GAP > *width)
        *width = characters + GAP;
    text_add_bytes(&sheet->out, text_string(&shown), bytes);
    text_free(&shown);
    bool is_last = sheet->column == sheet->column_count;
    if (sheet->is_pair || !is_last)
        text_printf(&sheet->out, "%*s", (int)(*width - characters), "");
    if (is_last) {
        text_add(&sheet->out, "\n");
        sheet->column = 0;
    }
}

static void put(struct sheet *sheet, const char *cell)
{
    text_add(&sheet->cell, cell);
    end_cell(sheet);
}

static void end_row(struct sheet *sheet)
{
    while (sheet->column != 0)
        end_cell(sheet);
}

static void add_value(struct text *cell, const struct format *format, double value)
{
    if (isnan(value))
        text_add(cell, MISSING);
    else if (format->unit)
        text_printf(cell, "%.*f%s", format->decimals, value, format->unit);
    else if (value < 1e4)
        text_printf(cell, "%.0f J", value);
    else if (value < 1e7)
        text_printf(cell, "%.1f kJ", value / 1e3);
    else
        text_printf(cell, value < 1e10 ? "%.2f MJ" : "%.2f GJ", value / (value < 1e10 ? 1e6 : 1e9));
}

/* The first run with the best value; `run_count` if there is nothing to choose between. */
static size_t find_best(const struct sheet *sheet, enum best best)
{
    size_t found = sheet->run_count;
    bool differ = false;
    for (size_t i = 0; i < sheet->run_count; i++) {
        if (isnan(sheet->values[i]))
            continue;
        bool is_first = found == sheet->run_count;
        differ |= !is_first && sheet->values[i] != sheet->values[found];
        if (is_first || (sheet->values[i] - sheet->values[found]) * best > 0)
            found = i;
    }
    return differ && best != NO_BEST ? found : sheet->run_count;
}

static void put_values(struct sheet *sheet, const struct format *format)
{
    put(sheet, format->label);
    size_t best = sheet->is_pair ? sheet->run_count : find_best(sheet, format->best);
    for (size_t i = 0; i < sheet->run_count; i++) {
        add_value(&sheet->cell, format, sheet->values[i]);
        put(sheet, i == best ? "*" : "");
    }
    double baseline = sheet->values[0], delta = sheet->values[1] - baseline;
    if (sheet->is_pair && !isnan(delta)) {
        text_printf(&sheet->cell, "%+.*f%s", format->decimals, delta, format->unit);
        end_cell(sheet);
        if (baseline != 0)
            text_printf(&sheet->cell, "%+.1f%%", delta / baseline * 100);
    }
    end_row(sheet);
}

enum identity { RUN_ID, HOSTNAME, GPUS, ENERGY_SOURCE };

static void put_identity(struct sheet *sheet, enum identity identity)
{
    static const char *const labels[] = {"run_id", "hostname", "gpus", "energy_source"};
    put(sheet, labels[identity]);
    for (const struct compared_run *run = sheet->runs; run < sheet->runs + sheet->run_count;
         run++) {
        const char *texts[] = {run->record->run_id, run->record->hostname, text_string(&run->gpus),
                               run->record->energy_source};
        put(sheet, *texts[identity] ? texts[identity] : MISSING);
    }
    end_row(sheet);
}

static void put_heading(struct sheet *sheet)
{
    static const char *const titles[] = {"baseline", "candidate", "delta", "pct"};
    put(sheet, "");
    for (size_t i = 0; i + 1 < sheet->column_count; i++)
        put(sheet, sheet->is_pair ? titles[i] : text_string(&sheet->runs[i].title));
    for (size_t i = 0; i < sheet->column_count; i++)
        for (size_t cell = 0; cell < sheet->widths[i]; cell++)
            text_add(&sheet->out, "-");
    text_add(&sheet->out, "\n");
    for (enum identity identity = RUN_ID; sheet->is_pair && identity <= ENERGY_SOURCE; identity++)
        put_identity(sheet, identity);
    if (!sheet->is_pair) {
        put_identity(sheet, GPUS);
        put_identity(sheet, HOSTNAME);
    }
}

static enum best best_of_metric(const char *name)
{
    static const struct {
        const char *part;
        enum best best;
    } hints[] = {{"loss", LOWEST}, {"time", LOWEST}, {"ms", LOWEST},          {"latency", LOWEST},
                 {"acc", HIGHEST}, {"mfu", HIGHEST}, {"throughput", HIGHEST}, {"tokens", HIGHEST}};
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++)
        if (strcasestr(name, hints[i].part))
            return hints[i].best;
    return NO_BEST;
}

static void put_metrics(struct sheet *sheet)
{
    const char *name = next_metric(sheet->runs, sheet->run_count, NULL);
    if (name)
        text_printf(&sheet->out, "\ntrain metrics (median%s):\n",
                    sheet->is_pair ? " across steps" : "");
    for (; name; name = next_metric(sheet->runs, sheet->run_count, name)) {
        for (size_t i = 0; i < sheet->run_count; i++)
            sheet->values[i] = run_median(&sheet->runs[i], name);
        text_add(&sheet->cell, "  ");
        put_values(sheet, &(struct format){name, "", 3, best_of_metric(name)});
    }
}

static void put_deviation(struct sheet *sheet)
{
    static const struct format pair = {"  max deviation", "%", 1};
    static const struct format sweep = {"  max deviation (%)", "", 1, LOWEST};
    bool any = false;
    for (size_t i = 0; i < sheet->run_count; i++)
        any |= !isnan(sheet->values[i] = sheet->runs[i].deviation_pct);
    if (!any)
        return;
    text_printf(&sheet->out, "\nstraggler signal%s:\n",
                sheet->is_pair ? " (max |per-gpu deviation from median|)" : "");
    put_values(sheet, sheet->is_pair ? &pair : &sweep);
}

static void lay_out(struct sheet *sheet)
{
    text_clear(&sheet->out);
    put_heading(sheet);
    text_add(&sheet->out, "\n");
    for (enum quantity quantity = 0; quantity < QUANTITIES; quantity++) {
        for (size_t i = 0; i < sheet->run_count; i++)
            sheet->values[i] = sheet->runs[i].quantities[quantity];
        put_values(sheet, &(sheet->is_pair ? pair_formats : sweep_formats)[quantity]);
    }
    put_metrics(sheet);
    put_deviation(sheet);
    if (!sheet->is_pair)
        text_add(&sheet->out, "\n* = best in row\n");
}

static void print_sheet(struct sheet *sheet)
{
    static const size_t pair_widths[PAIR_COLUMNS] = {22, 26, 26, 14, 9};
    if (sheet->is_pair) {
        memcpy(sheet->widths, pair_widths, sizeof pair_widths);
    } else {
        sheet->widths[0] = LEAST_LABEL_WIDTH;
        sheet->measuring = true;
        lay_out(sheet);
        sheet->measuring = false;
    }
    lay_out(sheet);
    fputs(text_string(&sheet->out), stdout);
}

bool matcha_diff_print(char *const *paths, size_t count)
{
    size_t tried = 0;
    struct sheet sheet = {calloc(count, sizeof *sheet.runs), count, count == 2};
    sheet.column_count = sheet.is_pair ? PAIR_COLUMNS : count + 1;
    sheet.widths = calloc(sheet.column_count, sizeof *sheet.widths);
    sheet.values = calloc(count, sizeof *sheet.values);
    bool loaded = sheet.runs && sheet.widths && sheet.values;
    if (!loaded)
        say("%s", joules_strerror(JOULES_ENOMEM));
    for (; loaded && tried < count; tried++)
        loaded = run_load(&sheet.runs[tried], paths[tried]);
    if (loaded)
        print_sheet(&sheet);

    while (tried > 0)
        run_free(&sheet.runs[--tried]);
    free(sheet.runs);
    free(sheet.widths);
    free(sheet.values);
    text_free(&sheet.cell);
    text_free(&sheet.out);
    return loaded;
}
