/* Opens and closes a meter, and joins it to its threads, its footprint and its record. */
#include "api/config.h"
#include "api/error.h"
#include "carbon/live.h"
#include "meter/meter.h"
#include "meter/results.h"
#include "meter/sampler.h"
#include "record/identity.h"
#include "record/output.h"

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
    struct writer *writer;
    struct live_footprint *footprint;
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
    if (session->writer)
        writer_sample(session->writer, time_ns);
}

static void on_window(void *context, const joules_window *window)
{
    writer_window(((struct session *)context)->writer, window);
}

static void on_request(void *context, const joules_request *request)
{
    writer_request(((struct session *)context)->writer, request);
}

static void on_tick(void *context, int64_t now_ns)
{
    writer_readings(((struct session *)context)->writer, now_ns);
}

static int open_outputs(struct session *session, const joules_config *config, struct text *why)
{
    joules_meter *meter = &session->meter;
    uint64_t random[2] = {(uint64_t)system_clock.wall_ns(), (uint64_t)system_clock.now_ns()};
    (void)!getentropy(random, sizeof random);
    char id[16];
    snprintf(id, sizeof id, "%012" PRIx64, random[1] & UINT64_C(0xFFFFFFFFFFFF));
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
    if (config->rates.grid.table)
        meter->listener = (struct listener){session, on_sample};
    if (error || !config->output)
        return error;
    meter->listener = (struct listener){session, on_sample, on_window, on_tick, on_request};
    identity.command_nodes = config->command_nodes;
    if (config->per_node)
        identity_stand_for_node(&identity);
    struct description description = {
        session->run_id.bytes, id,        session->footprint, &config->command, &config->labels,
        config->spool,         &identity, config->part,       config->style};
    return writer_open(meter, session->path.bytes, &description, &session->writer, why);
}

static void discard(struct session *session)
{
    bool threads_ended = sampler_close(&session->meter);
    writer_free(session->writer);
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
        if (session->writer)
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
