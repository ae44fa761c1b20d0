/* A server's requests, as text and JSON. The page has the same tables and notes. */
#include "render/report/print.h"

#include "base/json.h"
#include "record/fields.h"
#include "render/figure.h"

/* ---- For people ---- */

const char *requests_title(struct pool *pool, const struct report_serving *serving)
{
    const char *text = pool_printf(pool, "Requests: %s", figure_count(serving->count).text);
    if (serving->cancelled > 0)
        text = pool_printf(pool, "%s, %s cancelled", text, figure_count(serving->cancelled).text);
    if (serving->failed > 0)
        text = pool_printf(pool, "%s, %s failed", text, figure_count(serving->failed).text);
    bool has_prompts = !isnan(serving->prompt_tokens);
    if (has_prompts)
        text = pool_printf(pool, "%s, with %s prompt tokens", text,
                           figure_count(serving->prompt_tokens).text);
    if (!isnan(serving->cached_tokens))
        text = pool_printf(pool, "%s (%s cached)", text, figure_count(serving->cached_tokens).text);
    if (!isnan(serving->output_tokens))
        text = pool_printf(pool, "%s%s %s output tokens", text, has_prompts ? " and" : ", with",
                           figure_count(serving->output_tokens).text);
    return text;
}

static void add_bounded(struct table *table, struct bounded value)
{
    table_cell(table, figure(value.energy_j, "J").text);
    table_cell(table, figure_bound(value.error_j, " J").text);
}

static bool has_split(const struct report_serving *serving)
{
    return serving->tokens.energy_j != 0 && !isnan(serving->tokens.prompt_energy_j);
}

/* Where the shares include the idle draw, there is only the figure with it. */
static struct per_token per_token_of(const struct report_serving *serving,
                                     const struct token_energy *tokens, bool with_idle)
{
    const struct bounded none = {NAN, NAN};
    return with_idle || !serving->includes_idle ? token_energy_each(tokens, with_idle)
                                                : (struct per_token){none, none, none};
}

static struct request_spread spread_of(const struct report_serving *serving, bool with_idle)
{
    return with_idle || !serving->includes_idle ? serving->each[with_idle]
                                                : (struct request_spread){NAN, NAN, NAN, NAN, NAN};
}

static void add_energy_row(struct table *table, const char *name, struct bounded above,
                           struct bounded with_idle)
{
    if (isnan(with_idle.energy_j))
        return;
    table_cell(table, name);
    add_bounded(table, above);
    add_bounded(table, with_idle);
}

static void fill_energies(struct table *table, const struct report *report)
{
    const struct report_serving *serving = &report->serving;
    struct per_token above = per_token_of(serving, &serving->tokens, false);
    struct per_token with_idle = per_token_of(serving, &serving->tokens, true);
    table_columns(table, "<energy>above idle>bound>with idle>bound");
    add_energy_row(table, "per prompt token", above.prompt, with_idle.prompt);
    add_energy_row(table, "per output token", above.output, with_idle.output);
    add_energy_row(table, "all of it, per output token", above.whole, with_idle.whole);
}

static void fill_spread(struct table *table, const struct report *report)
{
    table_columns(table, "<energy per request>mean>median>5%>95%>99%");
    for (int with_idle = 0; with_idle < 2; with_idle++) {
        struct request_spread each = spread_of(&report->serving, with_idle);
        if (isnan(each.mean))
            continue;
        table_cell(table, with_idle ? "with idle" : "above idle");
        const double figures[] = {each.mean, each.median, each.p05, each.p95, each.p99};
        for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
            table_cell(table, figure(figures[i], "J").text);
    }
}

static double crowd_least(size_t index)
{
    return floor(ldexp(0.5, (int)index)) + 1;
}

static double crowd_most(size_t index)
{
    return index + 1 < REPORT_CROWDS ? ldexp(1, (int)index) : INFINITY;
}

static void fill_crowds(struct table *table, const struct report *report)
{
    const struct report_serving *serving = &report->serving;
    table_columns(table, "<concurrency>requests>per request");
    table_column(table, COLUMN_FIGURES,
                 has_split(serving) ? "per output token" : "all, per output token");
    table_columns(table, ">bound>with idle");
    for (size_t i = 0; i < REPORT_CROWDS; i++) {
        const struct report_crowd *crowd = &serving->crowds[i];
        if (crowd->count == 0)
            continue;
        if (isinf(crowd_most(i)))
            table_printf(table, "over %.0f", crowd_most(i - 1));
        else if (i < 2)
            table_printf(table, "%.0f", crowd_most(i));
        else
            table_printf(table, "%.0f to %.0f", crowd_least(i), crowd_most(i));
        table_cell(table, figure_count(crowd->count).text);
        table_cell(table, figure(crowd->energy_j / crowd->count, "J").text);
        struct per_token above = token_energy_each(&crowd->tokens, false);
        struct per_token with_idle = token_energy_each(&crowd->tokens, true);
        add_bounded(table, has_split(serving) ? above.output : above.whole);
        double with_idle_j = (has_split(serving) ? with_idle.output : with_idle.whole).energy_j;
        table_cell(table, figure(isnan(serving->idle_j) ? NAN : with_idle_j, "J").text);
    }
}

static void add_part(struct table *table, const char *name, struct bounded part, double total_j)
{
    if (isnan(part.energy_j))
        return;
    table_cell(table, name);
    add_bounded(table, part);
    table_cell(table, figure_share(part.energy_j / total_j).text);
}

static void fill_parts(struct table *table, const struct report *report)
{
    const struct report_serving *serving = &report->serving;
    double total_j = report->total.energy_j;
    table_columns(table, "<part>energy>bound>share");
    if (isnan(serving->total.energy_j))
        return;
    add_part(table, "requests", (struct bounded){serving->total.energy_j, serving->total.error_j},
             total_j);
    add_part(table, "idle, with requests open", (struct bounded){serving->open_idle_j, NAN},
             total_j);
    add_part(table, "idle, with none",
             (struct bounded){serving->idle_j - serving->open_idle_j, NAN}, total_j);
    add_part(table, "unexplained", (struct bounded){serving->unexplained_j, NAN}, total_j);
    add_part(table, "total", (struct bounded){total_j, report->total.error_j}, total_j);
}

bool requests_table(struct table *table, const struct report *report, size_t index)
{
    static void (*const fillers[REQUEST_TABLES])(struct table *, const struct report *) = {
        fill_energies, fill_spread, fill_crowds, fill_parts};
    fillers[index](table, report);
    if (table_has_rows(table))
        return true;
    text_free(&table->cells);
    *table = (struct table){0};
    return false;
}

void requests_notes(struct texts *notes, struct pool *pool, const struct report_serving *serving)
{
    if (isnan(serving->total.energy_j))
        return;
    texts_add(notes, pool,
              "No sensor can see one request of a batch, so a share is a convention: a request "
              "pays for its own tokens, and for an equal part of each engine step that it is in.");
    if (!has_split(serving))
        texts_add(
            notes, pool,
            "No fit tells prompts from output, so requests share by time, and all their "
            "energy is given per output token. A longer run with more varied requests helps.");
    if (serving->includes_idle)
        texts_add(notes, pool,
                  "The server was never seen idle, so its shares include the idle draw. Leave it "
                  "idle for a few seconds, or give its idle power.");
    if (serving->uncounted > 0)
        texts_add(notes, pool,
                  pool_printf(pool,
                              "Requests that lack a count of tokens (%s) share by time, and are "
                              "left out of the energy per token.",
                              figure_count(serving->uncounted).text));
    if (serving->unknown_caches > 0 && has_split(serving))
        texts_add(
            notes, pool,
            pool_printf(pool,
                        "Requests that do not say how much of their prompt was cached (%s) pay for "
                        "all of it, with wider bounds. Give cached_tokens, or start vLLM with "
                        "--enable-prompt-tokens-details or SGLang with --enable-cache-report.",
                        figure_count(serving->unknown_caches).text));
    if (!serving->total.complete)
        texts_add(notes, pool,
                  "Some requests are incomplete or have no share. They are left out of the energy "
                  "per token and per request.");
}

void print_requests(struct document *out, const struct report *report)
{
    struct pool pool = {0};
    document_heading(out, requests_title(&pool, &report->serving));
    struct table table = {0};
    for (size_t i = 0; i < REQUEST_TABLES; i++)
        if (requests_table(&table, report, i)) {
            text_add(&out->text, out->format == TABLE_TEXT ? "\n" : "");
            document_table(out, &table);
        }
    struct texts notes = {0};
    requests_notes(&notes, &pool, &report->serving);
    for (size_t i = 0; i < notes.count; i++)
        document_remark(out, i ? "" : "\n", pool_printf(&pool, "note: %s", notes.items[i]));
    pool_free(&pool);
}

/* ---- JSON ---- */

static void add_per_token(struct text *out, struct per_token each)
{
    json_float(out, "energy_per_prompt_token_j", each.prompt.energy_j);
    json_float(out, "error_per_prompt_token_j", each.prompt.error_j);
    json_float(out, "energy_per_output_token_j", each.output.energy_j);
    json_float(out, "error_per_output_token_j", each.output.error_j);
    json_float(out, "all_energy_per_output_token_j", each.whole.energy_j);
    json_float(out, "all_error_per_output_token_j", each.whole.error_j);
}

static const char *const idle_keys[] = {"above_idle", "with_idle"};

static void add_crowds(struct text *out, const struct report_serving *serving)
{
    json_begin_array(out, "by_concurrency");
    for (size_t i = 0; i < REPORT_CROWDS; i++) {
        const struct report_crowd *crowd = &serving->crowds[i];
        if (crowd->count == 0)
            continue;
        json_begin_object(out, NULL);
        json_number(out, "min", crowd_least(i), 0);
        json_number(out, "max", crowd_most(i), 0);
        json_number(out, "requests", crowd->count, 0);
        add_joules(out, "energy_j", crowd->energy_j);
        for (int with_idle = 0; with_idle < 2; with_idle++) {
            json_begin_object(out, idle_keys[with_idle]);
            add_per_token(out, per_token_of(serving, &crowd->tokens, with_idle));
            json_end_object(out);
        }
        json_end_object(out);
    }
    json_end_array(out);
}

void print_requests_json(struct text *out, const struct report_serving *serving)
{
    json_begin_object(out, "serving");
    json_number(out, "requests", serving->count, 0);
    json_number(out, "cancelled_requests", serving->cancelled, 0);
    json_number(out, "failed_requests", serving->failed, 0);
    json_number(out, "uncounted_requests", serving->uncounted, 0);
    json_number(out, "unfollowed_requests", serving->unfollowed, 0);
    json_number(out, "prompt_tokens", serving->prompt_tokens, 0);
    json_number(out, "cached_tokens", serving->cached_tokens, 0);
    json_number(out, "output_tokens", serving->output_tokens, 0);
    add_joules(out, "energy_j", serving->total.energy_j);
    add_joules(out, "error_j", serving->total.error_j);
    add_joules(out, "idle_energy_j", serving->idle_j);
    add_joules(out, "open_idle_energy_j", serving->open_idle_j);
    add_joules(out, "unexplained_energy_j", serving->unexplained_j);
    json_bool(out, "fitted", has_split(serving));
    json_bool(out, "complete", serving->total.complete);
    for (int with_idle = 0; with_idle < 2; with_idle++) {
        json_begin_object(out, idle_keys[with_idle]);
        add_per_token(out, per_token_of(serving, &serving->tokens, with_idle));
        struct request_spread each = spread_of(serving, with_idle);
        json_begin_object(out, "energy_per_request_j");
        json_float(out, "mean", each.mean);
        json_float(out, "median", each.median);
        json_float(out, "p05", each.p05);
        json_float(out, "p95", each.p95);
        json_float(out, "p99", each.p99);
        json_end_object(out);
        json_end_object(out);
    }
    add_crowds(out, serving);
    struct pool pool = {0};
    struct texts notes = {0};
    requests_notes(&notes, &pool, serving);
    json_begin_array(out, "notes");
    for (size_t i = 0; i < notes.count; i++)
        json_text(out, NULL, notes.items[i]);
    json_end_array(out);
    pool_free(&pool);
    json_end_object(out);
}
