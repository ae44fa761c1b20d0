#include "cli/matcha.h"

#include "cli/other_names.h"
#include "record/matcha_backend.h"
#include "render/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The release whose behaviour is matched. compat/matcha/__init__.py gives the same. */
#define MATCHA_VERSION "0.3.1+joules." JOULES_VERSION

static const char synopsis[] = "usage: matcha [-h] [--version] {run,wrap,diff,monitor} ...\n";

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *help;
} subcommands[] = {
    {"run", matcha_run, "total GPU energy of a command"},
    {"wrap", matcha_wrap, "the same, and energy per step, found in its output"},
    {"diff", matcha_diff, "compare recordings made with --output"},
    {"monitor", matcha_monitor, "live GPU power, until Ctrl-C"},
    {0},
};

const char *const matcha_defaults[] = {"numbering", "physical", "scope",  "gpu", "require",
                                       "gpu",       "dialect",  "matcha", NULL};

bool matcha_choose_backend(joules_config *config)
{
    const char *backend = getenv("MATCHA_BACKEND");
    if (!backend || !*backend)
        return true;
    const char *sensor = matcha_sensor_of(backend);
    if (!sensor)
        say("MATCHA_BACKEND: there is no back end '%s'; give nvml, rocm, intel or apple", backend);
    return sensor && joules_config_set(config, "sensor", sensor) == 0;
}

void matcha_add_gpu_name(struct text *out, const joules_meter *meter)
{
    size_t count = 0;
    const char *name = "";
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(meter, i)); i++)
        if (device->in_total && count++ == 0)
            name = device->name;
    if (count > 1)
        text_printf(out, "%zux ", count);
    text_add_printable(out, name);
}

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
            return command->run(argc - 1, argv + 1);
    fputs(synopsis, stderr);
    say("'%s' is not a command; choose run, wrap, diff or monitor", argv[1]);
    return STATUS_USAGE;
}
