#include "meter/track.h"

#include <stdio.h>
#include <string.h>

#define STALL_NS (1200 * NS_PER_MS)
#define MEMORY_POLL_NS (500 * NS_PER_MS)

/* Each channel warns of a fault only once, and each meter of a disagreement only once. */
static void notify(void *context, const char *code, const char *what, const char *fix)
{
    struct track *track = context;
    struct run *run = track->run;
    const char *sensor = track->port->sensor->name;
    if (!fix)
        notices_note(&run->notices, sensor, code, "", "%s: %s", track->label, what);
    else if (strcmp(code, "disagreement") != 0 && !atomic_exchange(&track->fault_told, true))
        notices_warn(&run->notices, sensor, code, fix, "%s %s", track->label, what);
    else if (!track->fault_told && !atomic_exchange(&run->disagreement_told, true))
        notices_warn(&run->notices, "meter", code, fix, "%s: %s", track->label, what);
}

void track_warn_stalled(struct track *track)
{
    notify(track, "stalled", "is not answering, so some energy may be missing",
           "See `dmesg` for the cause; the device may need a reset.");
}

static void publish(struct track *track)
{
    const struct analysis_status *status = analysis_status(track->analysis);
    track->source = status->source;
    track->estimate = status->estimate;
    track->reached_ns = curve_last(analysis_curve(track->analysis))->time_ns;
    track->horizon_ns = status->settled_ns;
    track->state = status->state;
}

static void analyse(struct track *track, const struct reading *reading)
{
    if (track->run->keeps_readings && analysis_status(track->analysis)->state <= ANALYSIS_DOWN)
        reading_write(&track->log_context, reading, &track->log);
    analysis_take(track->analysis, reading);
}

static void take(void *context, const struct reading *readings, size_t count,
                 struct request requests[SOURCE_COUNT])
{
    struct track *track = context;
    pthread_mutex_lock(&track->lock);
    for (size_t i = 0; i < count; i++)
        analyse(track, &readings[i]);
    analysis_plan(track->analysis, requests);
    /* The run starts once no track is new, which must be after the whole of each first poll. */
    if (track->state != ANALYSIS_NEW)
        publish(track);
    pthread_mutex_unlock(&track->lock);
}

void track_take(struct track *track, const struct reading *reading)
{
    pthread_mutex_lock(&track->lock);
    analyse(track, reading);
    publish(track);
    pthread_mutex_unlock(&track->lock);
}

void track_swap_log(struct track *track, struct text *spare)
{
    text_clear(spare);
    pthread_mutex_lock(&track->lock);
    struct text log = track->log;
    track->log = *spare;
    track->log_context = (struct reading_context){0};
    pthread_mutex_unlock(&track->lock);
    *spare = log;
}

bool track_init(struct track *track, const struct port *port, struct run *run, int64_t origin_ns)
{
    const struct channel *channel = &port->channel;
    *track = (struct track){.port = port,
                            .run = run,
                            .source = SOURCE_AUTO,
                            .horizon_ns = origin_ns,
                            .reached_ns = origin_ns,
                            .reader = {port, run, take, track}};
    if (channel->kind == JOULES_KIND_GPU)
        snprintf(track->label, sizeof track->label, "GPU %d", channel->index);
    else
        snprintf(track->label, sizeof track->label, "%s", channel->id);
    pthread_mutex_init(&track->lock, NULL);
    track->analysis = analysis_new(&(struct analysis_setup){
        channel, port->sensor->may_hang, run->source, origin_ns, run->history_ns, notify, track});
    if (track->analysis)
        analysis_plan(track->analysis, track->reader.requests);
    return track->analysis != NULL;
}

void track_free(struct track *track)
{
    analysis_free(track->analysis);
    curve_free(&track->memory);
    text_free(&track->log);
    pthread_mutex_destroy(&track->lock);
}

static void poll_memory(struct track *track, int64_t now_ns)
{
    /* The last poll takes the curve to the end of the run. */
    bool is_last =
        track->state == ANALYSIS_DONE && track->run->stop_ns != NEVER && track->memory.points;
    if (!track->run->memory_power ||
        !(is_last || (track->state == ANALYSIS_LIVE && now_ns >= track->memory_due_ns)))
        return;
    double power_w = 0;
    enum read_status status = port_power(track->port, POWER_MEMORY, &power_w);
    track->memory_due_ns = status == READ_UNSUPPORTED ? NEVER : now_ns + MEMORY_POLL_NS * 9 / 10;
    if (status != READ_OK || !(power_w > 0 && power_w <= track->port->channel.max_power_w))
        return;
    int64_t end_ns = min_ns(is_last ? NEVER : now_ns, track->run->stop_ns);
    pthread_mutex_lock(&track->lock);
    if (track->memory.points ||
        curve_init(&track->memory, now_ns - MEMORY_POLL_NS, track->run->history_ns))
        curve_append(&track->memory, &(struct segment){end_ns, power_w, power_w});
    pthread_mutex_unlock(&track->lock);
}

int64_t track_poll(struct track *track)
{
    if (track->state > ANALYSIS_DOWN)
        return NEVER;
    int64_t now_ns = track->run->clock->now_ns();
    track->busy_since_ns = now_ns;
    int64_t due_ns = reader_poll(&track->reader);
    if (track->state == ANALYSIS_NEW) {
        pthread_mutex_lock(&track->lock);
        publish(track);
        pthread_mutex_unlock(&track->lock);
    }
    poll_memory(track, now_ns);
    track->busy_since_ns = 0;
    return track->state > ANALYSIS_DOWN ? NEVER : min_ns(due_ns, now_ns + STALL_NS);
}

bool track_stalled(struct track *track, int64_t now_ns)
{
    int64_t since_ns = track->busy_since_ns;
    /* A poll of many slow calls is still being answered. */
    int64_t heard_ns = max_ns(track->reader.called_ns, track->run->resumed_ns);
    return since_ns != 0 && now_ns - max_ns(since_ns, heard_ns) > STALL_NS;
}

bool track_passed(struct track *track, int64_t time_ns, int64_t now_ns)
{
    return track->horizon_ns >= time_ns || track->state > ANALYSIS_LIVE ||
           track_stalled(track, now_ns);
}
