/* Opens and closes a meter, and joins it to its threads, its footprint and its record. */
#include "api/config.h"
#include "api/error.h"
#include "api/session.h"
#include "carbon/live.h"
#include "meter/meter.h"
#include "meter/requests.h"
#include "meter/results.h"
#include "meter/sampler.h"
#include "record/identity.h"
#include "record/kept_rows.h"
#include "record/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Every meter that the API gives out is the first member of one of these. */
struct session {
    joules_meter meter;
    pthread_mutex_t stopping; /* A second stop waits until the first has made the figures final. */
    struct text run_id;
    struct text path;
    char id[16];
    struct writer *writer;
    struct kept_rows *kept; /* Where the writer's rows go if it has no file; or NULL. */
    _Atomic int64_t written_ns;
    struct live_footprint *footprint;
    struct request_hook request_hook;
    int exit_code;
};

static struct session *session_of(joules_meter *meter)
{
    return (struct session *)meter;
}

static void on_sample(void *context, int64_t time_ns)
{
    struct session *session = context;
    live_footprint_advance(session->footprint, time_ns);
    if (session->writer && !session->kept)
        writer_sample(session->writer, time_ns);
}

static bool has_room(struct session *session)
{
    return !session->kept || kept_rows_admit(session->kept);
}

static void on_window(void *context, const joules_window *window)
{
    struct session *session = context;
    if (has_room(session))
        writer_window(session->writer, window);
    else
        writer_note_window(session->writer, window);
}

static void on_request(void *context, const joules_request *request)
{
    struct session *session = context;
    if (session->writer && has_room(session))
        writer_request(session->writer, request);
    if (session->request_hook.settled)
        session->request_hook.settled(session->request_hook.context, request->model,
                                      &request->share);
}

static void on_tick(void *context, int64_t now_ns)
{
    struct session *session = context;
    writer_readings(session->writer, now_ns);
    session->written_ns = now_ns;
}

static int keep_rows(struct session *session, const struct description *description)
{
    session->kept = kept_rows_new();
    session->writer = writer_divert(&session->meter, description, kept_rows_add, session->kept);
    if (!session->kept || !session->writer)
        return JOULES_ENOMEM;
    writer_start(session->writer, description);
    return 0;
}

static int open_outputs(struct session *session, const joules_config *config, struct text *why)
{
    joules_meter *meter = &session->meter;
    uint64_t random[2] = {(uint64_t)system_clock.wall_ns(), (uint64_t)system_clock.now_ns()};
    (void)!getentropy(random, sizeof random);
    snprintf(session->id, sizeof session->id, "%012" PRIx64, random[1] & UINT64_C(0xFFFFFFFFFFFF));
    struct identity identity = identity_find();
    if (config->run_id || identity.launch[0])
        text_add(&session->run_id, config->run_id ? config->run_id : identity.launch);
    else
        text_printf(&session->run_id, "%012" PRIx64, random[0] & UINT64_C(0xFFFFFFFFFFFF));
    if (config->output)
        output_expand(config->output, &session->path, why);
    if (session->run_id.failed || session->path.failed)
        return JOULES_ENOMEM;
    int error = live_footprint_open(meter, &config->rates, &session->footprint, why);
    session->request_hook = config->request_hook;
    meter->listener = (struct listener){session, config->rates.grid.table ? on_sample : NULL,
                                        .request = on_request};
    if (error || !(config->output || config->keeps_rows))
        return error;
    meter->listener =
        (struct listener){session, config->output ? on_sample : meter->listener.sample, on_window,
                          on_tick, on_request};
    identity.command_nodes = config->command_nodes;
    if (config->per_node)
        identity_stand_for_node(&identity);
    struct description description = {
        session->run_id.bytes, session->id, session->footprint, &config->command, &config->labels,
        config->spool,         &identity,   config->part,       config->style};
    if (!config->output)
        return keep_rows(session, &description);
    return writer_open(meter, session->path.bytes, &description, &session->writer, why);
}

static void discard(struct session *session)
{
    bool threads_ended = sampler_close(&session->meter);
    writer_free(session->writer);
    kept_rows_free(session->kept);
    live_footprint_free(session->footprint);
    text_free(&session->run_id);
    text_free(&session->path);
    pthread_mutex_destroy(&session->stopping);
    if (threads_ended) {
        meter_destroy(&session->meter);
        free(session);
    }
}

int joules_meter_open(const joules_config *config, joules_meter **out)
{
    config = config ? config : &default_config;
    struct text why = {0};
    struct session *session = calloc(1, sizeof *session);
    *out = NULL;
    if (!session)
        return keep_error(JOULES_ENOMEM, &why);
    joules_meter *meter = &session->meter;
    pthread_mutex_init(&session->stopping, NULL);
    session->exit_code = -1;

    struct meter_settings settings = config->settings;
    /* A flight recorder forgets the first readings, without which the rest are of no use. */
    settings.keeps_readings &= config->output && !config->spool.kept_lines;
    meter_init(meter, &settings);
    int error = meter_discover(meter, &settings, &why);
    if (!error)
        error = sampler_open(meter);
    if (!error)
        error = meter_start(meter, &settings, &why);
    if (!error)
        error = open_outputs(session, config, &why);
    if (!error)
        error = sampler_start_ledger(meter);
    if (error)
        discard(session);
    else
        *out = meter;
    return keep_error(error, &why);
}

void joules_meter_set_outcome(joules_meter *meter, int exit_code, double cpu_time_s)
{
    session_of(meter)->exit_code = exit_code;
    if (exit_code > 0) /* How much of its work a failed run did is unknown. */
        meter->run_units = NAN;
    meter->cpu_time_s = cpu_time_s;
}

void joules_meter_stop(joules_meter *meter)
{
    if (!meter || meter_forked(meter))
        return;
    struct session *session = session_of(meter);
    pthread_mutex_lock(&session->stopping);
    meter_stop(meter);
    if (!meter->finished) {
        sampler_stop(meter);
        meter_finish(meter);
        live_footprint_finish(session->footprint);
        if (session->writer && !session->kept)
            writer_finish(session->writer, session->exit_code);
    }
    pthread_mutex_unlock(&session->stopping);
}

int joules_meter_reopen(joules_meter *meter)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    return session_of(meter)->writer ? writer_reopen(session_of(meter)->writer) : 0;
}

struct session_record session_record(joules_meter *meter)
{
    struct session *session = session_of(meter);
    bool is_behind = meter->run.has_windows && !meter->finished;
    return (struct session_record){session->id, writer_path(session->writer),
                                   is_behind ? session->written_ns : NEVER};
}

struct row_file {
    int fd;
    int error; /* The first errno value. */
};

static void write_rows(void *context, const struct text *rows)
{
    struct row_file *file = context;
    if (!file->error)
        file->error = output_write(file->fd, rows);
}

int session_write_unrecorded(joules_meter *meter, int fd)
{
    struct session *session = session_of(meter);
    struct row_file file = {fd};
    struct writer *writer = writer_copy(session->writer, write_rows, &file);
    if (!writer)
        return ENOMEM;
    pthread_mutex_lock(&session->stopping);
    bool whole = true;
    if (session->kept) {
        struct text rows = {0};
        whole = kept_rows_copy(session->kept, &rows);
        write_rows(&file, &rows);
        text_free(&rows);
        writer_past_samples(writer);
    }
    writer_sum_up(writer, session->exit_code,
                  whole
                      ? NULL
                      : "only the first steps and windows are listed, though sums and means cover "
                        "them all; give the meter an output to keep every one");
    pthread_mutex_unlock(&session->stopping);
    writer_free(writer);
    return file.error;
}

void joules_meter_close(joules_meter *meter)
{
    /* After a fork the threads are gone and their locks may be held, so the copy is left alone. */
    if (!meter || meter_forked(meter))
        return;
    joules_meter_stop(meter);
    discard(session_of(meter));
}

int joules_meter_summary(joules_meter *meter, joules_summary *summary, joules_result *devices)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    meter_summarise(meter, summary, devices);
    summary->run_id = session_of(meter)->run_id.bytes;
    summary->output_path = session_of(meter)->path.bytes;
    return 0;
}

int joules_meter_footprint(joules_meter *meter, joules_footprint *footprint)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    live_footprint_read(session_of(meter)->footprint, footprint);
    return 0;
}
