#include "meter/meter.h"

#include "base/duration.h"
#include "meter/ledger.h"
#include "meter/measure.h"
#include "meter/requests.h"
#include "meter/selection.h"
#include "sensor/choice.h"

#include <math.h>
#include <stdlib.h>

/* Curves begin this long before the meter, so that they can take in the driver's own history. */
#define PROLOGUE_NS (2 * NS_PER_S)

int meter_add_tracks(joules_meter *meter, const struct port *ports, size_t count,
                     const bool *chosen, int64_t origin_ns)
{
    meter->origin_ns = origin_ns;
    meter->all_tracks = calloc(count + 1, sizeof *meter->all_tracks);
    meter->tracks = (struct track **)calloc(count + 1, sizeof(struct track *));
    meter->channels = (const struct channel **)calloc(count + 1, sizeof(struct channel *));
    meter->devices = calloc(count + 1, sizeof *meter->devices);
    if (!meter->all_tracks || !meter->tracks || !meter->channels || !meter->devices)
        return JOULES_ENOMEM;
    for (size_t i = 0; i < count; i++)
        if ((!chosen || chosen[i]) && !track_init(&meter->all_tracks[meter->all_track_count++],
                                                  &ports[i], &meter->run, origin_ns))
            return JOULES_ENOMEM;
    return 0;
}

static void leave_unclaimed(joules_meter *meter, const struct meter_settings *settings,
                            bool *chosen)
{
    for (size_t i = 0; settings->claim && i < meter->hardware.port_count; i++) {
        const struct channel *channel = &meter->hardware.ports[i].channel;
        if (!chosen[i] || (chosen[i] = settings->claim(settings->claim_context, channel)) ||
            channel->inside)
            continue;
        meter->left_kinds |= KIND_BIT(channel->kind);
        coverage_add(&meter->coverage, channel);
    }
}

void meter_init(joules_meter *meter, const struct meter_settings *settings)
{
    fork_watch();
    meter->generation = fork_generation;
    meter->run.clock = settings->clock;
    meter->drive = settings->drive;
    meter->run.source = settings->source;
    meter->run.memory_power = settings->memory_power;
    meter->run.keeps_readings = settings->keeps_readings;
    meter->run.history_ns = settings->history_ns;
    meter->run.start_ns = meter->run.stop_ns = NEVER;
    meter->interval_ns = settings->interval_ns;
    meter->cpu_time_s = NAN;
    names_init(&meter->names);
    meter->step_units = settings->step_units > 0 ? settings->step_units : NAN;
    meter->run_units = settings->run_units > 0 ? settings->run_units : NAN;
    meter->unit = names_intern_unit(&meter->names, settings->unit);
    ledger_init(&meter->ledger);
    requests_init(&meter->requests, settings->idle_w);
}

int meter_discover(joules_meter *meter, const struct meter_settings *settings, struct text *why)
{
    int error = hardware_open_as(&meter->hardware, settings->wish, &meter->run.notices);
    while (notices_at(&meter->run.notices, meter->discovery_notices))
        meter->discovery_notices++;
    bool *chosen = error ? NULL : calloc(meter->hardware.port_count + 1, sizeof *chosen);
    error = chosen
                ? choose_ports(&meter->hardware, &meter->run.notices, settings->gpus, chosen, why)
                : JOULES_ENOMEM;
    if (!error) {
        leave_unclaimed(meter, settings, chosen);
        error = meter_add_tracks(meter, meter->hardware.ports, meter->hardware.port_count, chosen,
                                 settings->clock->now_ns() - PROLOGUE_NS);
    }
    free(chosen);
    return error;
}

int meter_start(joules_meter *meter, const struct meter_settings *settings, struct text *why)
{
    int error = select_devices(meter, settings, why);
    return error ? error : meter_begin_run(meter, settings);
}

int meter_begin_run(joules_meter *meter, const struct meter_settings *settings)
{
    meter->run.start_ns = meter->run.clock->now_ns();
    int64_t interval_ns = meter->interval_ns;
    meter->first_sample_ns = meter->run.start_ns + (settings->watch.groups ? 0 : interval_ns);
    meter->last_sample_ns =
        settings->max_samples
            ? after_periods_ns(meter->first_sample_ns, settings->max_samples - 1, interval_ns)
            : NEVER;

    meter->watches = calloc(meter->device_count + 1, sizeof *meter->watches);
    if (!meter->watches)
        return JOULES_ENOMEM;
    for (size_t i = 0; i < meter->device_count; i++) {
        struct watch_settings watch = settings->watch;
        watch.checks &= !meter->devices[i].inside;
        watch_init(&meter->watches[i], meter->tracks[i], watch, interval_ns, meter->last_sample_ns);
    }
    return ledger_start(meter) ? 0 : JOULES_ENOMEM;
}

void meter_sleep(joules_meter *meter, struct wakeup *wakeup, unsigned seen, int64_t deadline_ns)
{
    if (meter->drive)
        meter->drive(meter, deadline_ns);
    else
        wakeup_wait(wakeup, seen, deadline_ns);
}

int meter_await(joules_meter *meter, int64_t time_ns, int64_t timeout_ns)
{
    int64_t began_ns = meter->run.clock->now_ns();
    for (;;) {
        unsigned seen = wakeup_count(&meter->progress);
        bool passed = meter_horizon_ns(meter) >= min_ns(time_ns, meter->run.stop_ns);
        if (passed && (ledger_try(meter) || !meter->run.has_windows))
            return 0;
        if (!passed)
            meter_hurry(meter);
        int64_t now_ns = meter->run.clock->now_ns();
        int64_t left_ns = max_ns(timeout_ns, 0) - (now_ns - began_ns);
        if (left_ns <= 0)
            return JOULES_ETIMEDOUT;
        /* Neither a stalled sensor nor the ledger wakes this wait, so it polls for them. */
        meter_sleep(meter, &meter->progress, seen,
                    now_ns + min_ns(left_ns, (passed ? 1 : 100) * NS_PER_MS));
    }
}

void meter_stop(joules_meter *meter)
{
    int64_t running = NEVER;
    if (atomic_compare_exchange_strong(&meter->run.stop_ns, &running, meter->run.clock->now_ns()))
        wakeup_signal(&meter->demand);
}

void meter_finish(joules_meter *meter)
{
    int64_t now_ns = meter->run.clock->now_ns();
    for (size_t i = 0; i < meter->device_count; i++) {
        struct track *track = meter->tracks[i];
        bool live = track->state <= ANALYSIS_LIVE;
        track_take(track, &(struct reading){READING_END, now_ns - now_ns % READING_TICK_NS});
        if (live && track->horizon_ns < meter->run.stop_ns)
            track_warn_stalled(track);
    }
    meter->finished = true;
    wakeup_signal(&meter->progress);
    ledger_tick(meter);
}

void meter_destroy(joules_meter *meter)
{
    ledger_free(meter);
    requests_free(&meter->requests);
    for (size_t i = 0; i < meter->all_track_count; i++)
        track_free(&meter->all_tracks[i]);
    for (size_t i = 0; meter->watches && i < meter->device_count; i++)
        watch_free(&meter->watches[i]);
    free(meter->watches);
    free(meter->all_tracks);
    free((void *)meter->tracks);
    free((void *)meter->channels);
    free(meter->devices);
    hardware_close(&meter->hardware);
    names_free(&meter->names);
    notices_free(&meter->run.notices);
}
