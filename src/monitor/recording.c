#include "monitor/recording.h"

#include "base/duration.h"
#include "base/json.h"
#include "process/job.h"
#include "record/fields.h"
#include "render/message.h"

#include <stdlib.h>
#include <string.h>

struct recording {
    struct job *job;
    bool debug;
    int64_t end_ns;
    int64_t shown_ns; /* When the debug lines were last added. */
};

static void add_debug_lines(struct recording *recording)
{
    joules_meter *meter = job_meter(recording->job);
    int64_t since_ns = recording->shown_ns;
    recording->shown_ns = joules_now_ns();
    for (size_t i = 0; i < joules_meter_device_count(meter); i++) {
        joules_telemetry *telemetry = NULL;
        if (joules_meter_telemetry(meter, i, &telemetry) == 0 && telemetry->time_ns > since_ns) {
            struct text fields = {0};
            json_begin_object(&fields, NULL);
            json_text(&fields, "source", joules_meter_source(meter, i));
            add_telemetry(&fields, telemetry);
            json_end_object(&fields);
            message_add(job_messages(recording->job), "debug: %s %s",
                        joules_meter_device(meter, i)->id, text_string(&fields));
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

static void take_turn(void *context, struct job_turn *turn)
{
    struct recording *recording = context;
    struct job *job = recording->job;
    if (recording->debug && job_messages(job)->length == 0)
        add_debug_lines(recording);
    if (!job_has_command(job) &&
        (joules_now_ns() >= recording->end_ns || has_warned(job_meter(job), "closed")))
        turn->goes_on = false;
    turn->next_ns = recording->end_ns;
}

int recording_run(struct arguments *arguments, const struct recording_options *options)
{
    struct job *job;
    if (!job_init(&job, arguments, JOB_HANGUP_REOPENS) || !job_open(job, NULL))
        return job_give_up(job);
    joules_summary run;
    joules_meter_summary(job_meter(job), &run, NULL);
    bool has_command = job_has_command(job);
    struct recording recording = {job, options->debug, INT64_MAX};
    if (options->max_samples && !has_command)
        recording.end_ns =
            after_periods_ns(run.total.start_ns, options->max_samples - 1, options->interval_ns);
    if (!arguments->quiet)
        message_add(job_messages(job), "recording to %s%s", run.output_path,
                    has_command || options->max_samples ? "" : "; Ctrl-C ends it");

    job_run(job, &(struct job_hooks){take_turn}, &recording);
    job_stop(job);
    if (options->debug)
        add_debug_lines(&recording);
    bool failed = !has_command && has_warned(job_meter(job), "unwritable");
    return job_finish(job, (struct job_ending){.failed = failed});
}
