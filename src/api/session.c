#include "api/session.h"

#include "meter/meter.h"
#include "meter/results.h"
#include "meter/window.h"

/*
 * Curves grow in bursts, up to half a second apart. Read at their end, a counter's age would vary
 * that much, and rate() with it; read this long ago, it is settled and always equally old.
 */
#define COUNTER_LAG_NS (750 * NS_PER_MS)
/* Where a driver's counter is the source, it is read only once a second. */
#define DRIVER_COUNTER_LAG_NS (1250 * NS_PER_MS)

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

void session_mark_incomplete(joules_meter *meter)
{
    meter->lost_at_start = true;
}

void session_mark_tuned(joules_meter *meter)
{
    meter->limit_tuned = true;
}

void session_set_delays(joules_window *step, int64_t start_delay_ns, int64_t end_delay_ns)
{
    if (step)
        window_set_delays(step, start_delay_ns, end_delay_ns);
}

bool session_is_modelled(const joules_meter *meter)
{
    return meter_is_modelled(meter);
}

bool session_overlaps(const joules_meter *meter, size_t device)
{
    return scope_overlaps(meter->devices, meter->channels, meter->device_count, device);
}

int64_t session_lag_ns(const joules_meter *meter)
{
    int64_t lag_ns = COUNTER_LAG_NS;
    for (size_t i = 0; i < meter->device_count; i++) {
        const struct track *track = meter->tracks[i];
        const struct port *port = track->port;
        bool counted = track->source == SOURCE_COUNTER || port->channel.counter_on_trial;
        if (counted && port->sensor->may_hang && port->channel.period_ns > 0)
            lag_ns = max_ns(lag_ns, DRIVER_COUNTER_LAG_NS);
        lag_ns = max_ns(lag_ns, port->channel.batch_ns);
    }
    return lag_ns;
}

struct notices *session_notices(joules_meter *meter)
{
    return &meter->run.notices;
}

void session_note_part_time(joules_meter *meter)
{
    for (size_t i = 0; i < meter->device_count; i++) {
        struct track *track = meter->tracks[i];
        pthread_mutex_lock(&track->lock);
        bool part_time = analysis_is_part_time(track->analysis) && !meter->devices[i].estimate;
        pthread_mutex_unlock(&track->lock);
        if (part_time)
            notices_note(
                &meter->run.notices, meter->devices[i].sensor, "part-time",
                "Measure runs that are long, or whose steps vary in length.",
                "%s sees only a part of the time, and has no energy counter that can be relied on. "
                "A load that repeats in step with its readings can be wrong by more than the "
                "bound.",
                track->label);
    }
}

const struct hardware *session_hardware(const joules_meter *meter)
{
    return &meter->hardware;
}
