#include "meter/sources.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define STALL_NS (1200 * NS_PER_MS)
#define FAILING_NS NS_PER_S
#define RETRY_NS NS_PER_S
#define SLEEP_POLL_NS (20 * NS_PER_MS)
#define MEMORY_POLL_NS (500 * NS_PER_MS)

const char *const source_names[] = {"buffer", "instant", "counter", "average", "auto"};

static const struct source_methods *methods_of(const struct track *track, enum source source)
{
    const struct channel *channel = &track->port->channel;
    if (source == SOURCE_BUFFER)
        return &buffer_source;
    if (source == SOURCE_COUNTER && track->port->sensor->read_stamped)
        return &stamped_source;
    if (source == SOURCE_COUNTER)
        return channel->counter_on_trial ? &tried_source : &counter_source;
    return channel->sample_ns ? &sampled_source : &polled_source;
}

/* The next best after `source`, or the best after SOURCE_AUTO, which also follows the last. */
static enum source next_source(const struct track *track, enum source source)
{
    static const enum source counter_first[] = {[SOURCE_AUTO] = SOURCE_COUNTER,
                                                [SOURCE_COUNTER] = SOURCE_INSTANT,
                                                [SOURCE_INSTANT] = SOURCE_AVERAGE,
                                                [SOURCE_AVERAGE] = SOURCE_AUTO};
    if (track->port->channel.counter_on_trial)
        return counter_first[source];
    return source == SOURCE_AUTO ? SOURCE_BUFFER : source + 1;
}

bool track_init(struct track *track, const struct port *port, struct run *run, int64_t origin_ns)
{
    const struct channel *channel = &port->channel;
    *track = (struct track){.port = port, .run = run, .horizon_ns = origin_ns, .floor_w = NAN};
    track->trace.power_w = track->frozen_w = NAN;
    track->trace.inflation = 1;
    if (channel->kind == JOULES_KIND_GPU)
        snprintf(track->label, sizeof track->label, "GPU %d", channel->index);
    else
        snprintf(track->label, sizeof track->label, "%s", channel->id);
    pthread_mutex_init(&track->lock, NULL);
    return curve_init(&track->curve, origin_ns, run->history_ns);
}

void track_free(struct track *track)
{
    curve_free(&track->curve);
    curve_free(&track->memory);
    free(track->readings);
    pthread_mutex_destroy(&track->lock);
}

void track_warn(struct track *track, const char *code, const char *what, const char *fix)
{
    if (!atomic_exchange(&track->fault_told, true))
        notices_warn(&track->run->notices, track->port->sensor->name, code, fix, "%s %s",
                     track->label, what);
}

void track_warn_stalled(struct track *track)
{
    track_warn(track, "stalled", "is not answering, so some energy may be missing",
               "See `dmesg` for the cause; the device may need a reset.");
}

void track_range_w(const struct track *track, double *floor_w, double *ceiling_w)
{
    double limit_w = track->port->channel.power_limit_w;
    *ceiling_w = fmax(track->ceiling_w, limit_w > 0 ? limit_w : 1.5 * track->ceiling_w);
    *floor_w = fmin(track->floor_w, 0.15 * *ceiling_w);
}

enum read_status track_read_power(struct track *track, enum power_domain domain, double *power_w)
{
    enum read_status status = port_power(track->port, domain, power_w);
    bool rests = *power_w == 0 && track->port->channel.can_rest;
    bool possible = (*power_w > 0 || rests) && *power_w <= track_most_w(track);
    return status == READ_OK && !possible ? READ_FAILED : status;
}

static void go_down(struct track *track, enum read_status status)
{
    if (status == READ_LOST)
        track_warn(track, "lost", "was lost, so its energy since its last reading is missing",
                   "See `dmesg` for the cause; the device may need a reset.");
    else
        track_warn(track, "gap", "stopped giving readings, so some energy is missing", "");
    track->state = TRACK_DOWN;
    track->due_ns = track_now_ns(track) + RETRY_NS;
}

void track_freeze(struct track *track)
{
    track_warn(track, "frozen", "has readings that stopped changing, so some energy is missing",
               "If it does not recover, the device may need a reset.");
    track->frozen_w = track->source == SOURCE_COUNTER ? 0 : track->polled.value_w;
    if (track->source == SOURCE_INSTANT || track->source == SOURCE_AVERAGE) {
        pthread_mutex_lock(&track->lock);
        track->stale_from_ns = track->polled.cadence.change_ns;
        track->stale_until_ns = track->horizon_ns;
        pthread_mutex_unlock(&track->lock);
    }
    track->state = TRACK_DOWN;
}

static bool still_frozen(struct track *track)
{
    if (isnan(track->frozen_w))
        return false;
    uint64_t ticks = 0;
    double power_w = 0;
    /* A stamped counter knows when it is frozen, and then refuses a plain read. */
    if (track->source == SOURCE_COUNTER)
        return port_counter(track->port, 0, &ticks) != READ_OK ||
               (ticks == track->counter.ticks && !track->port->sensor->read_stamped);
    return track_read_power(track, track_domain(track), &power_w) != READ_OK ||
           power_w == track->frozen_w;
}

static bool allowed(const struct track *track, enum source source)
{
    enum source wanted = track->run->source;
    bool forced = wanted != SOURCE_AUTO && track->port->channel.kind == JOULES_KIND_GPU;
    return forced ? source == wanted : source != SOURCE_BUFFER || !track->buffer_refused;
}

/* Starts the best source after `after` that answers. */
static enum read_status choose(struct track *track, enum source after)
{
    enum read_status result = READ_UNSUPPORTED;
    for (enum source source = next_source(track, after);
         source != SOURCE_AUTO && result != READ_LOST; source = next_source(track, source)) {
        if (!allowed(track, source))
            continue;
        enum source before = atomic_exchange(&track->source, source);
        enum read_status status = READ_FAILED;
        for (int tries = 0; tries < 3 && status == READ_FAILED; tries++)
            status = methods_of(track, source)->begin(track);
        if (status == READ_OK) {
            track->failing_since_ns = 0;
            track->began = true;
            return READ_OK;
        }
        track->source = before;
        if (status != READ_UNSUPPORTED)
            result = status;
        /* A passing error is no reason to do without a better source for good. */
        if (status == READ_FAILED)
            track->retry_ns = track_now_ns(track) + 10 * RETRY_NS;
    }
    return result;
}

/* A board that refuses every other read has no sensor, and its buffer holds the driver's guess. */
static bool only_buffer(struct track *track)
{
    double power_w = 0;
    return track->source == SOURCE_BUFFER && track->counter.due_ns == NEVER &&
           port_power(track->port, POWER_INSTANT, &power_w) == READ_UNSUPPORTED &&
           port_power(track->port, POWER_AVERAGE, &power_w) == READ_UNSUPPORTED;
}

static void start(struct track *track)
{
    bool first = track->state == TRACK_NEW;
    if (!first)
        trace_gap(track, track_now_ns(track) - NS_PER_MS);
    if (still_frozen(track)) {
        track->due_ns = track_now_ns(track) + RETRY_NS;
        return;
    }
    track->trace.power_w = track->frozen_w = NAN;
    track->counter.valid = false;
    track->counter.due_ns = track->counter.suspect_ns = 0;

    enum read_status status = choose(track, SOURCE_AUTO);
    if (status == READ_OK) {
        crosscheck(track, true);
        if (first)
            track->estimate = only_buffer(track);
        track->state = TRACK_LIVE;
    } else if (status == READ_UNSUPPORTED && first) {
        track->state = TRACK_ABSENT;
    } else {
        go_down(track, status);
    }
}

static void poll_memory(struct track *track, int64_t now_ns)
{
    if (!track->run->memory_power || now_ns < track->memory_due_ns)
        return;
    double power_w = 0;
    enum read_status status = track_read_power(track, POWER_MEMORY, &power_w);
    track->memory_due_ns = status == READ_UNSUPPORTED ? NEVER : now_ns + MEMORY_POLL_NS * 0.9;
    if (status != READ_OK)
        return;
    pthread_mutex_lock(&track->lock);
    if (track->memory.points ||
        curve_init(&track->memory, now_ns - MEMORY_POLL_NS, track->run->history_ns))
        curve_append(&track->memory, &(struct segment){now_ns, power_w, power_w});
    pthread_mutex_unlock(&track->lock);
}

static void follow(struct track *track)
{
    enum source source = track->source;
    enum read_status status = methods_of(track, source)->poll(track);
    int64_t now_ns = track_now_ns(track);
    if (status != READ_FAILED)
        track->failing_since_ns = 0;
    else if (track->failing_since_ns == 0)
        track->failing_since_ns = now_ns;

    if (status == READ_FAILED && now_ns - track->failing_since_ns > FAILING_NS) {
        track->retry_ns = now_ns + 10 * RETRY_NS;
        status = choose(track, source);
        status = status == READ_UNSUPPORTED ? READ_FAILED : status;
    } else if (status == READ_FAILED) {
        track->due_ns = min_ns(track->due_ns, now_ns + FAILING_NS / 20);
        return;
    } else if (status == READ_UNSUPPORTED) {
        status = choose(track, source);
    } else if (status == READ_OK && track->retry_ns != 0 && now_ns >= track->retry_ns &&
               track->state == TRACK_LIVE && !track_stopping(track)) {
        track->retry_ns = 0;
        if (source != next_source(track, SOURCE_AUTO))
            status = choose(track, SOURCE_AUTO);
    }
    if (status != READ_OK)
        go_down(track, status);
    else if (track->state == TRACK_LIVE)
        crosscheck(track, track->horizon_ns >= track->run->stop_ns);
}

/* A read would wake the device and raise its power, so the time goes unmeasured. */
static void let_sleep(struct track *track, int64_t now_ns)
{
    /* It is no fault, and of no account to a run that has not begun or has ended. */
    if (now_ns > track->run->start_ns && !track_stopping(track) && !track->port->channel.inside &&
        !track->port->channel.spare)
        track_warn(track, "asleep",
                   "was powered down for some or all of the run, and that time is not measured",
                   "It draws little then. To keep it awake, write `on` to its power/control file "
                   "in sysfs.");
    trace_gap(track, now_ns);
    track->state = TRACK_DOWN;
    track->due_ns = now_ns + SLEEP_POLL_NS;
}

static bool urgent(const struct track *track, int64_t now_ns)
{
    /* These sources sleep for long, and a new demand should not have to wait that out. */
    bool sleeps = track->source == SOURCE_BUFFER || track->source == SOURCE_COUNTER ||
                  track->port->channel.sample_ns != 0;
    bool wanted = track_stopping(track) ||
                  (track->source == SOURCE_BUFFER && now_ns < track->run->hurry_until_ns);
    return track->state == TRACK_LIVE && sleeps && wanted && !track->hurrying;
}

int64_t track_poll(struct track *track)
{
    int64_t now_ns = track_now_ns(track);
    if (track->state == TRACK_ABSENT || track->state == TRACK_DONE)
        return NEVER;
    if (track->state == TRACK_DOWN && track_stopping(track)) {
        track->state = TRACK_DONE;
        return NEVER;
    }
    if (now_ns < track->due_ns && !urgent(track, now_ns))
        return track->due_ns;

    track->busy_since_ns = now_ns;
    track->hurrying = track_stopping(track) ||
                      (track->source == SOURCE_BUFFER && now_ns < track->run->hurry_until_ns);
    if (track->run->has_phases && !track->readings) {
        struct reading *readings = malloc(READING_CAPACITY * sizeof *readings);
        pthread_mutex_lock(&track->lock);
        track->readings = readings;
        pthread_mutex_unlock(&track->lock);
    }
    if (port_asleep(track->port))
        let_sleep(track, now_ns);
    else if (track->state == TRACK_LIVE)
        follow(track);
    else
        start(track);
    if (track->state == TRACK_LIVE)
        poll_memory(track, now_ns);
    track->busy_since_ns = 0;

    bool finished = track->horizon_ns >= track->run->stop_ns && track->counter.suspect_ns == 0;
    if (track_stopping(track) && (finished || track->state == TRACK_DOWN))
        track->state = TRACK_DONE;
    return track->state == TRACK_DONE || track->state == TRACK_ABSENT ? NEVER : track->due_ns;
}

bool track_stalled(struct track *track, int64_t now_ns)
{
    int64_t since_ns = track->busy_since_ns;
    return since_ns != 0 && now_ns - max_ns(since_ns, track->run->resumed_ns) > STALL_NS;
}

bool track_passed(struct track *track, int64_t time_ns, int64_t now_ns)
{
    return track->horizon_ns >= time_ns || track->state > TRACK_LIVE ||
           track_stalled(track, now_ns);
}
