#include "monitor/monitor.h"

#include "base/duration.h"
#include "cli/commands.h"
#include "cli/options.h"

static struct monitor_options options = {.window_ns = NS_PER_S};

static const struct usage usage = {
    .command = "monitor",
    .about = "Shows each device's power, energy and state, until q or Ctrl-C.\n"
             "Into a pipe it prints a row for each window.",
    .examples = "joules monitor\n"
                "joules monitor --gpus 0,1 --json",
    .options =
        (const struct cli_option[]){
            {'w', "window", "TIME", "the span that each figure covers, such as 250ms (default 1s)",
             .duration_ns = &options.window_ns},
            {'i', "interval", "TIME", NULL, .duration_ns = &options.window_ns},
            {'n', "count", "N", "quit after N windows", .count = &options.count},
            {0, "json", NULL, "print a JSON object for each window", .flag = &options.json},
            {0},
        },
    .shared = SHARED_ALL & ~SHARED_INTERVAL,
    .defaults =
        (const char *const[]){"history", "10s", "all_devices", "on", "readings", "off", NULL},
};

static int monitor(struct arguments *arguments)
{
    return monitor_run(arguments, &options);
}

int command_monitor(int argc, char **argv)
{
    return options_run(&usage, argc, argv, monitor);
}
