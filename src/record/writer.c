#include "record/writer.h"

#include "base/duration.h"
#include "base/json.h"
#include "meter/window.h"
#include "record/fields.h"
#include "record/identity.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FORMAT = 1 };

/* After a failed write, windows and samples are skipped for this long: a stuck pipe is slow. */
#define REST_NS NS_PER_S
#define FIRST_POWER_NS (20 * NS_PER_MS)

struct writer {
    joules_meter *meter;
    struct spool *spool;
    char *run_id;
    char *time_format; /* Or NULL. */
    struct text row;
    joules_result *devices;
    uint64_t lost_rows;
    int64_t resting_until_ns;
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
    json_string(row, "type", type);
    add_stamp(row, "ts", wall_ns(writer, time_ns));
    json_string(row, "run_id", writer->run_id);
    return row;
}

static const struct text *close_row(struct writer *writer)
{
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
    note_failure(writer,
                 spool_add(writer->spool, close_row(writer), writer->meter->run.clock->now_ns()));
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

static void add_powers(struct text *row, const joules_result *result)
{
    json_number(row, "avg_power_w", result->avg_power_w, 1);
    json_number(row, "peak_power_w", result->peak_power_w, 1);
}

static bool is_measured_gpu(const joules_device *device)
{
    return device->kind == JOULES_KIND_GPU && !device->estimate;
}

static void add_gpus(struct text *row, const joules_meter *meter, const joules_result *results)
{
    json_begin_array(row, "gpus");
    for (size_t i = 0; i < meter->device_count; i++) {
        if (!is_measured_gpu(&meter->devices[i]))
            continue;
        json_begin_object(row, NULL);
        json_integer(row, "idx", meter->devices[i].index);
        add_joules(row, "energy_j", results[i].energy_j);
        add_powers(row, &results[i]);
        json_end_object(row);
    }
    json_end_array(row);
}

/* An estimate goes under a name of its own, so that no reader sums it with measurements. */
static void add_device_energy(struct text *row, const joules_device *device,
                              const joules_result *result)
{
    add_joules(row, "energy_j", device->estimate ? NAN : result->energy_j);
    if (device->estimate)
        add_joules(row, "estimated_energy_j", result->energy_j);
}

static const char *energy_source(joules_meter *meter)
{
    for (size_t i = 0; i < meter->device_count; i++)
        if (meter->devices[i].in_total && meter->tracks[i]->source != SOURCE_COUNTER)
            return "polled";
    return meter->scope[0] ? "counter" : "polled";
}

static void add_identity(struct text *row, joules_meter *meter, size_t index)
{
    const joules_device *device = &meter->devices[index];
    json_string(row, "id", device->id);
    json_string(row, "name", device->name);
    json_string(row, "kind", joules_kind_name(device->kind));
    json_integer(row, "index", device->index);
    json_string(row, "sensor", device->sensor);
    json_string(row, "source", joules_meter_source(meter, index));
    json_number(row, "power_limit_w", device->power_limit_w, 1);
    json_bool(row, "in_total", device->in_total);
    json_bool(row, "inside", device->inside);
    json_bool(row, "shared", device->shared);
    json_bool(row, "estimate", device->estimate);
}

static void add_hardware(struct text *row, joules_meter *meter)
{
    const char *driver_version = "";
    for (size_t i = 0; i < meter->device_count && !*driver_version; i++)
        driver_version = meter->devices[i].driver_version;
    json_string(row, "driver_version", driver_version);
    json_integer(row, "interval_ms", meter->interval_ns / NS_PER_MS);
    json_string(row, "energy_source", energy_source(meter));
    json_begin_array(row, "gpus");
    for (const joules_device *gpu = meter->devices; gpu < meter->devices + meter->device_count;
         gpu++)
        if (is_measured_gpu(gpu)) {
            json_begin_object(row, NULL);
            json_integer(row, "idx", gpu->index);
            json_string(row, "uuid", gpu->id);
            json_string(row, "name", gpu->name);
            json_end_object(row);
        }
    json_end_array(row);
}

static const struct text *start_row(struct writer *writer, const struct description *description)
{
    joules_meter *meter = writer->meter;
    struct identity identity = identity_find();
    struct text *row = begin_row(writer, "session_start", meter->run.start_ns);
    json_string(row, "matcha_version", "joules-" JOULES_VERSION);
    json_string(row, "hostname", identity.host);
    add_hardware(row, meter);
    json_begin_array(row, "cmd");
    for (size_t i = 0; i < description->command->count; i++)
        json_string(row, NULL, description->command->items[i]);
    json_end_array(row);
    json_begin_object(row, "labels");
    for (size_t i = 0; i + 1 < description->labels->count; i += 2)
        json_string(row, description->labels->items[i], description->labels->items[i + 1]);
    json_end_object(row);

    json_integer(row, "format", FORMAT);
    json_string(row, "joules_version", JOULES_VERSION);
    json_string(row, "scope", meter->scope);
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++) {
        json_begin_object(row, NULL);
        add_identity(row, meter, i);
        json_end_object(row);
    }
    json_end_array(row);
    json_string(row, "job", identity.job);
    json_number(row, "rank", identity.rank < 0 ? NAN : (double)identity.rank, 0);
    json_integer(row, "pid", getpid());
    json_string(row, "region", description->region);
    return close_row(writer);
}

static void add_local_time(struct writer *writer, int64_t time_ns)
{
    time_t whole_s = (time_t)(wall_ns(writer, time_ns) / NS_PER_S);
    struct tm local = {0};
    localtime_r(&whole_s, &local);
    char label[1024];
    label[strftime(label, sizeof label, writer->time_format, &local)] = '\0';
    json_string(&writer->row, "time", label);
}

static void write_sample(void *context, int64_t time_ns)
{
    struct writer *writer = context;
    joules_meter *meter = writer->meter;
    if (resting(writer))
        return;
    joules_result total, *so_far = writer->devices, *lately = so_far + meter->device_count;
    measure(meter, &(struct span){meter->run.start_ns, time_ns, .energy_only = true}, &total,
            so_far);
    /* For a row at the start, the curves reach only a little way back. */
    int64_t lately_ns = time_ns > meter->run.start_ns ? meter->interval_ns : FIRST_POWER_NS;
    measure(meter, &(struct span){time_ns - lately_ns, time_ns}, NULL, lately);

    struct text *row = begin_row(writer, "sample", time_ns);
    json_number(row, "elapsed_s", elapsed_s(writer, time_ns), 6);
    if (writer->time_format)
        add_local_time(writer, time_ns);
    add_joules(row, "total_energy_j", total.energy_j);
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++) {
        json_begin_object(row, NULL);
        json_string(row, "id", meter->devices[i].id);
        add_device_energy(row, &meter->devices[i], &so_far[i]);
        json_number(row, "power_w", lately[i].complete ? lately[i].avg_power_w : NAN, 1);
        json_number(row, "peak_power_w", lately[i].peak_power_w, 1);
        if (!so_far[i].complete)
            json_bool(row, "complete", false);
        joules_telemetry *telemetry = NULL;
        watch_read(&meter->watches[i], time_ns, &telemetry);
        add_telemetry(row, telemetry);
        free(telemetry);
        json_end_object(row);
    }
    json_end_array(row);
    end_row(writer);
    if (time_ns >= meter->last_sample_ns)
        note_failure(writer, spool_flush(writer->spool));
}

static void add_metrics(struct text *row, const joules_window *window)
{
    if (!window->metrics)
        return;
    json_begin_object(row, "train_metrics");
    for (const struct metric *metric = window->metrics; metric; metric = metric->next)
        if (isfinite(metric->value))
            json_real(row, metric->name, metric->value);
    json_end_object(row);
}

static void write_window(void *context, const joules_window *window)
{
    struct writer *writer = context;
    const joules_meter *meter = writer->meter;
    const joules_result *total = window->results, *devices = total + 1;
    if (resting(writer))
        return;

    struct text *row = begin_row(writer, window->gap ? "step" : "window", window->end_ns);
    if (window->gap) {
        json_integer(row, "step", window->number);
        json_integer(row, "step_gap", (int64_t)window->gap);
    } else {
        json_string(row, "name", window_name(window));
    }
    add_joules(row, "energy_j", total->energy_j);
    if (window->gap)
        add_joules(row, "energy_per_step_j", total->energy_j / (double)window->gap);
    json_number(row, "duration_s", total->duration_s, total->duration_s < 1e-3 ? 9 : 6);
    add_powers(row, total);
    add_gpus(row, meter, devices);
    add_metrics(row, window);

    json_number(row, "start_s", elapsed_s(writer, window->start_ns), 6);
    add_joules(row, "error_j", total->error_j);
    json_bool(row, "complete", total->complete);
    if (!isnan(total->units)) {
        json_real(row, "units", total->units);
        json_real(row, "energy_per_unit_j", total->energy_per_unit_j);
    }
    if (window->summed)
        json_integer(row, "summed", (int64_t)window->summed);
    json_begin_array(row, "device_energy_j");
    for (size_t i = 0; i < meter->device_count; i++)
        add_joules(row, NULL, meter->devices[i].estimate ? NAN : devices[i].energy_j);
    json_end_array(row);
    end_row(writer);
}

static void write_phases(struct writer *writer)
{
    joules_meter *meter = writer->meter;
    size_t count = 0, capacity = 0;
    joules_meter_phases(meter, NULL, 0, &capacity);
    joules_phase *phases = calloc(capacity + 1, sizeof *phases);
    if (!phases || joules_meter_phases(meter, phases, capacity, &count) != 0)
        count = 0;
    for (size_t i = 0; i < count && i < capacity && !resting(writer); i++) {
        struct text *row = begin_row(writer, "phase", meter->run.stop_ns);
        json_string(row, "name", phases[i].name);
        json_integer(row, "count", (int64_t)phases[i].count);
        json_number(row, "start_s", elapsed_s(writer, phases[i].start_ns), 6);
        json_number(row, "duration_s", phases[i].duration_s, 6);
        add_joules(row, "energy_j", phases[i].energy_j);
        add_joules(row, "error_j", phases[i].error_j);
        json_bool(row, "separable", phases[i].separable);
        json_bool(row, "fitted", phases[i].fitted);
        json_bool(row, "complete", phases[i].complete);
        end_row(writer);
    }
    free(phases);
}

static void add_final_device(struct writer *writer, size_t index)
{
    joules_meter *meter = writer->meter;
    struct text *row = &writer->row;
    const joules_result *result = &writer->devices[index];
    struct track *track = meter->tracks[index];
    pthread_mutex_lock(&track->lock);
    struct comparison comparison = track->comparison;
    pthread_mutex_unlock(&track->lock);

    json_begin_object(row, NULL);
    add_identity(row, meter, index);
    add_device_energy(row, &meter->devices[index], result);
    add_joules(row, "error_j", result->error_j);
    add_powers(row, result);
    json_bool(row, "complete", result->complete);
    joules_interference seen;
    if (joules_meter_interference(meter, index, &seen) == 0) {
        add_throttle_reasons(row, seen.throttle_reasons);
        json_number(row, "other_pid", seen.other_pid ? (double)seen.other_pid : NAN, 0);
    }
    if (comparison.made) {
        add_joules(row, "counter_energy_j", comparison.counter_j);
        add_joules(row, "counter_checked_j", comparison.curve_j);
        json_bool(row, "counter_agrees", !comparison.disagrees);
    }
    json_end_object(row);
}

void writer_finish(struct writer *writer, int exit_code)
{
    joules_meter *meter = writer->meter;
    write_phases(writer);
    joules_summary summary;
    meter_summarise(meter, &summary, writer->devices);
    const joules_result *total = &summary.total;

    struct text *row = begin_row(writer, "session_end", meter->run.stop_ns);
    add_joules(row, "total_energy_j", total->energy_j);
    json_number(row, "energy_wh", total->energy_j / 3600, 4);
    json_number(row, "duration_s", total->duration_s, total->duration_s < 0.1 ? 6 : 3);
    add_powers(row, total);
    json_integer(row, "total_samples", (int64_t)summary.samples);
    json_integer(row, "total_steps", (int64_t)summary.step_windows);
    add_joules(row, "energy_per_step_j",
               summary.step_windows ? total->energy_j / (double)summary.step_windows : NAN);
    json_string(row, "energy_source", energy_source(meter));
    add_gpus(row, meter, writer->devices);

    json_string(row, "scope", summary.scope);
    add_joules(row, "error_j", total->error_j);
    json_bool(row, "complete", total->complete);
    json_number(row, "exit_code", exit_code < 0 ? NAN : (double)exit_code, 0);
    add_joules(row, "estimated_energy_j", summary.estimated_energy_j);
    json_string(row, "estimate_model", summary.estimate_model);
    json_integer(row, "steps", (int64_t)summary.steps);
    add_joules(row, "step_energy_j", summary.step_energy_j);
    add_joules(row, "mean_step_energy_j", summary.mean_step_energy_j);
    add_joules(row, "outside_energy_j", summary.outside_energy_j);
    json_integer(row, "summed_windows", (int64_t)summary.summed_windows);
    json_integer(row, "lost_rows", (int64_t)writer->lost_rows);
    json_begin_array(row, "devices");
    for (size_t i = 0; i < meter->device_count; i++)
        add_final_device(writer, i);
    json_end_array(row);
    add_warnings(row, meter);
    note_failure(writer, spool_finish(writer->spool, close_row(writer)));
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

int writer_open(joules_meter *meter, const char *path, const struct description *description,
                struct writer **out, struct text *why)
{
    struct writer *writer = *out = calloc(1, sizeof *writer);
    if (!writer)
        return JOULES_ENOMEM;
    *writer = (struct writer){meter, NULL, strdup(description->run_id)};
    if (description->time_format && !(writer->time_format = strdup(description->time_format)))
        return JOULES_ENOMEM;
    writer->devices = calloc(2 * meter->device_count + 1, sizeof *writer->devices);
    if (!writer->run_id || !writer->devices)
        return JOULES_ENOMEM;

    int error =
        spool_open(path, description->spool, start_row(writer, description), &writer->spool);
    if (error) {
        text_printf(why, "cannot write the record '%s': %s; give a file that can be written", path,
                    error == ENXIO    ? "nothing is reading from it"
                    : error == ESPIPE ? "only a regular file can be replaced"
                                      : strerror(error));
        return JOULES_EIO;
    }
    meter->listener = (struct listener){writer, write_sample, write_window};
    return 0;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    spool_free(writer->spool);
    text_free(&writer->row);
    free(writer->devices);
    free(writer->run_id);
    free(writer->time_format);
    free(writer);
}
