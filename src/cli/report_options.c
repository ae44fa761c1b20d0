#include "cli/report_options.h"

#include <stdio.h>
#include <stdlib.h>

struct reading_options reading;

#define JSON_OPTION                                                                                \
    {                                                                                              \
        0, "json", NULL, "print one JSON object", .flag = &reading.json                            \
    }
#define SCOPE_OPTION                                                                               \
    {                                                                                              \
        0, "scope", "KINDS", "what the total covers (default: as recorded)",                       \
            .string = &reading.scope, .setting = "scope"                                           \
    }
#define DETAIL_OPTION                                                                              \
    {                                                                                              \
        0, "detail", NULL, "read every step and sample, even of a large job",                      \
            .flag = &reading.detail                                                                \
    }

const struct usage report_usage = {
    .command = "report",
    .operands = "FILE|DIRECTORY...",
    .about =
        "Says where the energy in records went. Several are merged, as for the ranks of a job,\n"
        "with each device counted once. - reads standard input. It also reads CSV logs from\n"
        "nvidia-smi --query-gpu.",
    .examples = "joules report run.jsonl\n"
                "# A whole job, with its carbon, and a page to send on\n"
                "joules report --region DE --html job.html job-123/\n"
                "joules report --csv steps run.jsonl > steps.csv",
    .options =
        (const struct cli_option[]){
            JSON_OPTION,
            {0, "csv", "ROWS", "steps, windows, phases, devices, samples or requests",
             .choices = "steps windows phases devices samples requests", .string = &reading.csv},
            {0, "markdown", NULL, "print as Markdown", .flag = &reading.markdown},
            {0, "latex", NULL, "print as LaTeX", .flag = &reading.latex},
            {0, "methods", NULL, "print a paragraph on how the energy was measured",
             .flag = &reading.methods},
            {0, "html", "FILE", "also write a page with charts, as one offline file",
             .string = &reading.html},
            {0, "trace", "FILE", "also write Chrome trace events, for Perfetto",
             .string = &reading.trace},
            {0, "run-id", "ID", "report only this run", .string = &reading.run_id},
            {0, "reanalyse", NULL, "compute every figure again from the raw readings",
             .flag = &reading.reanalyse},
            SCOPE_OPTION,
            IDLE_POWER_OPTION,
            DETAIL_OPTION,
            {'v', "verbose", NULL, "list every node, device and phase", .flag = &reading.verbose},
            {0},
        },
    .shared = SHARED_RATES,
};

const struct usage diff_usage = {
    .command = "diff",
    .operands = "BASELINE CANDIDATE...",
    .about =
        "Compares energy, time and power, and says which changes exceed the noise. Each operand\n"
        "is a record, a file of repeats, or a job's directory. An error exits with 2.",
    .examples = "joules diff before.jsonl after.jsonl\n"
                "# In CI\n"
                "joules diff --markdown --fail-above 5% main.jsonl branch.jsonl",
    .options =
        (const struct cli_option[]){
            {0, "fail-above", "PERCENT", "exit with 1 if energy rose by more than this, such as 5%",
             .string = &reading.limit},
            {0, "markdown", NULL, "print the table as Markdown", .flag = &reading.markdown},
            {0, "latex", NULL, "print the table as LaTeX", .flag = &reading.latex},
            {0, "html", "FILE", "also write a page that lays the runs over each other",
             .string = &reading.html},
            JSON_OPTION,
            SCOPE_OPTION,
            DETAIL_OPTION,
            {0},
        },
};

enum table_format reading_format(void)
{
    return reading.latex ? TABLE_LATEX : reading.markdown ? TABLE_MARKDOWN : TABLE_TEXT;
}

void exit_out_of_memory(void)
{
    fputs("joules: out of memory\n", stderr);
    exit(STATUS_TROUBLE);
}
