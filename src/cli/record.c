#include "base/duration.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "process/job.h"
#include "record/fields.h"
#include "render/message.h"

#include <stdlib.h>
#include <string.h>

static struct {
    int64_t interval_ns;
    uint64_t max_samples;
    bool debug;
} options = {.interval_ns = NS_PER_S};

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
             .setting = "time_format"},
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

static void add_debug_lines(struct job *job, int64_t *shown_ns)
{
    int64_t since_ns = *shown_ns;
    *shown_ns = joules_now_ns();
    for (size_t i = 0; i < joules_meter_device_count(job->meter); i++) {
        joules_telemetry *telemetry = NULL;
        if (joules_meter_telemetry(job->meter, i, &telemetry) == 0 &&
            telemetry->time_ns > since_ns) {
            struct text fields = {0};
            json_begin_object(&fields, NULL);
            json_text(&fields, "source", joules_meter_source(job->meter, i));
            add_telemetry(&fields, telemetry);
            json_end_object(&fields);
            message_add(&job->messages, "debug: %s %s", joules_meter_device(job->meter, i)->id,
                        text_string(&fields));
            text_free(&fields);
        }
        free(telemetry);
    }
}

static bool has_warned(joules_meter *meter, const char *code)
{
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++)
        if (strcmp(notice->sensor, "record") == 0 && strcmp(notice->code, code) == 0)
            return true;
    return false;
}

static bool is_over(const struct job *job, int64_t end_ns)
{
    if (job_has_command(job))
        return job->child.exited;
    return job_must_end(job) || joules_now_ns() >= end_ns || has_warned(job->meter, "closed");
}

static int record(struct arguments *arguments)
{
    struct job job;
    bool ready = job_init(&job, arguments);
    job.hangup_reopens = true;
    if (!ready || !job_open(&job, NULL)) {
        job_cancel(&job);
        return STATUS_FAILED;
    }
    joules_summary run;
    joules_meter_summary(job.meter, &run, NULL);
    bool has_command = job_has_command(&job);
    int64_t end_ns = INT64_MAX, shown_ns = 0;
    if (options.max_samples && !has_command)
        end_ns = after_periods_ns(run.total.start_ns, options.max_samples - 1, options.interval_ns);
    if (!arguments->quiet)
        message_add(&job.messages, "recording to %s%s", run.output_path,
                    has_command || options.max_samples ? "" : "; Ctrl-C ends it");

    job_start(&job);
    while (!is_over(&job, end_ns)) {
        job_wait_until(&job, -1, end_ns);
        if (options.debug && job.messages.length == 0)
            add_debug_lines(&job, &shown_ns);
        job_print_messages(&job);
        if (job_should_suspend(&job))
            job_suspend(&job);
    }
    job_stop(&job);
    if (options.debug)
        add_debug_lines(&job, &shown_ns);
    if (!has_command && has_warned(job.meter, "unwritable"))
        job.child.status = STATUS_FAILED;
    job_exit(&job, "");
}

int command_record(int argc, char **argv)
{
    return options_run(&usage, argc, argv, record);
}
