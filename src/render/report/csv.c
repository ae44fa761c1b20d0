#include "render/report/print.h"

#include "joules.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

enum { MOST_METRICS = 256 };

#define STEP_COLUMNS                                                                               \
    "run_id,ts,step,step_gap,start_s,duration_s,energy_j,error_j,energy_per_step_j,avg_power_w,"   \
    "peak_power_w,complete,units,energy_per_unit_j,error_per_unit_j,unit"
#define SAMPLE_COLUMNS                                                                             \
    "run_id,ts,hostname,device,id,in_total,elapsed_s,duration_s,energy_j,power_w,peak_power_w,"    \
    "utilization_pct,memory_used_bytes,temperature_c,graphics_clock_mhz,throttle_reasons"

struct csv {
    FILE *stream;
    const struct report *report;
    struct text line;
    struct texts metrics;
    struct pool pool;
};

/* A spreadsheet runs a cell that begins like a formula, quoted or not, unless an apostrophe leads.
 */
static void add_text(struct text *line, const char *joint, const char *string)
{
    struct text plain = {0};
    text_add_printable(&plain, string);
    const char *at = text_string(&plain);
    char first = at[strspn(at, " ")];
    const char *quote = strpbrk(at, ",;\"") ? "\"" : "";
    text_printf(line, "%s%s%s", joint, quote, first && strchr("=+-@", first) ? "'" : "");
    for (; *at; at++)
        text_add_bytes(line, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    text_add(line, quote);
    text_free(&plain);
}

static void add_figure(struct text *line, double value, int decimals)
{
    text_add(line, ",");
    if (isfinite(value) && decimals < 0)
        text_printf(line, "%.15g", value);
    else if (isfinite(value))
        text_add_number(line, value, decimals);
}

static struct text *begin_line(struct csv *csv, const char *run_id, double elapsed_s)
{
    int64_t wall_ms = wall_ns_of(csv->report->start_unix_s + elapsed_s) / 1000000;
    time_t whole_s = (time_t)(wall_ms / 1000);
    struct tm utc = {0};
    char stamp[64];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&whole_s, &utc));
    add_text(&csv->line, "", run_id);
    text_printf(&csv->line, ",%s.%03dZ", stamp, (int)(wall_ms % 1000));
    return &csv->line;
}

static void end_line(struct csv *csv)
{
    fprintf(csv->stream, "%s\n", text_string(&csv->line));
    text_clear(&csv->line);
}

static void find_metrics(void *context, const struct report_step *step)
{
    struct csv *csv = context;
    for (size_t i = 0; i < step->row->metric_count && csv->metrics.count < MOST_METRICS; i++)
        texts_add_once(&csv->metrics, &csv->pool, step->row->metrics[i].name);
}

static void write_step(void *context, const struct report_step *step)
{
    struct csv *csv = context;
    const struct record_row *row = step->row;
    const joules_result *total = &step->total;
    struct text *line = begin_line(csv, step->record->run_id, step->start_s + total->duration_s);
    text_printf(line, ",%" PRId64, row->step);
    add_figure(line, row->count, 0);
    add_figure(line, step->start_s, 6);
    add_figure(line, total->duration_s, 9);
    add_figure(line, total->energy_j, 6);
    add_figure(line, total->error_j, 6);
    add_figure(line, total->energy_j / row->count, 6);
    add_figure(line, total->avg_power_w, 3);
    add_figure(line, total->peak_power_w, 3);
    text_add(line, total->complete ? ",true" : ",false");
    add_figure(line, step->units.count, -1);
    add_figure(line, total->energy_j / step->units.count, -1);
    add_figure(line, total->error_j / step->units.count, -1);
    add_text(line, ",", step->units.name);
    for (size_t i = 0; i < csv->metrics.count; i++) {
        double value = NAN;
        for (size_t j = 0; j < row->metric_count && isnan(value); j++)
            if (strcmp(row->metrics[j].name, csv->metrics.items[i]) == 0)
                value = row->metrics[j].value;
        add_figure(line, value, -1);
    }
    end_line(csv);
}

void print_steps_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv csv = {stream};
    for (size_t i = 0; i < count; i++)
        report_each_step(&reports[i], find_metrics, &csv);
    text_add(&csv.line, STEP_COLUMNS);
    for (size_t i = 0; i < csv.metrics.count; i++) {
        const char *name = csv.metrics.items[i];
        bool taken = strstr("," STEP_COLUMNS ",", pool_printf(&csv.pool, ",%s,", name));
        add_text(&csv.line, ",", taken ? pool_printf(&csv.pool, "train_metrics.%s", name) : name);
    }
    end_line(&csv);
    for (size_t i = 0; i < count; i++)
        report_each_step(csv.report = &reports[i], write_step, &csv);
    text_free(&csv.line);
    pool_free(&csv.pool);
}

static void write_interval(void *context, const struct report_interval *interval)
{
    static const struct row_device none = {NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    struct csv *csv = context;
    const struct report_device *device = &csv->report->devices[interval->device];
    const struct row_device *sample = interval->sample ? interval->sample : &none;
    double duration_s = interval->to_s - interval->from_s;
    struct text *line = begin_line(csv, interval->record->run_id, interval->to_s);
    add_text(line, ",", csv->report->nodes[device->node].hostname);
    add_text(line, ",", device->label);
    add_text(line, ",", device->is.id);
    text_add(line, device->is.in_total ? ",true" : ",false");
    add_figure(line, interval->to_s, 6);
    add_figure(line, duration_s, 6);
    /* A device that is lost adds nothing, which is not a reading of 0. */
    bool unmeasured =
        interval->energy_j == 0 && !device->is.total.complete && isnan(sample->power_w);
    add_figure(line, unmeasured ? NAN : interval->energy_j, 6);
    add_figure(line,
               interval->sample ? sample->power_w
               : unmeasured     ? NAN
                                : interval->energy_j / duration_s,
               3);
    add_figure(line, sample->peak_power_w, 3);
    add_figure(line, sample->utilization_pct, 0);
    add_figure(line, sample->memory_used_bytes, 0);
    add_figure(line, sample->temperature_c, 0);
    add_figure(line, sample->graphics_clock_mhz, 0);
    text_add(line, ",");
    for (unsigned reason = 1; joules_throttle_name(reason); reason <<= 1)
        if (sample->throttle_reasons & reason)
            text_printf(line, "%s%s", sample->throttle_reasons & (reason - 1) ? " " : "",
                        joules_throttle_name(reason));
    end_line(csv);
}

void print_samples_csv(FILE *stream, const struct report *reports, size_t count)
{
    struct csv csv = {stream};
    fputs(SAMPLE_COLUMNS "\n", stream);
    for (size_t i = 0; i < count; i++)
        report_each_interval(csv.report = &reports[i], write_interval, &csv);
    text_free(&csv.line);
}
