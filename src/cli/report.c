#include "api/session.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/report_options.h"
#include "render/destination.h"
#include "render/message.h"
#include "render/page/page.h"
#include "render/report/print.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

/* Each run if a file holds several, and then the whole. */
struct reports {
    struct records records;
    struct report *items;
    joules_footprint *footprints;
    size_t count;
};

static const struct csv_table {
    const char *name;
    void (*print)(FILE *stream, const struct report *reports, size_t count);
    enum report_depth depth;
} csv_tables[] = {
    /* Only the rows of an older record say which of its ranks have units. */
    {"steps", print_steps_csv, REPORT_DETAILS},    {"windows", print_windows_csv, REPORT_TOTALS},
    {"phases", print_phases_csv, REPORT_AUTO},     {"devices", print_devices_csv, REPORT_AUTO},
    {"samples", print_samples_csv, REPORT_TOTALS}, {"requests", print_requests_csv, REPORT_TOTALS},
};

/* The one that --csv names, or NULL. */
static const struct csv_table *chosen_table(void)
{
    for (size_t i = 0; reading.csv && i < sizeof csv_tables / sizeof *csv_tables; i++)
        if (strcasecmp(reading.csv, csv_tables[i].name) == 0)
            return &csv_tables[i];
    return NULL;
}

static bool build(struct reports *reports, struct config_view given, struct text *why)
{
    struct records *records = &reports->records;
    size_t runs = records->run_by_run ? records->run_count : 0;
    reports->items = pool_array(&records->pool, runs + 1, sizeof *reports->items);
    reports->footprints = pool_array(&records->pool, runs + 1, sizeof *reports->footprints);
    const struct csv_table *table = chosen_table();
    struct report_options how = {reading.scope, table ? table->depth : REPORT_AUTO, given.idle_w};
    if (reading.html || (reading.detail && how.depth == REPORT_AUTO))
        how.depth = REPORT_DETAILS;
    for (size_t i = 0; i <= runs; i++) {
        bool only_totals = i == runs && runs > 0 && !reading.json && !reading.methods;
        how.depth = only_totals ? REPORT_TOTALS : how.depth;
        report_build(&reports->items[reports->count++], records, i < runs ? i : REPORT_ALL_RUNS,
                     how);
        if (!report_footprint(&reports->items[i], given.rates, &reports->footprints[i], why))
            return false;
    }
    return true;
}

static void print_object(const struct reports *reports)
{
    struct text out = {0};
    size_t whole = reports->count - 1;
    json_begin_object(&out, NULL);
    print_json(&out, &reports->items[whole], &reports->footprints[whole],
               &reports->records.warnings);
    json_begin_array(&out, "runs");
    for (size_t i = 0; i < whole; i++) {
        json_begin_object(&out, NULL);
        print_json(&out, &reports->items[i], &reports->footprints[i], NULL);
        json_end_object(&out);
    }
    text_add(&out, "]}\n");
    fputs(text_string(&out), stdout);
    text_free(&out);
}

static void print_document(const struct reports *reports)
{
    struct document out = {reading_format()};
    size_t whole = reports->count - 1;
    if (reading.methods)
        print_methods(&out, &reports->items[whole], &reports->footprints[whole]);
    for (size_t i = 0; !reading.methods && i <= whole; i++) {
        print_headline(&out, &reports->items[i], &reports->footprints[i]);
        if (i < whole || whole == 0)
            print_tables(&out, &reports->items[i], reading.verbose);
    }
    struct text text = document_finish(&out);
    fputs(text_string(&text), stdout);
    text_free(&text);
}

static size_t run_count(const struct reports *reports)
{
    return reports->count > 1 ? reports->count - 1 : 1;
}

static bool is_stdout(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

/* Whoever is sent the page does not see stderr, so it also gets the reader's warnings. */
static int fill_page(int fd, const void *context)
{
    const struct reports *reports = context;
    struct pool pool = {0};
    struct report *shown = memcpy(pool_array(&pool, reports->count, sizeof *shown), reports->items,
                                  reports->count * sizeof *shown);
    const struct texts *lists[] = {&reports->records.warnings, &reports->items->warnings};
    shown->warnings = (struct texts){0};
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            *POOL_ADD(&pool, shown->warnings.items, shown->warnings.count) = lists[i]->items[j];
    struct text page = {0};
    page_add(&page, shown, reports->footprints, run_count(reports));
    int error = page.failed ? ENOMEM : write_all(fd, page.bytes, page.length) ? 0 : errno;
    text_free(&page);
    pool_free(&pool);
    return error;
}

static int fill_trace(int fd, const void *context)
{
    const struct reports *reports = context;
    return trace_write(fd, reports->items, run_count(reports));
}

static bool write_file(const char *path, struct file_kind kind, file_filler *fill,
                       const struct reports *reports)
{
    if (!path)
        return true;
    output_make_directories(path);
    struct destination file;
    bool written =
        destination_open(&file, path, kind) == 0 && destination_fill(&file, fill, reports);
    destination_close(&file);
    return written;
}

static bool show(const struct reports *reports)
{
    size_t runs = run_count(reports);
    if (!write_file(reading.html, (struct file_kind)PAGE_FILE, fill_page, reports) ||
        !write_file(reading.trace, (struct file_kind){".json", "{\"traceEvents\""}, fill_trace,
                    reports))
        return false;
    const struct csv_table *table = chosen_table();
    if (table)
        table->print(stdout, reports->items, runs);
    else if (!is_stdout(reading.html) && !is_stdout(reading.trace))
        (reading.json ? print_object : print_document)(reports);

    fflush(stdout);
    const struct texts *lists[] = {&reports->records.warnings,
                                   &reports->items[reports->count - 1].warnings};
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            say("warning: %s", lists[i]->items[j]);
    return true;
}

const char *report_missing(void)
{
    return NULL;
}

static int run_report(struct arguments *arguments)
{
    if (reading.csv && !chosen_table())
        return usage_error(
            &report_usage,
            "--csv: '%s' is not steps, windows, phases, devices, samples or requests", reading.csv);
    int documents = reading.markdown + reading.latex;
    if (!!reading.csv + reading.json + (documents ? documents : reading.methods) +
            is_stdout(reading.html) + is_stdout(reading.trace) >
        1)
        return usage_error(&report_usage,
                           "only one of --csv, --json, --markdown, --latex, --methods, --html and "
                           "--trace can have standard output");
    if (!arguments->operands[0])
        return usage_error(&report_usage,
                           "no record to read; 'joules run --output FILE' writes one");

    pool_set_handler(exit_out_of_memory);
    struct reports reports = {0};
    struct text why = {0};
    bool good = records_read(&reports.records, arguments->operands,
                             (struct records_wish){reading.run_id, reading.reanalyse}, &why) &&
                build(&reports, config_view(arguments->config), &why) && show(&reports);
    if (!good && why.length > 0)
        say("%s", text_string(&why));
    records_free(&reports.records);
    text_free(&why);
    return good ? 0 : STATUS_FAILED;
}

int command_report(int argc, char **argv)
{
    return options_run(&report_usage, argc, argv, run_report);
}
