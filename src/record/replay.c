#include "record/replay.h"

#include "meter/ledger.h"
#include "meter/meter.h"
#include "meter/window.h"
#include "sensor/choice.h"

#include <stdlib.h>

struct replay_edge {
    int64_t time_ns;
    size_t number;
    enum { ENDS, BEGINS, ENDS_AT_ONCE } kind; /* In their order at one time. */
};

struct replay {
    struct replay_setup setup;
    joules_meter meter;
    struct port *ports;
    int64_t *read_ns; /* Of each device's latest call. */
    struct writer *writer;
    struct replay_edge *edges;
    joules_window **open;
    size_t next_edge, next_sample, number;
};

static _Thread_local int64_t replay_now_ns, replay_wall_offset_ns;

static int64_t now_ns(void)
{
    return replay_now_ns;
}

static int64_t wall_ns(void)
{
    return replay_now_ns + replay_wall_offset_ns;
}

static const struct clock replay_clock = {now_ns, wall_ns};
static const struct sensor replay_sensor = {"replay"};

static void take_row(void *context, const struct text *row)
{
    struct replay *replay = context;
    replay->setup.take(replay->setup.context, replay->number, row);
    replay->number = SIZE_MAX;
}

static void take_window(void *context, const joules_window *window)
{
    struct replay *replay = context;
    replay->number = (size_t)window->number;
    writer_window(replay->writer, window);
}

static int by_time(const void *left, const void *right)
{
    const struct replay_edge *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind
                              : (a->number > b->number) - (a->number < b->number);
}

static bool create_meter(struct replay *replay)
{
    const struct replay_setup *setup = &replay->setup;
    struct meter_settings settings = {
        &replay_clock, .source = setup->source, .history_ns = setup->history_ns,
        .interval_ns = setup->interval_ns, .run_units = setup->run_units};
    joules_meter *meter = &replay->meter;
    meter_init(meter, &settings);
    if (!replay->ports ||
        meter_add_tracks(meter, replay->ports, setup->device_count, NULL, setup->origin_ns))
        return false;
    for (size_t i = 0; i < setup->device_count; i++) {
        meter->tracks[i] = &meter->all_tracks[i];
        meter->channels[i] = &replay->ports[i].channel;
        meter->devices[i] = port_describe(&replay->ports[i]);
        meter->devices[i].in_total = setup->devices[i].in_total;
        meter->devices[i].estimate = setup->devices[i].estimate;
    }
    meter->device_count = setup->device_count;
    meter->is_replay = true;
    meter->lost_at_start = setup->lost_at_start;
    return meter_begin_run(meter, &settings) == 0;
}

struct replay *replay_new(const struct replay_setup *setup)
{
    struct replay *replay = calloc(1, sizeof *replay);
    if (!replay)
        return NULL;
    *replay = (struct replay){
        *setup,
        .ports = calloc(setup->device_count + 1, sizeof *replay->ports),
        .read_ns = calloc(setup->device_count + 1, sizeof *replay->read_ns),
        .edges = calloc(2 * setup->window_count + 1, sizeof *replay->edges),
        .open = (joules_window **)calloc(setup->window_count + 1, sizeof(joules_window *)),
        .number = SIZE_MAX};
    replay_now_ns = setup->start_ns;
    replay_wall_offset_ns = setup->start_wall_ns - setup->start_ns;
    for (size_t i = 0; replay->ports && i < setup->device_count; i++)
        replay->ports[i] = (struct port){setup->devices[i].channel, &replay_sensor};
    if (!create_meter(replay) || !replay->read_ns || !replay->edges || !replay->open ||
        !(replay->writer = writer_divert(&replay->meter, &setup->description, take_row, replay))) {
        replay_free(replay);
        return NULL;
    }
    replay->meter.listener = (struct listener){replay, .window = take_window};

    for (size_t i = 0; i < setup->window_count; i++) {
        const struct replay_window *window = &setup->windows[i];
        replay->edges[2 * i] = (struct replay_edge){window->start_ns, i, BEGINS};
        replay->edges[2 * i + 1] = (struct replay_edge){
            window->end_ns, i, window->end_ns > window->start_ns ? ENDS : ENDS_AT_ONCE};
    }
    qsort(replay->edges, 2 * setup->window_count, sizeof *replay->edges, by_time);
    return replay;
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; replay->open && i < replay->setup.window_count; i++)
        if (replay->open[i])
            window_unref(replay->open[i]);
    writer_free(replay->writer);
    meter_destroy(&replay->meter);
    free((void *)replay->open);
    free(replay->edges);
    free(replay->read_ns);
    free(replay->ports);
    free(replay);
}

/* The analysis relies on its reader for these. */
static bool is_possible(const struct replay *replay, size_t device, const struct reading *reading)
{
    int64_t time_ns = reading->time_ns, start_ns = replay->setup.start_ns;
    if (reading->kind == READING_ENTRY)
        return true;
    if (time_ns < replay->read_ns[device] || time_ns < replay->setup.origin_ns ||
        reading->previous_ns > reading_end_ns(reading))
        return false;
    if (reading->kind == READING_START)
        return reading->value == (uint64_t)start_ns;
    if (reading->kind == READING_STOP)
        return (int64_t)reading->value >= start_ns &&
               (int64_t)reading->value <= time_ns + READING_TICK_NS;
    return reading->kind != READING_FAULT || reading->value < (uint64_t)FAULT_KINDS * SOURCE_COUNT;
}

bool replay_readings(struct replay *replay, size_t device, const char *letters)
{
    struct reading_context context = {0};
    struct reading reading;
    while (*letters) {
        if (!reading_parse(&context, &letters, &reading) || !is_possible(replay, device, &reading))
            return false;
        if (reading.kind <= READING_AVERAGE)
            replay->read_ns[device] = reading.time_ns;
        track_take(replay->meter.tracks[device], &reading);
    }
    return true;
}

const struct curve *replay_curve(const struct replay *replay, size_t device, int64_t *settled_ns)
{
    const struct analysis *analysis = replay->meter.tracks[device]->analysis;
    *settled_ns = analysis_status(analysis)->settled_ns;
    return analysis_curve(analysis);
}

void replay_take(struct replay *replay, size_t device, const struct reading *reading)
{
    track_take(replay->meter.tracks[device], reading);
}

void replay_telemetry(struct replay *replay, size_t device, const joules_telemetry *telemetry)
{
    watch_take(&replay->meter.watches[device], telemetry, replay->setup.interval_ns);
}

bool replay_sample(struct replay *replay, int64_t elapsed_ns)
{
    int64_t time_ns = replay->setup.start_ns + elapsed_ns;
    if (time_ns > meter_horizon_ns(&replay->meter))
        return false;
    writer_sample(replay->writer, time_ns);
    return true;
}

static void visit(struct replay *replay, const struct replay_edge *edge)
{
    joules_meter *meter = &replay->meter;
    const struct replay_window *given = &replay->setup.windows[edge->number];
    joules_window *window = replay->open[edge->number];
    if (edge->kind != BEGINS) {
        window_end(window, meter->run.start_ns + given->end_ns);
        if (window)
            window_unref(window);
        replay->open[edge->number] = NULL;
        return;
    }
    /* The record has the windows as the live meter summed them, so none is summed again. */
    meter->credit = WINDOW_BURST;
    if (window_begin(meter, given->name, (int64_t)edge->number, given->name ? 0 : given->gap,
                     meter->run.start_ns + given->start_ns, &window) != 0)
        return;
    replay->open[edge->number] = window;
    window->is_clipped = given->is_clipped;
    if (window->gap)
        window_set_delays(window, given->start_delay_ns, given->end_delay_ns);
    window->units = given->units >= 0 ? given->units : NAN;
    window->unit = given->unit ? names_intern_unit(&meter->names, given->unit) : 0;
    if ((size_t)given->device < meter->device_count && meter->devices[given->device].in_total)
        window->device = (short)given->device;
    window->summed = (uint32_t)given->summed;
    if (window->summed)
        window->summed_ns = given->summed_ns;
}

static void write_samples(struct replay *replay)
{
    const struct replay_setup *setup = &replay->setup;
    int64_t horizon_ns = meter_horizon_ns(&replay->meter) - setup->start_ns;
    for (; replay->next_sample < setup->sample_count &&
           setup->samples_ns[replay->next_sample] <= horizon_ns;
         replay->next_sample++) {
        replay->number = setup->window_count + replay->next_sample;
        writer_sample(replay->writer, setup->start_ns + setup->samples_ns[replay->next_sample]);
    }
}

static void visit_until(struct replay *replay, int64_t elapsed_ns)
{
    replay_now_ns = max_ns(replay_now_ns, replay->setup.start_ns + elapsed_ns);
    while (replay->next_edge < 2 * replay->setup.window_count &&
           replay->edges[replay->next_edge].time_ns <= elapsed_ns)
        visit(replay, &replay->edges[replay->next_edge++]);
}

void replay_advance(struct replay *replay, int64_t elapsed_ns)
{
    visit_until(replay, elapsed_ns);
    ledger_tick(&replay->meter);
    write_samples(replay);
}

void replay_finish(struct replay *replay, int64_t duration_ns)
{
    joules_meter *meter = &replay->meter;
    visit_until(replay, duration_ns);
    meter->run.stop_ns = meter->run.start_ns + duration_ns;
    meter_finish(meter);
    write_samples(replay);
    writer_finish(replay->writer, -1);
}
