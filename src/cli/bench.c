#include "bench/bench.h"

#include "base/duration.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "render/message.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_COOLDOWN_NS (86400 * NS_PER_S)

/* The options as they were typed. */
struct bench_request {
    uint64_t runs;
    const char *warmup, *cooldown, *precision, *limits, *slowdown, *parameter;
};

static bool is_zero(const char *string)
{
    char *end;
    if (strtod(string, &end) != 0 || end == string)
        return false;
    char one[16]; /* Of the same unit, since duration_parse() refuses 0. */
    snprintf(one, sizeof one, "1 %s", end);
    return duration_parse(one, &(int64_t){0});
}

static bool parse_warmup(const char *string, size_t *count)
{
    uint64_t value = 0;
    if (strcmp(string, "0") != 0 && !count_parse(string, MOST_TRIALS, &value)) {
        say("--warmup: '%s' is not a number of runs from 0 to %d", string, MOST_TRIALS);
        return false;
    }
    *count = value;
    return true;
}

static bool parse_cooldown(const char *string, int64_t *cooldown_ns)
{
    *cooldown_ns = strcmp(string, "auto") == 0 ? UNTIL_SETTLED : 0;
    if (*cooldown_ns == UNTIL_SETTLED || is_zero(string) ||
        (duration_parse(string, cooldown_ns) && *cooldown_ns <= LONGEST_COOLDOWN_NS))
        return true;
    say("--cooldown: '%s' is not a time from 0 to 24h, such as 500ms or 10s; or auto", string);
    return false;
}

static bool parse_percent(const char *option, const char *string, double least, double *share)
{
    char *end;
    double percent = strtod(string, &end);
    bool is_number = end > string && isfinite(percent) && percent >= least;
    end += strspn(end, " ");
    *share = percent / 100;
    if (is_number && !*end && percent > 0 && percent < 1)
        say("%s: '%s' is ambiguous; write %g%% or %g%%", option, string, percent, 100 * percent);
    else if (!is_number || (*end && strcmp(end, "%") != 0))
        say("%s: '%s' is not a percentage of %g%% or more, such as 5%%", option, string, least);
    else
        return true;
    return false;
}

static bool read_request(struct bench *bench, const struct bench_request *request,
                         char *const *commands)
{
    struct plan *plan = &bench->plan;
    plan->interleaved = true;
    plan->trials = request->runs ? request->runs : request->precision ? 100 : 10;
    if (request->parameter) {
        say("write --parameter in full, then a name and a list: --parameter size 1,2,4");
        return false;
    }
    if (request->slowdown && !request->limits) {
        say("--max-slowdown chooses among --power-limits, and none are given");
        return false;
    }
    return parse_warmup(request->warmup, &plan->warmup_trials) &&
           parse_cooldown(request->cooldown, &bench->cooldown_ns) &&
           (!request->precision ||
            parse_percent("--precision", request->precision, 0.001, &plan->precision)) &&
           (!request->slowdown ||
            parse_percent("--max-slowdown", request->slowdown, 0, &bench->slowdown)) &&
           (!request->limits || limits_parse(bench, request->limits)) &&
           variants_make(bench, commands);
}

int command_bench(int argc, char **argv)
{
    struct bench bench = {.slowdown = 0.1, .unit = "unit"};
    struct bench_request request = {.warmup = "1", .cooldown = "auto"};
    const struct cli_option options[] = {
        {'w', "warmup", "N", "unmeasured runs of each command first (default 1)",
         .string = &request.warmup},
        {'r', "runs", "N", "measured runs of each (default 10; at most 100 with --precision)",
         .count = &request.runs},
        {0, "precision", "PERCENT", "stop once each mean is known to within this, such as 1%",
         .string = &request.precision},
        {'c', "cooldown", "TIME",
         "rest before each run (default auto: until the temperature settles)",
         .string = &request.cooldown},
        {'p', "prepare", "COMMAND", "run this, unmeasured, before each run",
         .string = &bench.prepare},
        {'L', "parameter", "NAME A,B", "try each value in place of {NAME}; may be repeated",
         .string = &request.parameter},
        {0, "units-per-run", "N,...",
         "compare per unit: the work in a run of each COMMAND, or {NAME}", .string = &bench.units},
        UNIT_OPTION(&bench.unit),
        {0, "power-limits", "WATTS", "try each limit, such as 700,600,500, on the measured GPUs",
         .string = &request.limits},
        {0, "max-slowdown", "PERCENT", "how much slower the best limit may be (default 10%)",
         .string = &request.slowdown},
        {'i', "ignore-failure", NULL, "go on when a command fails", .flag = &bench.ignore_failure},
        {0, "show-output", NULL, "let the commands' output through", .flag = &bench.show_output},
        {0, "export-json", "FILE", "write the results and every run as JSON; - is stdout",
         .string = &bench.export_paths[EXPORT_JSON]},
        {0, "export-csv", "FILE", "write a row for each command as CSV",
         .string = &bench.export_paths[EXPORT_CSV]},
        {0, "export-markdown", "FILE", "write a Markdown table",
         .string = &bench.export_paths[EXPORT_MARKDOWN]},
        {0},
    };
    const struct usage usage = {
        .command = "bench",
        .operands = "'COMMAND'...",
        .about =
            "Runs each COMMAND many times with /bin/sh, interleaved and from the same "
            "temperature,\n"
            "and compares its energy with the first one's. Quote each command as one argument.",
        .examples =
            "joules bench 'python train.py --fp32' 'python train.py --bf16'\n"
            "# Each batch size, until its energy is known to within 1%\n"
            "joules bench --precision 1% --parameter size 8,16,32 'python infer.py -b {size}'\n"
            "# Two batch sizes, compared per sample\n"
            "joules bench -L n 8,32 --units-per-run {n} --unit sample 'python infer.py -b {n}'\n"
            "# The most frugal power limit that costs at most 5% of time\n"
            "sudo joules bench --power-limits 700,600,500 --max-slowdown 5% 'python train.py'",
        .options = options,
        .shared = SHARED_ALL & ~SHARED_INTERVAL,
        .defaults = (const char *const[]){"interference", "on", NULL},
    };

    struct arguments arguments;
    int status = STATUS_USAGE;
    if (parameters_take(&bench, &argc, argv) &&
        options_parse(&usage, argc, argv, &arguments, &status)) {
        if (!arguments.operands[0])
            status = usage_error(&usage, "no command to run");
        else if (!read_request(&bench, &request, arguments.operands))
            status = STATUS_USAGE;
        else
            status = bench_measure(&bench, &arguments);
        arguments_free(&arguments);
    }
    variants_free(&bench);
    return status;
}
