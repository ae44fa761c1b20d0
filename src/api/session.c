/* Opening and closing: where a meter gets its threads and its record. */
#include "api/session.h"

#include "api/config.h"
#include "carbon/live.h"
#include "meter/sampler.h"
#include "record/identity.h"
#include "record/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct session {
    pthread_mutex_t stopping; /* A second stop waits until the first has made the figures final. */
    struct text run_id;
    struct text path;
    struct writer *writer;
    struct live_footprint *footprint;
    int exit_code;
};

const char *joules_version(void)
{
    return JOULES_VERSION;
}

int64_t joules_now_ns(void)
{
    return system_clock.now_ns();
}

int64_t session_now_ns(const joules_meter *meter)
{
    return meter->run.clock->now_ns();
}

int64_t session_wall_ns(const joules_meter *meter, int64_t time_ns)
{
    return meter->run.clock->wall_ns() - (session_now_ns(meter) - time_ns);
}

void session_wait(joules_meter *meter, struct wakeup *wakeup, unsigned seen, int64_t deadline_ns)
{
    meter_sleep(meter, wakeup, seen, deadline_ns);
}

static int open_session(joules_meter *meter, const joules_config *config, struct text *why)
{
    struct session *session = meter->session = calloc(1, sizeof *session);
    if (!session)
        return JOULES_ENOMEM;
    pthread_mutex_init(&session->stopping, NULL);
    session->exit_code = -1;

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
    if (error || !config->output)
        return error;
    struct description description = {
        session->run_id.bytes, id,           session->footprint, &config->command, &config->labels,
        config->time_format,   config->spool};
    identity.command_nodes = config->command_nodes;
    description.identity = &identity;
    description.part = config->part;
    description.matcha_rows = config->matcha_rows;
    if (config->per_node)
        identity_stand_for_node(&identity);
    return writer_open(meter, session->path.bytes, &description, &session->writer, why);
}

static void discard(joules_meter *meter)
{
    bool threads_ended = sampler_close(meter);
    struct session *session = meter->session;
    if (session) {
        writer_free(session->writer);
        live_footprint_free(session->footprint);
        text_free(&session->run_id);
        text_free(&session->path);
        pthread_mutex_destroy(&session->stopping);
        free(session);
    }
    if (threads_ended)
        meter_free(meter);
}

int joules_meter_open(const joules_config *config, joules_meter **out)
{
    config = config ? config : &default_config;
    struct text why = {0};
    joules_meter *meter = NULL;
    int error = meter_create(&config->settings, &meter, &why);
    if (!error)
        error = sampler_open(meter);
    if (!error)
        error = meter_start(meter, &config->settings, &why);
    if (!error)
        error = open_session(meter, config, &why);
    if (!error) {
        live_footprint_listen(meter->session->footprint);
        error = sampler_start_ledger(meter);
    }
    if (error && meter)
        discard(meter);
    *out = error ? NULL : meter;
    return conclude(error, &why);
}

void joules_meter_set_outcome(joules_meter *meter, int exit_code, double cpu_time_s)
{
    meter->session->exit_code = exit_code;
    if (exit_code > 0) /* How much of its work a failed run did is unknown. */
        meter->run_units = NAN;
    meter->cpu_time_s = cpu_time_s;
}

void joules_meter_stop(joules_meter *meter)
{
    if (!meter || meter_forked(meter))
        return;
    struct session *session = meter->session;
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
    return meter->session->writer ? writer_reopen(meter->session->writer) : 0;
}

void joules_meter_close(joules_meter *meter)
{
    /* After a fork the threads are gone and their locks may be held, so the copy is left alone. */
    if (!meter || meter_forked(meter))
        return;
    joules_meter_stop(meter);
    discard(meter);
}

int joules_meter_summary(joules_meter *meter, joules_summary *summary, joules_result *devices)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    meter_summarise(meter, summary, devices);
    summary->run_id = meter->session->run_id.bytes;
    summary->output_path = meter->session->path.bytes;
    return 0;
}

int joules_meter_footprint(joules_meter *meter, joules_footprint *footprint)
{
    if (meter_forked(meter))
        return JOULES_EFORKED;
    live_footprint_read(meter->session->footprint, footprint);
    return 0;
}
