#include "api/session.h"
#include "base/duration.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "monitor/recording.h"
#include "render/message.h"

#include <string.h>
#include <time.h>

static struct recording_options options = {.interval_ns = NS_PER_S};

static const char *time_format;

static void add_local_time(struct text *row, int64_t wall_ns)
{
    time_t whole_s = (time_t)(wall_ns / NS_PER_S);
    struct tm local = {0};
    localtime_r(&whole_s, &local);
    char label[1024];
    label[strftime(label, sizeof label, time_format, &local)] = '\0';
    json_text(row, "time", label);
}

static int take_time_format(const char *value, joules_config *config)
{
    if (!*value || strlen(value) > 200) {
        say("--time-format needs a strftime format of up to 200 bytes, such as %%F %%T");
        return STATUS_USAGE;
    }
    time_format = value;
    config_set_row_style(config, (struct row_style){.add_to_sample = add_local_time});
    return 0;
}

static const struct usage usage = {
    .command = "record",
    .operands = "[--] [COMMAND [ARGUMENT...]]",
    .about =
        "Records each device's energy and state, until Ctrl-C or TERM, or while COMMAND runs.\n"
        "The default file is joules-%h-%p.jsonl. HUP reopens it, for logrotate.",
    .examples = "joules record --output node.jsonl\n"
                "joules record --sample-interval 100ms --output run.jsonl -- python train.py",
    .options =
        (const struct cli_option[]){
            {'s', "sample-interval", "TIME", "time between samples, such as 250ms (default 1s)",
             .duration_ns = &options.interval_ns, .setting = "interval"},
            {'i', "interval", "TIME", NULL, .duration_ns = &options.interval_ns,
             .setting = "interval"},
            {'m', "max-samples", "N", "stop after N samples; a COMMAND is still waited for",
             .count = &options.max_samples, .setting = "max_samples"},
            {'n', "count", "N", NULL, .count = &options.max_samples, .setting = "max_samples"},
            {'c', "buffer-count", "N", "keep only the newest N samples, replacing the file",
             .setting = "buffer_count"},
            {0, "dump-interval", "N", "write the file every N samples, not continually",
             .setting = "dump_interval"},
            {'f', "time-format", "FORMAT", "also give each sample's local time, as for strftime",
             .take = take_time_format},
            {0, "debug", NULL, "print what the devices report, each second at most",
             .flag = &options.debug},
            {0},
        },
    .shared = SHARED_ALL & ~SHARED_INTERVAL,
    .options_first = true,
    .takes_environment = true,
    .defaults = (const char *const[]){"output", "joules-%h-%p.jsonl", "telemetry", "all", "history",
                                      "10s", "all_devices", "on", "readings", "off", NULL},
};

static int record(struct arguments *arguments)
{
    return recording_run(arguments, &options);
}

int command_record(int argc, char **argv)
{
    return options_run(&usage, argc, argv, record);
}
