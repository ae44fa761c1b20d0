/* Lines, and the rows that stream: samples, steps and windows. */
#include "record/read/members.h"
#include "record/read/place.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool parse_line(struct parser *parser, const struct line *line, struct heading *heading)
{
    json_error_t error;
    const json_t *root = parser->root =
        shapes_load(&parser->shapes, line->bytes, line->length, &error);
    parser->problem = NULL;
    if (!root) {
        snprintf(parser->message, sizeof parser->message, "%s, column %d", error.text,
                 error.column);
        parser->problem = parser->message;
        return false;
    }
    const char *type = member_string(root, "type");
    *heading = heading_unknown();
    heading->type = row_type_named(type, strlen(type));
    heading->run_id_length = strlen(heading->run_id = member_string(root, "run_id"));
    heading->session_length = strlen(heading->session = member_string(root, "session"));
    heading->stamp_length = strlen(heading->stamp = member_string(root, "ts"));
    heading->takeover = fmax(member_int(root, "part"), 0);
    if (member_int(root, "rank") >= 0)
        heading->rank = member_int(root, "rank");
    if (!*type)
        member_fault(parser, "type", "is missing");
    if (heading->type == ROW_SAMPLE)
        heading->elapsed_s = member_figure(parser, root, "elapsed_s");
    if (heading->type & (ROW_STEP | ROW_WINDOW)) {
        heading->step_gap = member_figure(parser, root, "step_gap");
        heading->energy_j = member_figure(parser, root, "energy_j");
        heading->duration_s = member_needed(parser, root, "duration_s");
    }
    return !parser->problem;
}

static struct row_device *clear_devices(struct parser *parser, size_t count)
{
    if (count >= parser->device_capacity) {
        parser->device_capacity = count + 1;
        parser->devices = must_resize(parser->devices, count + 1, sizeof *parser->devices);
    }
    /* The last takes the entries that name no device of the record. */
    for (size_t i = 0; i <= count; i++)
        parser->devices[i] = (struct row_device){NAN, NAN, NAN, NAN, NAN, NAN, NAN, 0, false, true};
    return parser->devices;
}

/* For a row that gives its time only as `ts`. */
static double stamp_elapsed_s(struct parser *parser, const struct record *record)
{
    double elapsed_ms = round((member_stamp(parser->root) - record->start_unix_s) * 1e3);
    if (isnan(elapsed_ms))
        member_fault(parser, "ts", "is not an ISO 8601 time");
    return fmax(elapsed_ms / 1e3, 0);
}

static void read_sample(struct parser *parser, const struct record *record, struct record_row *row)
{
    row->total = result_unknown();
    row->total.energy_j = member_figure(parser, parser->root, "total_energy_j");
    row->end_s = member_figure(parser, parser->root, "elapsed_s");
    if (isnan(row->end_s))
        row->end_s = stamp_elapsed_s(parser, record);
    row->total.duration_s = row->end_s;
    const json_t *entries = json_object_get(parser->root, "devices");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        parser->devices[device_of(record, entry, i)] = (struct row_device){
            member_figure(parser, entry, "energy_j"),
            member_figure(parser, entry, "power_w"),
            member_figure(parser, entry, "peak_power_w"),
            member_figure(parser, entry, "utilization_pct"),
            member_figure(parser, entry, "memory_used_bytes"),
            json_is_number(json_object_get(entry, "temperature_c"))
                ? json_number_value(json_object_get(entry, "temperature_c"))
                : NAN,
            member_figure(parser, entry, "graphics_clock_mhz"),
            member_throttles(entry),
            json_is_array(json_object_get(entry, "throttle_reasons")),
            member_bool(entry, "complete", true),
        };
    }
}

static void read_metrics(struct parser *parser, struct record_row *row)
{
    json_t *metrics = json_object_get(parser->root, "train_metrics"), *value;
    if (json_object_size(metrics) > parser->metric_capacity) {
        parser->metric_capacity = json_object_size(metrics);
        parser->metrics =
            must_resize(parser->metrics, parser->metric_capacity, sizeof *parser->metrics);
    }
    for (void *at = json_object_iter(metrics); at; at = json_object_iter_next(metrics, at))
        if (json_is_number(value = json_object_iter_value(at)))
            parser->metrics[row->metric_count++] =
                (struct row_metric){json_object_iter_key(at), json_number_value(value)};
    row->metrics = parser->metrics;
}

static void read_window(struct parser *parser, const struct record *record, struct record_row *row)
{
    const json_t *root = parser->root;
    row->total = member_energy(parser, root, "energy_j");
    row->start_s = member_figure(parser, root, "start_s");
    /* matcha gives only the time of the end. */
    row->start_implied = isnan(row->start_s);
    if (row->start_implied)
        row->start_s = fmax(stamp_elapsed_s(parser, record) - row->total.duration_s, 0);
    row->end_s = row->start_s + row->total.duration_s;
    row->units = member_figure(parser, root, "units");
    row->unit = member_string(root, "unit");
    row->device = member_int(root, "device");
    if (row->device >= (int)record->device_count)
        row->device = -1;
    row->count =
        fmax(1, member_figure(parser, root, row->type == ROW_STEP ? "step_gap" : "summed"));
    row->name = member_name(parser);
    const json_t *step = json_object_get(root, "step");
    row->step = json_is_integer(step) ? json_integer_value(step)
                                      : (int64_t)fmax(-9e18, fmin(json_number_value(step), 9e18));
    read_metrics(parser, row);

    const json_t *energies = json_object_get(root, "device_energy_j");
    for (size_t i = 0; i < json_array_size(energies) && i < record->device_count; i++)
        parser->devices[i].energy_j =
            value_figure(parser, json_array_get(energies, i), "device_energy_j");
    const json_t *gpus = json_is_array(energies) ? NULL : json_object_get(root, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        parser->devices[device_of(record, gpu, i)].energy_j =
            member_figure(parser, gpu, "energy_j");
    }
}

bool parse_row(struct parser *parser, const struct record *record, enum row_type type,
               struct record_row *row)
{
    *row = (struct record_row){type,       .devices = clear_devices(parser, record->device_count),
                               .name = "", .device = -1,
                               .count = 1, .units = NAN,
                               .unit = ""};
    if (type == ROW_SAMPLE)
        read_sample(parser, record, row);
    else
        read_window(parser, record, row);
    if (record->place->lumped)
        parser->devices[0].energy_j = row->total.energy_j;
    return !parser->problem;
}

double parse_implied_start(struct parser *parser, enum row_type type)
{
    const json_t *root = parser->root;
    double before_s = member_figure(parser, root, type == ROW_SAMPLE ? "elapsed_s" : "duration_s");
    if (type & (ROW_STEP | ROW_WINDOW))
        before_s += member_figure(parser, root, "start_s");
    return type == ROW_PHASE ? NAN : member_stamp(root) - before_s;
}

bool parse_names_others(struct parser *parser, const struct record *record)
{
    const json_t *first = json_array_get(json_object_get(parser->root, "devices"), 0);
    return first && device_of(record, first, 0) == record->device_count;
}

void parser_free(struct parser *parser)
{
    text_free(&parser->name);
    shapes_free(&parser->shapes);
    free(parser->devices);
    free(parser->metrics);
    *parser = (struct parser){0};
}
