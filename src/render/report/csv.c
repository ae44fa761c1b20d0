#include "render/report/print.h"

#include "base/timestamp.h"
#include "joules.h"
#include "render/csv.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_METRICS = 256 };

#define STEP_COLUMNS                                                                               \
    "run_id,ts,step,step_gap,start_s,duration_s,energy_j,error_j,energy_per_step_j,avg_power_w,"   \
    "peak_power_w,complete,units,energy_per_unit_j,error_per_unit_j,unit"
#define SAMPLE_COLUMNS                                                                             \
    "run_id,ts,hostname,device,id,in_total,elapsed_s,duration_s,energy_j,power_w,peak_power_w,"    \
    "utilization_pct,memory_used_bytes,temperature_c,graphics_clock_mhz,throttle_reasons"
#define WINDOW_COLUMNS                                                                             \
    "run_id,ts,hostname,rank,name,step,count,start_s," FIGURE_COLUMNS ",peak_power_w,units,unit,"  \
    "id"
#define PHASE_COLUMNS                                                                              \
    "run_id,name,count,start_s," FIGURE_COLUMNS                                                    \
    ",separable,cause,units,unit,energy_per_unit_j,error_per_unit_j"
#define DEVICE_COLUMNS                                                                             \
    "run_id,hostname,device,id,name,kind,sensor,source,in_total,modelled," FIGURE_COLUMNS          \
    ",peak_power_w,power_limit_w,throttled_s,idle_s"
#define FIGURE_COLUMNS "duration_s,energy_j,error_j,avg_power_w,complete"
#define REQUEST_COLUMNS                                                                            \
    "run_id,ts,hostname,id,model,outcome,start_s,first_token_s,duration_s,prompt_tokens,"          \
    "cached_tokens,output_tokens,concurrency,energy_j,idle_energy_j,error_j,fitted,complete"

/* A record's end is rounded to the millisecond, which would distort the power of less time. */
#define BRIEF_END_S 0.05

struct csv_export {
    FILE *stream;
    const struct report *report;
    struct text line;
    struct texts metrics;
    struct report_interval *earlier; /* For each device, its latest that had a power. */
    struct pool pool;
};

static struct text *begin_line(struct csv_export *csv, const char *run_id, double elapsed_s)
{
    csv_text(&csv->line, run_id);
    csv_text(&csv->line,
             timestamp(wall_ns_of(csv->report->start_unix_s + elapsed_s), TIMESTAMP_ISO).text);
    return &csv->line;
}

static void end_line(struct csv_export *csv)
{
    csv_end_row(&csv->line);
    fputs(text_string(&csv->line), csv->stream);
    text_clear(&csv->line);
}

static void find_metrics(void *context, const struct report_step *step)
{
    struct csv_export *csv = context;
    for (size_t i = 0; i < step->row->metric_count && csv->metrics.count < MOST_METRICS; i++)
        texts_add_once(&csv->metrics, &csv->pool, step->row->metrics[i].name);
}

static void write_step(void *context, const struct report_step *step)
{
    struct csv_export *csv = context;
    const struct record_row *row = step->row;
    const joules_result *total = &step->total;
    struct text *line = begin_line(csv, step->record->run_id, step->start_s + total->duration_s);
    text_printf(line, "%" PRId64 ",", row->step);
    csv_number(line, row->count, 0);
    csv_number(line, step->start_s, 6);
    csv_number(line, total->duration_s, 9);
    csv_number(line, total->energy_j, 6);
    csv_number(line, total->error_j, 6);
    csv_number(line, total->energy_j / row->count, 6);
    csv_number(line, total->avg_power_w, 3);
    csv_number(line, total->peak_power_w, 3);
    csv_bool(line, total->complete && !csv->report->lacks_part);
    csv_number(line, step->units.count, CSV_ALL_DIGITS);
    csv_number(line, total->energy_j / step->units.count, CSV_ALL_DIGITS);
    csv_number(line, total->error_j / step->units.count, CSV_ALL_DIGITS);
    csv_text(line, step->units.name);
    for (size_t i = 0; i < csv->metrics.count; i++) {
        double value = NAN;
        for (size_t j = 0; j < row->metric_count && isnan(value); j++)
            if (strcmp(row->metrics[j].name, csv->metrics.items[i]) == 0)
                value = row->metrics[j].value;
        csv_number(line, value, CSV_ALL_DIGITS);
    }
    end_line(csv);
}

void print_steps_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv_export csv = {stream};
    for (size_t i = 0; i < count; i++)
        report_each_step(&reports[i], find_metrics, &csv);
    text_add(&csv.line, STEP_COLUMNS ",");
    for (size_t i = 0; i < csv.metrics.count; i++) {
        const char *name = csv.metrics.items[i];
        bool taken = strstr("," STEP_COLUMNS ",", pool_printf(&csv.pool, ",%s,", name));
        csv_text(&csv.line, taken ? pool_printf(&csv.pool, "train_metrics.%s", name) : name);
    }
    end_line(&csv);
    for (size_t i = 0; i < count; i++)
        report_each_step(csv.report = &reports[i], write_step, &csv);
    text_free(&csv.line);
    pool_free(&csv.pool);
}

static void write_request(void *context, const struct report_request *request)
{
    struct csv_export *csv = context;
    const joules_share *share = &request->is.share;
    struct text *line =
        begin_line(csv, request->record->run_id, request->start_s + share->duration_s);
    csv_text(line, request->record->hostname);
    csv_text(line, request->is.id);
    csv_text(line, request->is.model);
    csv_text(line, request->is.outcome);
    csv_number(line, request->start_s, 6);
    csv_number(line, share->first_token_s, 6);
    csv_number(line, share->duration_s, 6);
    csv_number(line, share->prompt_tokens, 0);
    csv_number(line, share->cached_tokens, 0);
    csv_number(line, share->output_tokens, 0);
    csv_number(line, share->concurrency, 2);
    csv_number(line, share->energy_j, 6);
    csv_number(line, share->idle_energy_j, 6);
    csv_number(line, share->error_j, 6);
    csv_bool(line, share->fitted);
    csv_bool(line, share->complete);
    end_line(csv);
}

void print_requests_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv_export csv = {stream};
    fputs(REQUEST_COLUMNS "\n", stream);
    for (size_t i = 0; i < count; i++)
        report_each_request(csv.report = &reports[i], write_request, &csv);
    text_free(&csv.line);
}

/* Of the time after a record's last sample. If that is brief, the interval before it counts too. */
static double end_power_w(const struct report_interval *end, const struct report_interval *earlier)
{
    if (end->to_s - end->from_s < BRIEF_END_S && earlier->record == end->record &&
        earlier->to_s == end->from_s)
        return (earlier->energy_j + end->energy_j) / (end->to_s - earlier->from_s);
    return end->energy_j / (end->to_s - end->from_s);
}

static void write_interval(void *context, const struct report_interval *interval)
{
    static const struct row_device none = {NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    struct csv_export *csv = context;
    const struct report_device *device = &csv->report->devices[interval->device];
    const struct row_device *sample = interval->sample ? interval->sample : &none;
    double duration_s = interval->to_s - interval->from_s;
    struct text *line = begin_line(csv, interval->record->run_id, interval->to_s);
    csv_text(line, csv->report->nodes[device->node].hostname);
    csv_text(line, device->label);
    csv_text(line, device->is.id);
    csv_bool(line, device->is.in_total);
    csv_number(line, interval->to_s, 6);
    csv_number(line, duration_s, 6);
    /* A device that is lost adds nothing, which is not a reading of 0. */
    bool unmeasured =
        interval->energy_j == 0 && !device->is.total.complete && isnan(sample->power_w);
    csv_number(line, unmeasured ? NAN : interval->energy_j, 6);
    csv_number(line,
               interval->sample ? sample->power_w
               : unmeasured     ? NAN
                                : end_power_w(interval, &csv->earlier[interval->device]),
               3);
    if (isfinite(sample->power_w))
        csv->earlier[interval->device] = *interval;
    csv_number(line, sample->peak_power_w, 3);
    csv_number(line, sample->utilization_pct, 0);
    csv_number(line, sample->memory_used_bytes, 0);
    csv_number(line, sample->temperature_c, 0);
    csv_number(line, sample->graphics_clock_mhz, 0);
    for (unsigned reason = 1; joules_throttle_name(reason); reason <<= 1)
        if (sample->throttle_reasons & reason)
            text_printf(line, "%s%s", sample->throttle_reasons & (reason - 1) ? " " : "",
                        joules_throttle_name(reason));
    text_add(line, ",");
    end_line(csv);
}

void print_samples_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv_export csv = {stream};
    fputs(SAMPLE_COLUMNS "\n", stream);
    for (size_t i = 0; i < count; i++) {
        csv.earlier = POOL_NEW(&csv.pool, struct report_interval, reports[i].device_count);
        report_each_interval(csv.report = &reports[i], write_interval, &csv);
    }
    text_free(&csv.line);
    pool_free(&csv.pool);
}

static void add_figures(struct text *line, const joules_result *total)
{
    csv_number(line, total->duration_s, 9);
    csv_number(line, total->energy_j, 6);
    csv_number(line, total->error_j, 6);
    csv_number(line, total->avg_power_w, 3);
    csv_bool(line, total->complete);
}

static void write_window(void *context, const struct report_window *window)
{
    struct csv_export *csv = context;
    const struct record *record = window->record;
    const struct record_row *row = window->row;
    struct text *line =
        begin_line(csv, record->run_id, window->start_s + row->end_s - row->start_s);
    csv_text(line, record->hostname);
    csv_number(line, record->rank < 0 ? NAN : (double)record->rank, 0);
    csv_text(line, row->name);
    if (window->step)
        text_printf(line, "%" PRId64, *window->step);
    text_add(line, ",");
    csv_number(line, row->count, 0);
    csv_number(line, window->start_s, 6);
    add_figures(line, &window->total);
    csv_number(line, window->total.peak_power_w, 3);
    csv_number(line, row->units, CSV_ALL_DIGITS);
    csv_text(line, row->unit);
    csv_text(line, row->device < 0 ? "" : record->devices[row->device].id);
    end_line(csv);
}

void print_windows_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv_export csv = {stream};
    fputs(WINDOW_COLUMNS "\n", stream);
    for (size_t i = 0; i < count; i++)
        report_each_window(csv.report = &reports[i], write_window, &csv);
    text_free(&csv.line);
}

/* For a line that sums up a report, whose records may not agree on a run id. */
static struct text *begin_sum(struct csv_export *csv)
{
    const char *run_id = REPORT_COMMON(csv->report, run_id);
    csv_text(&csv->line, run_id ? run_id : "");
    return &csv->line;
}

static void write_phase(struct csv_export *csv, const struct record_phase *phase)
{
    struct text *line = begin_sum(csv);
    csv_text(line, phase->name);
    csv_number(line, phase->count, 0);
    csv_number(line, phase->start_s, 6);
    add_figures(line, &phase->total);
    csv_bool(line, phase->separable);
    csv_text(line, phase->cause);
    csv_number(line, phase->units.count, CSV_ALL_DIGITS);
    csv_text(line, phase->units.name);
    csv_number(line, energy_per_unit_j(&phase->units), CSV_ALL_DIGITS);
    csv_number(line, error_per_unit_j(&phase->units), CSV_ALL_DIGITS);
    end_line(csv);
}

void print_phases_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv_export csv = {stream};
    fputs(PHASE_COLUMNS "\n", stream);
    for (csv.report = reports; csv.report < reports + count; csv.report++)
        for (size_t i = 0; i < csv.report->phase_count; i++)
            write_phase(&csv, &csv.report->phases[i]);
    text_free(&csv.line);
}

static void write_device(struct csv_export *csv, const struct report_device *device)
{
    const struct record_device *is = &device->is;
    struct text *line = begin_sum(csv);
    const char *words[] = {csv->report->nodes[device->node].hostname,
                           device->label,
                           is->id,
                           is->name,
                           is->kind,
                           is->sensor,
                           is->source};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        csv_text(line, words[i]);
    csv_bool(line, is->in_total);
    csv_bool(line, is->modelled);
    add_figures(line, &is->total);
    csv_number(line, is->total.peak_power_w, 3);
    csv_number(line, is->power_limit_w, 1);
    csv_number(line, device->throttled_s, 3);
    csv_number(line, device->idle.time_s, 3);
    end_line(csv);
}

void print_devices_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv_export csv = {stream};
    fputs(DEVICE_COLUMNS "\n", stream);
    for (csv.report = reports; csv.report < reports + count; csv.report++)
        for (size_t i = 0; i < csv.report->device_count; i++)
            write_device(&csv, &csv.report->devices[i]);
    text_free(&csv.line);
}
