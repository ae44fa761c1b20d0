#include "record/writer.h"

#include "base/duration.h"
#include "base/json.h"
#include "meter/requests.h"
#include "meter/results.h"
#include "meter/window.h"
#include "record/device_fields.h"
#include "record/fields.h"
#include "record/models.h"
#include "record/request_fields.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FORMAT = 1 };

/* After a failed write, windows and samples are skipped for this long: a stuck pipe is slow. */
#define REST_NS NS_PER_S
/* Each row of readings repeats a heading, so they are written only this often. */
#define READINGS_NS (1900 * NS_PER_MS)
/* The fit is written this often, so that a killed run's requests can be priced by it. */
#define SERVING_NS (10 * NS_PER_S)
#define FIRST_POWER_NS (20 * NS_PER_MS)

struct writer {
    joules_meter *meter;
    struct spool *spool;
    void (*take)(void *context, const struct text *row); /* In its place. */
    void *context;
    char *run_id;
    char session[16];
    struct live_footprint *footprint;
    long rank;
    unsigned part;
    struct row_style style;
    struct text row;
    joules_result *devices;
    _Atomic uint64_t lost_rows;
    int64_t resting_until_ns;
    struct text readings;
    uint64_t readings_rows;
    int64_t readings_ns;        /* When the last was written. */
    _Atomic int64_t serving_ns; /* Likewise; 0 if there has been no request. */
    pthread_mutex_t steps_lock; /* For the next two, which writer_copy() reads on any thread. */
    struct time_range steps;    /* From the first one's start to the last one's end; or zeros. */
    joules_result before_steps; /* Taken at once, since the curve is thinned as it ages. */
    double late_end_j;          /* What the last step may have taken from the time after it. */
};

static int64_t wall_ns(const struct writer *writer, int64_t time_ns)
{
    const struct clock *clock = writer->meter->run.clock;
    return clock->wall_ns() - (clock->now_ns() - time_ns);
}

/* Starts a row about the moment `time_ns`. */
static struct text *begin_row(struct writer *writer, const char *type, int64_t time_ns)
{
    struct text *row = &writer->row;
    text_clear(row);
    json_begin_object(row, NULL);
    json_text(row, "type", type);
    add_stamp(row, "ts", wall_ns(writer, time_ns));
    json_text(row, "run_id", writer->run_id);
    if (!writer->style.session_last)
        json_text(row, "session", writer->session);
    /* Ranks share a run id, and may share a file. */
    if (writer->rank >= 0)
        json_int(row, "rank", writer->rank);
    if (writer->part > 0)
        json_int(row, "part", writer->part);
    return row;
}

static const struct text *close_row(struct writer *writer)
{
    if (writer->style.session_last)
        json_text(&writer->row, "session", writer->session);
    json_end_object(&writer->row);
    text_add(&writer->row, "\n");
    return &writer->row;
}

static void note_failure(struct writer *writer, int error)
{
    if (!error)
        return;
    writer->resting_until_ns = writer->meter->run.clock->now_ns() + REST_NS;
    if (writer->lost_rows++ > 0)
        return;
    if (error == EPIPE)
        notices_warn(&writer->meter->run.notices, "record", "closed", "",
                     "the record's reader has gone");
    else
        notices_warn(&writer->meter->run.notices, "record", "unwritable",
                     "Measuring goes on, and so does the record if room is made for it.",
                     "rows are missing from the record, which cannot be written: %s",
                     strerror(error));
}

static void end_row(struct writer *writer)
{
    const struct text *row = close_row(writer);
    if (writer->take)
        writer->take(writer->context, row);
    else
        note_failure(writer, spool_add(writer->spool, row, writer->meter->run.clock->now_ns()));
}

static bool resting(struct writer *writer)
{
    bool skips =
        writer->lost_rows > 0 && writer->meter->run.clock->now_ns() < writer->resting_until_ns;
    writer->lost_rows += skips;
    return skips;
}

static double elapsed_s(const struct writer *writer, int64_t time_ns)
{
    return seconds(time_ns - writer->meter->run.start_ns);
}

/* With the readings, this is all that the analysis was given. */
static void add_analysis(struct text *row, const joules_meter *meter)
{
    json_begin_object(row, "analysis");
    json_int(row, "start_ns", meter->run.start_ns);
    json_int(row, "lead_ns", meter->run.start_ns - meter->origin_ns);
    json_int(row, "history_ns", meter->run.history_ns);
    json_int(row, "interval_ns", meter->interval_ns);
    json_text(row, "source", source_names[meter->run.source]);
    json_bool(row, "lost_at_start", meter->lost_at_start);
    json_begin_array(row, "models");
    for (size_t i = 0; i < meter->device_count; i++)
        add_model(row, meter->channels[i]);
    json_end_array(row);
    json_end_object(row);
}

static const struct text *start_row(struct writer *writer, const struct description *description)
{
    joules_meter *meter = writer->meter;
    struct text *row = begin_row(writer, "session_start", meter->run.start_ns);
    json_text(row, "matcha_version", "joules-" JOULES_VERSION);
    json_text(row, "hostname", description->identity->host);
    add_hardware(row, meter);
    json_begin_array(row, "cmd");
    for (size_t i = 0; i < description->command->count; i++)
        json_text(row, NULL, description->command->items[i]);
    json_end_array(row);
    json_begin_object(row, "labels");
    for (size_t i = 0; i + 1 < description->labels->count; i += 2)
        json_text(row, description->labels->items[i], description->labels->items[i + 1]);
    json_end_object(row);

    json_int(row, "format", FORMAT);
    json_text(row, "joules_version", JOULES_VERSION);
    if (writer->style.add_to_start)
        writer->style.add_to_start(row, meter);
    json_text(row, "scope", meter->scope.names);
    if (meter->requests.batching.given_idle_w > 0)
        json_float(row, "idle_w", meter->requests.batching.given_idle_w);
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++) {
        json_begin_object(row, NULL);
        add_identity(row, meter, i);
        json_end_object(row);
    }
    json_end_array(row);
    if (writer->rank < 0)
        json_text(row, "rank", NULL);
    add_launch(row, description->identity, meter->left_kinds);
    if (writer->part > 0)
        json_bool(row, "takeover", true);
    json_int(row, "pid", getpid());
    joules_footprint rates = live_footprint_rates(writer->footprint);
    json_text(row, "region", rates.region);
    footprint_add_rates_json(row, &rates);
    if (meter->run.keeps_readings)
        add_analysis(row, meter);
    return close_row(writer);
}

void writer_start(struct writer *writer, const struct description *description)
{
    writer->take(writer->context, start_row(writer, description));
}

static void write_sample(struct writer *writer, int64_t time_ns, bool with_telemetry)
{
    joules_meter *meter = writer->meter;
    joules_result total, *so_far = writer->devices, *lately = so_far + meter->device_count;
    measure(meter, &(struct span){meter->run.start_ns, time_ns, .energy_only = true}, &total,
            so_far);
    /* For a row at the start, the curves reach only a little way back. */
    int64_t lately_ns = time_ns > meter->run.start_ns ? meter->interval_ns : FIRST_POWER_NS;
    measure(meter, &(struct span){time_ns - lately_ns, time_ns}, NULL, lately);

    struct text *row = begin_row(writer, "sample", time_ns);
    json_number(row, "elapsed_s", elapsed_s(writer, time_ns), 6);
    if (writer->style.add_to_sample)
        writer->style.add_to_sample(row, wall_ns(writer, time_ns));
    add_joules(row, "total_energy_j", total.energy_j);
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++) {
        json_begin_object(row, NULL);
        json_text(row, "id", meter->devices[i].id);
        add_device_energy(row, &meter->devices[i], &so_far[i]);
        json_number(row, "power_w", lately[i].complete ? lately[i].avg_power_w : NAN, 1);
        json_number(row, "peak_power_w", lately[i].peak_power_w, 1);
        if (!so_far[i].complete)
            json_bool(row, "complete", false);
        joules_telemetry *telemetry = NULL;
        if (with_telemetry)
            watch_read(&meter->watches[i], time_ns, &telemetry);
        add_telemetry(row, telemetry);
        free(telemetry);
        json_end_object(row);
    }
    json_end_array(row);
    end_row(writer);
}

void writer_sample(struct writer *writer, int64_t time_ns)
{
    if (writer->style.omits_samples || resting(writer))
        return;
    write_sample(writer, time_ns, true);
    if (time_ns >= writer->meter->last_sample_ns)
        note_failure(writer, spool_flush(writer->spool));
}

void writer_past_samples(struct writer *writer)
{
    joules_meter *meter = writer->meter;
    int64_t until_ns = min_ns(meter_horizon_ns(meter), meter_now_ns(meter));
    for (int64_t time_ns = meter->run.start_ns + meter->interval_ns; time_ns <= until_ns;
         time_ns += meter->interval_ns)
        write_sample(writer, time_ns, false);
}

/* A dropped row leaves its number unused, which tells a reader that readings are missing. */
void writer_readings(struct writer *writer, int64_t now_ns)
{
    joules_meter *meter = writer->meter;
    bool last = now_ns == NEVER;
    if (!meter->run.keeps_readings ||
        (!last && (meter->finished || now_ns - writer->readings_ns < READINGS_NS)))
        return;
    writer->readings_ns = now_ns = min_ns(now_ns, meter->run.stop_ns);
    struct text *row = begin_row(writer, "readings", now_ns);
    json_number(row, "elapsed_s", elapsed_s(writer, now_ns), 3);
    json_int(row, "number", (int64_t)writer->readings_rows++);
    if (last)
        json_int(row, "run_ns", now_ns - meter->run.start_ns);
    bool whole = true;
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++) {
        track_swap_log(meter->tracks[i], &writer->readings);
        whole &= !writer->readings.failed;
        json_text(row, NULL, text_string(&writer->readings));
    }
    json_end_array(row);
    if (whole && !resting(writer))
        end_row(writer);
}

static void add_metrics(struct text *row, const joules_window *window)
{
    if (!window->metrics)
        return;
    json_begin_object(row, "train_metrics");
    for (const struct metric *metric = window->metrics; metric; metric = metric->next)
        if (isfinite(metric->value))
            json_float(row, metric->name, metric->value);
    json_end_object(row);
}

static joules_result measure_between(joules_meter *meter, int64_t start_ns, int64_t end_ns)
{
    joules_result total;
    measure(meter, &(struct span){start_ns, end_ns, .energy_only = true}, &total, NULL);
    return total;
}

void writer_note_window(struct writer *writer, const joules_window *window)
{
    if (!window->gap)
        return;
    pthread_mutex_lock(&writer->steps_lock);
    if (writer->steps.end_ns == 0 || window->start_ns < writer->steps.start_ns) {
        writer->steps.start_ns = window->start_ns;
        writer->before_steps =
            measure_between(writer->meter, writer->meter->run.start_ns, window->start_ns);
        writer->before_steps.error_j +=
            measure_total_late_j(writer->meter, window->start_ns, window->start_delay_s);
    }
    if (window->end_ns > writer->steps.end_ns) {
        writer->steps.end_ns = window->end_ns;
        writer->late_end_j =
            measure_total_late_j(writer->meter, window->end_ns, window->end_delay_s);
    }
    pthread_mutex_unlock(&writer->steps_lock);
}

void writer_window(struct writer *writer, const joules_window *window)
{
    const joules_meter *meter = writer->meter;
    const joules_result *total = window->results, *devices = total + 1;
    writer_note_window(writer, window);
    if (resting(writer))
        return;

    /* A reanalysis must see the same ends, or windows that touched would overlap. */
    int decimals = meter->run.keeps_readings ? 9 : 6;
    struct text *row = begin_row(writer, window->gap ? "step" : "window", window->end_ns);
    if (window->gap) {
        json_int(row, "step", window->number);
        json_int(row, "step_gap", (int64_t)window->gap);
    } else {
        json_text(row, "name", window_name(window));
    }
    add_joules(row, "energy_j", total->energy_j);
    if (window->gap)
        add_joules(row, "energy_per_step_j", total->energy_j / (double)window->gap);
    json_number(row, "duration_s", total->duration_s, total->duration_s < 1e-3 ? 9 : decimals);
    add_powers(row, total);
    add_gpus(row, meter, devices);
    add_metrics(row, window);

    json_number(row, "start_s", elapsed_s(writer, window->start_ns), decimals);
    add_joules(row, "error_j", total->error_j);
    json_bool(row, "complete", total->complete);
    if (!isnan(total->units)) {
        json_float(row, "units", total->units);
        json_float(row, "energy_per_unit_j", total->energy_per_unit_j);
        if (window->unit)
            json_text(row, "unit", names_unit(&meter->names, window->unit));
    }
    if (window->gap && window->start_delay_s + window->end_delay_s > 0) {
        json_number(row, "start_delay_s", window->start_delay_s, 6);
        json_number(row, "end_delay_s", window->end_delay_s, 6);
    }
    if (window->is_clipped)
        json_bool(row, "clipped", true);
    if (window->device != ALL_DEVICES)
        json_int(row, "device", window->device);
    if (window->summed) {
        json_int(row, "summed", (int64_t)window->summed);
        json_number(row, "span_s", seconds(window->end_ns - window->start_ns), decimals);
    }
    json_begin_array(row, "device_energy_j");
    for (size_t i = 0; i < meter->device_count; i++)
        add_joules(row, NULL, meter->devices[i].estimate ? NAN : devices[i].energy_j);
    json_end_array(row);
    end_row(writer);
}

static void write_serving(struct writer *writer)
{
    writer->serving_ns = meter_now_ns(writer->meter);
    struct text *row = begin_row(writer, "serving", writer->serving_ns);
    json_number(row, "elapsed_s", elapsed_s(writer, writer->serving_ns), 6);
    add_serving(row, writer->meter);
    end_row(writer);
}

void writer_request(struct writer *writer, const joules_request *request)
{
    if (resting(writer))
        return;
    add_request(begin_row(writer, "request", request->served.end_ns), request);
    end_row(writer);
    if (!writer->serving_ns || meter_now_ns(writer->meter) - writer->serving_ns >= SERVING_NS)
        write_serving(writer);
}

static void add_units(struct text *row, const joules_mean *mean)
{
    if (isnan(mean->units))
        return;
    json_float(row, "units", mean->units);
    json_text(row, "unit", mean->unit);
    json_float(row, "energy_per_unit_j", mean->energy_per_unit_j);
    json_float(row, "error_per_unit_j", mean->error_per_unit_j);
}

static void write_phases(struct writer *writer)
{
    joules_meter *meter = writer->meter;
    size_t count = 0, capacity = 0;
    meter_phases(meter, NULL, 0, &capacity);
    joules_phase *phases = calloc(capacity + 1, sizeof *phases);
    if (!phases || meter_phases(meter, phases, capacity, &count) != 0)
        count = 0;
    for (size_t i = 0; i < count && i < capacity && !resting(writer); i++) {
        struct text *row = begin_row(writer, "phase", meter_now_ns(meter));
        json_text(row, "name", phases[i].name);
        json_int(row, "count", (int64_t)phases[i].count);
        json_number(row, "start_s", elapsed_s(writer, phases[i].start_ns), 6);
        json_number(row, "duration_s", phases[i].duration_s, 6);
        add_joules(row, "energy_j", phases[i].energy_j);
        add_joules(row, "error_j", phases[i].error_j);
        json_bool(row, "separable", phases[i].separable);
        json_bool(row, "fitted", phases[i].fitted);
        json_bool(row, "complete", phases[i].complete);
        joules_mean mean;
        meter_mean(meter, phases[i].name, &mean);
        json_text(row, "cause", mean.cause);
        add_units(row, &mean);
        end_row(writer);
    }
    free(phases);
}

void writer_sum_up(struct writer *writer, int exit_code, const char *warning)
{
    joules_meter *meter = writer->meter;
    write_phases(writer);
    if (writer->serving_ns)
        write_serving(writer);
    joules_summary summary;
    meter_summarise(meter, &summary, writer->devices);
    const joules_result *total = &summary.total;

    struct text *row = begin_row(writer, "session_end", meter_now_ns(meter));
    add_joules(row, "total_energy_j", total->energy_j);
    json_number(row, "energy_wh", total->energy_j / 3600, 4);
    json_number(row, "duration_s", total->duration_s, total->duration_s < 0.1 ? 6 : 3);
    add_powers(row, total);
    json_int(row, "total_samples", (int64_t)summary.samples);
    json_int(row, "total_steps", (int64_t)summary.step_windows);
    add_joules(row, "energy_per_step_j",
               summary.step_windows ? total->energy_j / (double)summary.step_windows : NAN);
    json_text(row, "energy_source", energy_source(meter));
    add_gpus(row, meter, writer->devices);

    json_text(row, "scope", summary.scope);
    add_joules(row, "error_j", total->error_j);
    json_bool(row, "complete", total->complete);
    add_count(row, "exit_code", exit_code);
    add_joules(row, "estimated_energy_j", summary.estimated_energy_j);
    json_text(row, "estimate_model", summary.estimate_model);
    json_int(row, "steps", (int64_t)summary.steps);
    add_joules(row, "step_energy_j", summary.step_energy_j);
    add_joules(row, "mean_step_energy_j", summary.mean_step_energy_j);
    add_joules(row, "outside_energy_j", summary.outside_energy_j);
    if (writer->steps.end_ns != 0) {
        joules_result after = measure_between(meter, writer->steps.end_ns, meter_now_ns(meter));
        after.error_j += writer->late_end_j;
        add_beside_steps(row, "before_steps", &writer->before_steps);
        add_beside_steps(row, "after_steps", &after);
    }
    joules_mean mean;
    meter_mean(meter, NULL, &mean);
    add_joules(row, "step_energy_error_j", mean.sum_error_j);
    json_float(row, "mean_step_error_j", mean.error_j);
    json_text(row, "step_cause", mean.cause);
    add_units(row, &mean);
    if (!isnan(mean.units))
        json_text(row, "units_of", isnan(meter->run_units) ? "steps" : "run");
    json_int(row, "summed_windows", (int64_t)summary.summed_windows);
    json_int(row, "lost_rows", (int64_t)writer->lost_rows);
    if (meter->limit_tuned)
        json_bool(row, "power_limit_tuned", true);
    joules_footprint footprint;
    live_footprint_read(writer->footprint, &footprint);
    footprint_add_json(row, &footprint, summary.scope);
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++)
        add_final_device(row, meter, i, &writer->devices[i]);
    json_end_array(row);
    add_warnings(row, meter, warning);
    if (writer->take)
        end_row(writer);
    else
        note_failure(writer, spool_finish(writer->spool, close_row(writer)));
}

void writer_finish(struct writer *writer, int exit_code)
{
    writer_readings(writer, NEVER);
    writer_sum_up(writer, exit_code, NULL);
}

int writer_reopen(struct writer *writer)
{
    int error = spool_reopen(writer->spool);
    if (error)
        notices_warn(&writer->meter->run.notices, "record", "unwritable",
                     "It goes on in the file that was open.", "the record cannot be reopened: %s",
                     strerror(error));
    return error ? JOULES_EIO : 0;
}

static struct writer *new_writer(joules_meter *meter, const struct description *description)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    *writer =
        (struct writer){meter,
                        .run_id = strdup(description->run_id),
                        .footprint = description->footprint,
                        .rank = description->identity ? description->identity->rank : -1,
                        .part = description->part,
                        .style = description->style,
                        .devices = calloc(2 * meter->device_count + 1, sizeof *writer->devices),
                        .readings_ns = meter->run.start_ns};
    pthread_mutex_init(&writer->steps_lock, NULL);
    snprintf(writer->session, sizeof writer->session, "%s", description->session);
    if (writer->run_id && writer->devices)
        return writer;
    writer_free(writer);
    return NULL;
}

struct writer *writer_divert(joules_meter *meter, const struct description *description,
                             void (*take)(void *context, const struct text *row), void *context)
{
    struct writer *writer = new_writer(meter, description);
    if (writer) {
        writer->take = take;
        writer->context = context;
    }
    return writer;
}

struct writer *writer_copy(struct writer *first,
                           void (*take)(void *context, const struct text *row), void *context)
{
    struct description same = {first->run_id, first->session, first->footprint,
                               .part = first->part};
    struct writer *writer = writer_divert(first->meter, &same, take, context);
    if (writer) {
        writer->rank = first->rank;
        writer->lost_rows = first->lost_rows;
        writer->serving_ns = first->serving_ns;
        pthread_mutex_lock(&first->steps_lock);
        writer->steps = first->steps;
        writer->before_steps = first->before_steps;
        writer->late_end_j = first->late_end_j;
        pthread_mutex_unlock(&first->steps_lock);
    }
    return writer;
}

const char *writer_path(const struct writer *writer)
{
    return writer->spool ? spool_path(writer->spool) : NULL;
}

int writer_open(joules_meter *meter, const char *path, const struct description *description,
                struct writer **out, struct text *why)
{
    struct writer *writer = *out = new_writer(meter, description);
    if (!writer)
        return JOULES_ENOMEM;
    int error =
        spool_open(path, description->spool, start_row(writer, description), &writer->spool);
    if (error == ENOMEM)
        return JOULES_ENOMEM;
    if (error) {
        text_printf(
            why, "cannot write the record '%s': %s; give %s", path,
            error == ENXIO    ? "nothing is reading from it"
            : error == EEXIST ? "it holds something other than a record, which would be spoilt"
            : error == EBUSY  ? "another run is writing it, and a flight recorder cannot share"
            : error == ESPIPE ? "only a regular file can be replaced"
                              : strerror(error),
            error == EEXIST || error == EBUSY ? "a new file's name" : "a file that can be written");
        return JOULES_EIO;
    }
    if (spool_moved_to(writer->spool))
        notices_warn(&meter->run.notices, "record", "moved", "",
                     "the record's earlier runs are too large to rewrite, and are now in '%s'",
                     spool_moved_to(writer->spool));
    return 0;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    spool_free(writer->spool);
    pthread_mutex_destroy(&writer->steps_lock);
    text_free(&writer->row);
    text_free(&writer->readings);
    free(writer->devices);
    free(writer->run_id);
    free(writer);
}
