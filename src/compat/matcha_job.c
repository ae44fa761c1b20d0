/* `matcha run` and `matcha wrap`. */
#include "base/duration.h"
#include "compat/matcha.h"
#include "compat/matcha_dialect.h"
#include "compat/matcha_markers.h"
#include "process/passthrough.h"
#include "render/figure.h"
#include "render/message.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* An empty value counts as none. */
static bool set_if_given(joules_config *config, const char *key, const char *value)
{
    if (!value || !*value || joules_config_set(config, key, value) == 0)
        return true;
    say("%s", joules_last_error());
    return false;
}

/* matcha takes the name as given, so its percent signs are doubled. */
static bool set_output(joules_config *config, const char *path)
{
    struct text escaped = {0};
    for (; path && *path; path++)
        text_add_bytes(&escaped, *path == '%' ? "%%" : path, *path == '%' ? 2 : 1);
    bool done = set_if_given(config, "output", text_string(&escaped));
    text_free(&escaped);
    return done;
}

static bool configure(struct arguments *arguments, const struct matcha_options *options)
{
    joules_config *config = arguments->config;
    char interval[32];
    snprintf(interval, sizeof interval, "%" PRIu64 "ms", options->interval_ms);
    arguments->output = options->json && !options->output ? "/dev/stderr" : options->output;
    arguments->every_rank = true;
    matcha_shape_record(config);
    arguments->export.dialect = &matcha_dialect;
    arguments->export.prometheus = options->prometheus;
    struct otlp_options *otlp = &arguments->export.otlp;
    if (options->otlp && *options->otlp) {
        otlp->url = options->otlp;
        otlp->interval_ns = after_periods_ns(0, options->otlp_interval_ms, NS_PER_MS);
        text_add_bytes(&otlp->headers, text_string(&options->otlp_headers),
                       options->otlp_headers.length);
    }
    return matcha_choose_backend(config) && set_if_given(config, "interval", interval) &&
           set_if_given(config, "run_id", getenv("MATCHA_RUN_ID")) &&
           set_if_given(config, "run_id", options->run_id) && set_output(config, arguments->output);
}

static void add_summary(struct text *out, joules_meter *meter, bool names_gpus)
{
    const char *variable = getenv("MATCHA_SUMMARY_GPUS");
    joules_summary run;
    joules_meter_summary(meter, &run, NULL);
    text_add(out, "matcha_energy");
    if (names_gpus || (variable && strcmp(variable, "1") == 0)) {
        text_add(out, " gpus:");
        matcha_add_gpu_name(out, meter);
    }
    if (isfinite(run.total.energy_j))
        text_printf(out, " total:%.0fJ (%.2fWh)", run.total.energy_j, run.total.energy_j / 3600);
    figure_add_field(out, "duration", run.total.duration_s, 1, "s");
    figure_add_field(out, "avg_power", run.total.avg_power_w, 0, "W");
    figure_add_field(out, "peak_power", run.total.peak_power_w, 0, "W");
    text_printf(out, " samples:%" PRIu64 "\n", run.samples);
}

/* matcha's summary goes to stdout, and so does all of a wrapped command's output. */
static int finish(struct job *job, const struct matcha_options *options, struct job_ending ending)
{
    struct text line = {0};
    text_add(&line, ending.mid_line ? "\n" : "");
    job_write(job, STDOUT_FILENO, &line);
    int status = job_finish(job, (struct job_ending){.no_summary = true, .failed = ending.failed});

    text_clear(&line);
    if (job_child(job)->exec_error == 0)
        add_summary(&line, job_meter(job), options->summary_gpus);
    job_write(job, STDOUT_FILENO, &line);
    text_free(&line);
    return status;
}

static int give_up(struct job *job)
{
    const char *backend = getenv("MATCHA_BACKEND");
    if (backend && *backend)
        say("MATCHA_BACKEND is set, so only %s was tried", backend);
    job_give_up(job);
    return STATUS_FAILED; /* matcha has no other status for a refusal. */
}

int matcha_run(struct arguments *arguments, const struct matcha_options *options)
{
    if (!configure(arguments, options))
        return STATUS_FAILED;
    struct job *job;
    if (!job_init(&job, arguments, 0) || !job_open(job, NULL))
        return give_up(job);
    job_run(job, NULL, NULL);
    job_stop(job);
    return finish(job, options, (struct job_ending){0});
}

int matcha_wrap(struct arguments *arguments, const struct matcha_options *options)
{
    if (options->json && !options->output) {
        say("wrap --json needs --output PATH, to keep the records apart from the command's output");
        return STATUS_FAILED;
    }
    struct step_accounting *accounting =
        configure(arguments, options) ? accounting_new(NULL) : NULL;
    if (!accounting)
        return STATUS_FAILED;
    struct markers markers = {0};
    accounting_use_rule(accounting, matcha_find_marker, &markers);

    arguments->export.has_steps = true;
    setenv("PYTHONUNBUFFERED", "1", 1);
    struct job *job;
    struct job_ending ending = {0};
    bool ran =
        job_init(&job, arguments, 0) && passthrough_run(job, accounting, PASS_MERGED, &ending);
    accounting_free(accounting);
    return ran ? finish(job, options, ending) : give_up(job);
}
