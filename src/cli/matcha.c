#include "cli/matcha_diff.h"

#include "cli/commands.h"
#include "compat/matcha.h"
#include "render/message.h"

#include <stdio.h>
#include <string.h>

/* The release whose behaviour is matched. compat/matcha/__init__.py gives the same. */
#define MATCHA_VERSION "0.3.1+joules." JOULES_VERSION

static const char synopsis[] = "usage: matcha [-h] [--version] {run,wrap,diff,monitor} ...\n";

/* GPUs only, by their physical numbers. */
static const char *const matcha_defaults[] = {"numbering", "physical", "scope", "gpu",
                                              "require",   "gpu",      NULL};

/* --gpu is the abbreviation that getopt_long() allows. */
#define MATCHA_GPUS_OPTION                                                                         \
    {                                                                                              \
        0, "gpus", "SPEC", "all (default), or physical numbers such as 2 or 0,1,2; also --gpu",    \
            .setting = "gpus"                                                                      \
    }

static struct matcha_options options = {.interval_ms = 100};
static struct matcha_monitor_options monitor_options;
static bool ignored;

static int take_label(const char *value, joules_config *config)
{
    if (joules_config_set(config, "label", value) == 0)
        return 0;
    say("--label: %s", joules_last_error());
    return STATUS_FAILED;
}

/* `run` takes all but the first. */
static const struct cli_option wrap_options[] = {
    {'p', "keep-output", NULL, NULL, .flag = &ignored},
    MATCHA_GPUS_OPTION,
    {0, "interval", "MS", "noted in the record; each sensor is read as often as it changes",
     .count = &options.interval_ms},
    {0, "json", NULL, "emit JSON Lines; 'run' sends them to stderr unless there is an --output",
     .flag = &options.json},
    {0, "output", "PATH", "append JSON Lines to PATH", .string = &options.output},
    {0, "label", "KEY=VALUE", "keep a label in the record; may be repeated", .take = take_label},
    {0, "run-id", "ID", "name the run (default: MATCHA_RUN_ID, or random)",
     .string = &options.run_id},
    {0, "prometheus", "[HOST]:PORT", "serve /metrics", .string = &options.prometheus},
    {0, "summary-gpus", NULL, "name the GPUs in the summary line (or set MATCHA_SUMMARY_GPUS=1)",
     .flag = &options.summary_gpus},
    {0, "otlp", "URL", "push metrics to an OTLP/HTTP collector", .string = &options.otlp},
    {0, "otlp-header", "KEY=VALUE", "add a header to each push; may be repeated",
     .strings = &options.otlp_headers},
    {0, "otlp-interval", "MS", "time between pushes (default 10000)",
     .count = &options.otlp_interval_ms},
    {0},
};

static const struct usage run_usage = {
    .command = "run",
    .operands = "COMMAND [ARGUMENT...]",
    .about = "Runs COMMAND with its streams untouched, then prints its GPU energy on stdout.",
    .examples = "matcha run python train.py\n"
                "matcha run --gpus 0,1 --output run.jsonl --label config=bf16 python train.py\n",
    .options = wrap_options + 1,
    .options_first = true,
    .defaults = matcha_defaults,
};

static const struct usage wrap_usage = {
    .command = "wrap",
    .operands = "COMMAND [ARGUMENT...]",
    .about = "Runs COMMAND, passes its stdout and stderr on to stdout, and adds each step's GPU\n"
             "energy to its line. The total follows. -p is accepted, and changes nothing.",
    .examples = "matcha wrap python train.py\n"
                "matcha wrap --output run.jsonl --prometheus :9400 torchrun train.py\n",
    .options = wrap_options,
    .options_first = true,
    .defaults = matcha_defaults,
};

static const struct usage monitor_usage = {
    .command = "monitor",
    .about = "Prints the GPUs' energy and power for each window, until Ctrl-C.",
    .examples = "matcha monitor --gpu 0 --window 0.5\n"
                "matcha monitor --dashboard\n",
    .options =
        (const struct cli_option[]){
            MATCHA_GPUS_OPTION,
            {0, "window", "S", "seconds for each row (default 1)",
             .duration_ns = &monitor_options.window_ns},
            {0, "dashboard", NULL, "show a row for each GPU instead, redrawn in place",
             .flag = &monitor_options.dashboard},
            {0, "interval", "MS", "time between the dashboard's frames (default 500)",
             .count = &monitor_options.interval_ms},
            {0},
        },
    .defaults = matcha_defaults,
};

static int run(struct arguments *arguments)
{
    return arguments->operands[0] ? matcha_run(arguments, &options)
                                  : usage_error(&run_usage, "no command to run");
}

static int wrap(struct arguments *arguments)
{
    return arguments->operands[0] ? matcha_wrap(arguments, &options)
                                  : usage_error(&wrap_usage, "no command to run");
}

static int monitor(struct arguments *arguments)
{
    return matcha_monitor(arguments, &monitor_options);
}

static const struct subcommand {
    const char *name;
    const struct usage *usage; /* NULL for diff, which has its own. */
    int (*run)(struct arguments *arguments);
    const char *help;
} subcommands[] = {
    {"run", &run_usage, run, "total GPU energy of a command"},
    {"wrap", &wrap_usage, wrap, "the same, and energy per step, found in its output"},
    {"diff", NULL, NULL, "compare recordings made with --output"},
    {"monitor", &monitor_usage, monitor, "live GPU power, until Ctrl-C"},
    {0},
};

static void print_help(void)
{
    printf("%s\nMeasures GPU energy. This is joules, standing in for matcha.\n\nCommands:\n",
           synopsis);
    for (const struct subcommand *command = subcommands; command->name; command++)
        printf("  %-9s %s\n", command->name, command->help);
    puts("\n'matcha COMMAND --help' lists a command's options.");
}

static bool abbreviates(const char *word, const char *flag)
{
    return strlen(word) > 2 && strncmp(word, flag, strlen(word)) == 0;
}

int matcha_main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "-h") == 0 || abbreviates(argv[1], "--help")) {
        print_help();
        return argc < 2 ? STATUS_FAILED : 0;
    }
    if (abbreviates(argv[1], "--version")) {
        puts("matcha " MATCHA_VERSION);
        return 0;
    }
    for (const struct subcommand *command = subcommands; command->name; command++)
        if (strcmp(argv[1], command->name) == 0)
            return command->usage ? options_run(command->usage, argc - 1, argv + 1, command->run)
                                  : matcha_diff(argc - 1, argv + 1);
    fputs(synopsis, stderr);
    say("'%s' is not a command; choose run, wrap, diff or monitor", argv[1]);
    return STATUS_USAGE;
}
