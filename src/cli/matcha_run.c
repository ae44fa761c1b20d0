/* `matcha run` and `matcha wrap`. */
#include "cli/matcha.h"
#include "compat/matcha_markers.h"
#include "process/passthrough.h"
#include "render/message.h"
#include "render/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    uint64_t interval_ms;
    bool json;
    const char *output;
    const char *run_id;
    const char *prometheus;
    bool summary_gpus;
    bool unused;
} options = {.interval_ms = 100};

static int take_label(const char *value, joules_config *config)
{
    if (joules_config_set(config, "label", value) == 0)
        return 0;
    say("--label: %s", joules_last_error());
    return STATUS_FAILED;
}

static int refuse_otlp(const char *value, joules_config *config)
{
    (void)value, (void)config;
    say("joules does not push OTLP; let the collector scrape --prometheus [HOST]:PORT instead");
    return STATUS_FAILED;
}

/* `run` takes all but the first. */
static const struct cli_option wrap_options[] = {
    {'p', "keep-output", NULL, NULL, .flag = &options.unused},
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
    {0, "otlp", "URL", NULL, .take = refuse_otlp},
    {0, "otlp-header", "KEY=VALUE", NULL, .take = refuse_otlp},
    {0, "otlp-interval", "MS", NULL, .take = refuse_otlp},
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

/* An empty value counts as none. */
static bool set_if_given(joules_config *config, const char *key, const char *value)
{
    if (!value || !*value || joules_config_set(config, key, value) == 0)
        return true;
    say("%s", joules_last_error());
    return false;
}

/* matcha takes the name as given, so its percent signs are no escapes. */
static bool set_output(joules_config *config, const char *path)
{
    struct text escaped = {0};
    for (; path && *path; path++)
        text_add_bytes(&escaped, *path == '%' ? "%%" : path, *path == '%' ? 2 : 1);
    bool done = set_if_given(config, "output", text_string(&escaped));
    text_free(&escaped);
    return done;
}

static bool configure(struct arguments *arguments)
{
    joules_config *config = arguments->config;
    char interval[32];
    snprintf(interval, sizeof interval, "%" PRIu64 "ms", options.interval_ms);
    const char *summary_gpus = getenv("MATCHA_SUMMARY_GPUS");
    options.summary_gpus |= summary_gpus && strcmp(summary_gpus, "1") == 0;
    arguments->output = options.json && !options.output ? "/dev/stderr" : options.output;
    arguments->every_rank = true;
    arguments->export.matcha = true;
    arguments->export.prometheus = options.prometheus;
    return matcha_choose_backend(config) && set_if_given(config, "interval", interval) &&
           set_if_given(config, "run_id", getenv("MATCHA_RUN_ID")) &&
           set_if_given(config, "run_id", options.run_id) && set_output(config, arguments->output);
}

static void add_summary(struct text *out, joules_meter *meter)
{
    joules_summary run;
    joules_meter_summary(meter, &run, NULL);
    text_add(out, "matcha_energy");
    if (options.summary_gpus) {
        text_add(out, " gpus:");
        matcha_add_gpu_name(out, meter);
    }
    if (isfinite(run.total.energy_j))
        text_printf(out, " total:%.0fJ (%.2fWh)", run.total.energy_j, run.total.energy_j / 3600);
    summary_add_field(out, "duration", run.total.duration_s, 1, "s");
    summary_add_field(out, "avg_power", run.total.avg_power_w, 0, "W");
    summary_add_field(out, "peak_power", run.total.peak_power_w, 0, "W");
    text_printf(out, " samples:%" PRIu64 "\n", run.samples);
}

/* Unlike job_exit(), this puts the summary on stdout. */
static _Noreturn void finish(struct job *job)
{
    struct text line = {0};
    text_add(&line, job->mid_line ? "\n" : "");
    job_write(job, STDOUT_FILENO, &line);

    job_collect_warnings(job);
    child_explain_failure(&job->child, &job->messages);
    job_write(job, STDERR_FILENO, &job->messages);

    text_clear(&line);
    if (job->child.exec_error == 0)
        add_summary(&line, job->meter);
    job_write(job, STDOUT_FILENO, &line);
    job_exit_silently(job);
}

static int give_up(struct job *job)
{
    const char *backend = getenv("MATCHA_BACKEND");
    if (backend && *backend)
        say("MATCHA_BACKEND is set, so only %s was tried", backend);
    job_cancel(job);
    return STATUS_FAILED;
}

static int run(struct arguments *arguments)
{
    if (!arguments->operands[0])
        return usage_error(&run_usage, "no command to run");
    if (!configure(arguments))
        return STATUS_FAILED;
    struct job job;
    if (!job_init(&job, arguments) || !job_open(&job, NULL))
        return give_up(&job);
    job_run(&job);
    finish(&job);
}

static int wrap(struct arguments *arguments)
{
    if (!arguments->operands[0])
        return usage_error(&wrap_usage, "no command to run");
    if (options.json && !options.output) {
        say("wrap --json needs --output PATH, to keep the records apart from the command's output");
        return STATUS_FAILED;
    }
    struct tally *tally = configure(arguments) ? tally_new(NULL) : NULL;
    if (!tally)
        return STATUS_FAILED;
    struct markers markers = {0};
    tally_use_rule(tally, matcha_find_marker, &markers);

    arguments->export.has_steps = true;
    setenv("PYTHONUNBUFFERED", "1", 1);
    struct job job;
    bool ready = job_init(&job, arguments);
    job.merges_streams = true;
    if (!ready || !passthrough_run(&job, tally, false)) {
        tally_free(tally);
        return give_up(&job);
    }
    finish(&job);
}

int matcha_run(int argc, char **argv)
{
    return options_run(&run_usage, argc, argv, run);
}

int matcha_wrap(int argc, char **argv)
{
    return options_run(&wrap_usage, argc, argv, wrap);
}
