#include "merge/diff.h"
#include "cli/commands.h"
#include "cli/report_options.h"
#include "render/destination.h"
#include "render/message.h"
#include "render/page/page.h"
#include "render/report/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NaN if it is wrong. A bare 0.05 could mean either 5% or 0.05%. */
static double parse_limit(const char *string)
{
    char *end;
    double percent = strtod(string, &end);
    bool marked = strcmp(end + strspn(end, " "), "%") == 0;
    bool good = end != string && isfinite(percent) && percent >= 0 &&
                (marked || (!*end && (percent == 0 || percent >= 1)));
    return good ? percent / 100 : NAN;
}

static int judge(const struct diff *diff, double limit)
{
    int status = 0;
    for (size_t i = 0; i < diff->side_count; i++)
        if (!diff->sides[i].complete || diff->sides[i].failure) {
            say("--fail-above cannot judge %s, %s; measure it again", diff->sides[i].name,
                diff->sides[i].complete ? "whose command failed" : "which is incomplete");
            return STATUS_TROUBLE;
        }
    for (size_t i = 1; i < diff->side_count; i++) {
        if (diff->sides[i].unjudged) {
            say("--fail-above cannot judge %s: %s", diff->sides[i].name, diff->sides[i].unjudged);
            status = STATUS_TROUBLE;
        }
        const struct diff_row *worse = diff_regression(diff, i, limit);
        if (!worse)
            continue;
        say("regression: %s is %.1f%% higher in %s, which is above %g%%", worse->title,
            100 * worse->changes[i].share, diff->sides[i].name, 100 * limit);
        status = status ? status : STATUS_WORSE;
    }
    return status;
}

static bool page_has_stdout(void)
{
    return reading.html && strcmp(reading.html, "-") == 0;
}

static bool write_page(const struct diff *diff)
{
    struct text page = {0};
    page_add_diff(&page, diff);
    output_make_directories(reading.html);
    struct destination file;
    bool written = destination_open(&file, reading.html, (struct file_kind)PAGE_FILE) == 0 &&
                   destination_write(&file, &page);
    destination_close(&file);
    text_free(&page);
    return written;
}

static int show(const struct diff *diff, double limit)
{
    if (reading.html && !write_page(diff))
        return STATUS_TROUBLE;
    struct text out = {0};
    if (reading.json)
        diff_print_json(&out, diff, limit);
    else if (!page_has_stdout())
        diff_print_table(&out, diff, reading_format());
    /* Not through stdio, whose failure main() would report with the status of a regression. */
    bool written = !out.failed && write_all(STDOUT_FILENO, out.bytes, out.length);
    if (!written)
        say("cannot write to standard output: %s", strerror(errno));
    text_free(&out);
    for (const struct side *side = diff->sides; side < diff->sides + diff->side_count; side++)
        for (size_t i = 0; i < side->records.warnings.count; i++)
            say("warning: %s", side->records.warnings.items[i]);
    return !written ? STATUS_TROUBLE : reading.limit ? judge(diff, limit) : 0;
}

static int run_diff(struct arguments *arguments)
{
    double limit = reading.limit ? parse_limit(reading.limit) : NAN;
    if (reading.limit && isnan(limit))
        return usage_error(&diff_usage,
                           "--fail-above: '%s' is not a percentage; write it as 5%% or 0.5%%",
                           reading.limit);
    if (reading.json + reading.markdown + reading.latex + page_has_stdout() > 1)
        return usage_error(
            &diff_usage,
            "only one of --json, --markdown, --latex and --html can have standard output");
    if (!arguments->operands[0] || !arguments->operands[1])
        return usage_error(&diff_usage, "give two records at least; 'joules report' shows one");

    pool_set_handler(exit_out_of_memory);
    struct diff diff;
    struct text why = {0};
    int status = STATUS_TROUBLE;
    struct report_options how = {reading.scope, reading.detail ? REPORT_DETAILS : REPORT_AUTO};
    if (diff_read(&diff, arguments->operands, how, &why))
        status = show(&diff, limit);
    else
        say("%s", text_string(&why));
    diff_free(&diff);
    text_free(&why);
    return status;
}

int command_diff(int argc, char **argv)
{
    return options_run(&diff_usage, argc, argv, run_diff);
}
