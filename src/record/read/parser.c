/* Lines, their members, and the rows that stream: samples, steps and windows. */
#include "record/read/parser.h"

#include "base/enum_names.h"
#include "base/secrets.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

void member_fault(struct row_parser *parser, const char *key, const char *fault)
{
    if (parser->problem)
        return;
    snprintf(parser->json.error, sizeof parser->json.error, "%s %s", key, fault);
    parser->problem = parser->json.error;
}

double member_number(const struct json_node *object, const char *key)
{
    const struct json_node *node = node_member(object, key);
    return node ? node->number : NAN;
}

static double node_figure(struct row_parser *parser, const struct json_node *node, const char *key)
{
    if (node && node->number >= 0 && node->number <= 1e18)
        return node->number;
    if (node && node->type != NODE_NULL)
        member_fault(parser, key, isnan(node->number) ? "is not a number" : "is out of range");
    return NAN;
}

double member_figure(struct row_parser *parser, const struct json_node *object, const char *key)
{
    return node_figure(parser, node_member(object, key), key);
}

double member_needed(struct row_parser *parser, const char *key)
{
    double figure = member_figure(parser, parser->root, key);
    if (isnan(figure))
        member_fault(parser, key, "is missing");
    return figure;
}

int member_int(const struct json_node *object, const char *key)
{
    double number = member_number(object, key);
    return number >= 0 && number < INT_MAX ? (int)number : -1;
}

bool member_bool(const struct json_node *object, const char *key, bool otherwise)
{
    const struct json_node *node = node_member(object, key);
    return node_as(node, NODE_TRUE) || (otherwise && !node_as(node, NODE_FALSE));
}

const char *member_string(const struct json_node *object, const char *key)
{
    return node_string(node_member(object, key));
}

const struct json_node *member_array(const struct json_node *object, const char *key)
{
    return node_as(node_member(object, key), NODE_ARRAY);
}

unsigned member_throttles(const struct json_node *object)
{
    const struct json_node *names = member_array(object, "throttle_reasons");
    unsigned reasons = 0;
    for (const struct json_node *name = NULL; (name = node_next(names, name));)
        for (unsigned reason = 1; throttle_name(reason); reason <<= 1)
            reasons |= strcmp(node_string(name), throttle_name(reason)) == 0 ? reason : 0;
    return reasons;
}

const char *member_name(struct row_parser *parser)
{
    const char *name = member_string(parser->root, "name");
    if (*name != '#')
        return name;
    text_clear(&parser->name);
    secrets_add_line(&parser->name, name);
    return text_string(&parser->name);
}

joules_result member_result(struct row_parser *parser, const struct json_node *object,
                            const char *key)
{
    joules_result result = result_unknown();
    result.energy_j = member_figure(parser, object, key);
    result.error_j = member_figure(parser, object, "error_j");
    result.duration_s = member_figure(parser, object, "duration_s");
    result.avg_power_w = member_figure(parser, object, "avg_power_w");
    result.peak_power_w = member_figure(parser, object, "peak_power_w");
    result.complete = member_bool(object, "complete", true);
    return result;
}

const char *member_identity(const struct json_node *entry)
{
    const char *id = member_string(entry, "id");
    return *id ? id : member_string(entry, "uuid");
}

size_t device_of(const struct record *record, const struct json_node *entry, size_t position)
{
    const char *id = member_identity(entry);
    int index = *id ? -1 : member_int(entry, "idx");
    if (!*id && index < 0)
        return position < record->device_count ? position : record->device_count;
    for (size_t tried = 0; tried < record->device_count; tried++) {
        size_t i = (position + tried) % record->device_count;
        const struct record_device *device = &record->devices[i];
        if (*id ? strcmp(id, device->id) == 0
                : index == device->index && strcmp(device->kind, "gpu") == 0)
            return i;
    }
    return record->device_count;
}

double parse_unix_s(const struct row_parser *parser)
{
    struct tm time = {0}, offset = {0};
    const char *at = strptime(member_string(parser->root, "ts"), "%Y-%m-%d", &time);
    if (!at || (*at != 'T' && *at != ' ') || !(at = strptime(at + 1, "%H:%M:%S", &time)))
        return NAN;
    /* strtod() would look for the decimal mark of the process's locale. */
    double fraction = 0, scale = 1;
    for (at += *at == '.'; *at >= '0' && *at <= '9'; at++, scale *= 10)
        fraction = fraction * 10 + (*at - '0');
    int sign = (*at == '+') - (*at == '-');
    at = sign ? strptime(at + 1, strchr(at, ':') ? "%H:%M" : "%H%M", &offset) : at + (*at == 'Z');
    time.tm_min -= sign * (60 * offset.tm_hour + offset.tm_min);
    return at && !*at ? (double)timegm(&time) + fraction / scale : NAN;
}

static enum row_type row_type_named(const char *name, size_t length)
{
    static const char *const names[] = {"sample",  "step",          "window",
                                        "phase",   "session_start", "session_end",
                                        "request", "serving",       "readings"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strlen(names[i]) == length && memcmp(name, names[i], length) == 0)
            return 1 << i;
    return 0;
}

enum row_type leading_type(const char *bytes)
{
    static const char opening[] = "{\"type\":\"";
    if (strncmp(bytes, opening, strlen(opening)) != 0)
        return 0;
    return row_type_named(bytes + strlen(opening), strcspn(bytes + strlen(opening), "\"\n"));
}

bool parse_line(struct row_parser *parser, const struct file_line *line)
{
    const struct json_node *root = json_line_parse(&parser->json, line->bytes, line->length);
    parser->line = line;
    parser->root = root;
    parser->problem = root ? NULL : parser->json.error;
    const char *type = member_string(root, "type");
    if (!*type)
        member_fault(parser, "type", "is missing");
    parser->type = row_type_named(type, strlen(type));
    parser->run_id = member_string(root, "run_id");
    parser->session = member_string(root, "session");
    parser->rank = member_int(root, "rank");
    parser->takeover = (int)fmax(member_int(root, "part"), 0);
    return !parser->problem;
}

void parser_close(struct row_parser *parser)
{
    text_free(&parser->name);
    json_line_close(&parser->json);
}

/* For a row that gives its time only as `ts`. */
static double stamp_elapsed_s(struct row_parser *parser, const struct record *record)
{
    double elapsed_ms = round((parse_unix_s(parser) - record->start_unix_s) * 1e3);
    if (isnan(elapsed_ms))
        member_fault(parser, "ts", "is not an ISO 8601 time");
    return fmax(elapsed_ms / 1e3, 0);
}

static void read_sample(struct row_parser *parser, const struct record *record,
                        struct record_row *row)
{
    row->total = result_unknown();
    row->total.energy_j = member_figure(parser, parser->root, "total_energy_j");
    row->end_s = member_figure(parser, parser->root, "elapsed_s");
    if (isnan(row->end_s))
        row->end_s = stamp_elapsed_s(parser, record);
    row->total.duration_s = row->end_s;
    const struct json_node *entries = member_array(parser->root, "devices"), *entry = NULL;
    for (size_t i = 0; (entry = node_next(entries, entry)); i++)
        parser->devices[device_of(record, entry, i)] = (struct row_device){
            member_figure(parser, entry, "energy_j"),
            member_figure(parser, entry, "power_w"),
            member_figure(parser, entry, "peak_power_w"),
            member_figure(parser, entry, "utilization_pct"),
            member_figure(parser, entry, "memory_used_bytes"),
            member_number(entry, "temperature_c"),
            member_figure(parser, entry, "graphics_clock_mhz"),
            member_throttles(entry),
            member_array(entry, "throttle_reasons") != NULL,
            member_bool(entry, "complete", true),
        };
}

static void read_metrics(struct row_parser *parser, struct record_row *row)
{
    const struct json_node *metrics =
        node_as(node_member(parser->root, "train_metrics"), NODE_OBJECT);
    if (metrics && metrics->count > parser->metric_capacity) {
        parser->metric_capacity = 2 * (size_t)metrics->count;
        parser->metrics = POOL_NEW(parser->json.pool, struct row_metric, parser->metric_capacity);
    }
    for (const struct json_node *metric = NULL; (metric = node_next(metrics, metric));)
        if (!isnan(metric->number))
            parser->metrics[row->metric_count++] = (struct row_metric){metric->key, metric->number};
    row->metrics = parser->metrics;
}

static void read_window(struct row_parser *parser, const struct record *record,
                        struct record_row *row)
{
    const struct json_node *root = parser->root, *step = node_member(root, "step");
    member_needed(parser, "duration_s");
    row->total = member_result(parser, root, "energy_j");
    row->start_s = member_figure(parser, root, "start_s");
    /* matcha gives only the time of the end. */
    row->start_implied = isnan(row->start_s);
    if (row->start_implied)
        row->start_s = fmax(stamp_elapsed_s(parser, record) - row->total.duration_s, 0);
    row->end_s = row->start_s + row->total.duration_s;
    row->delay_s = fmax(0, fmax(member_figure(parser, root, "start_delay_s"),
                                member_figure(parser, root, "end_delay_s")));
    row->units = member_figure(parser, root, "units");
    row->unit = member_string(root, "unit");
    row->device = member_int(root, "device");
    if (row->device >= (int)record->device_count)
        row->device = -1;
    row->count =
        fmax(1, member_figure(parser, root, row->type == ROW_STEP ? "step_gap" : "summed"));
    row->name = member_name(parser);
    row->step = node_as(step, NODE_INTEGER) ? step->integer
                : node_as(step, NODE_REAL)  ? (int64_t)fmax(-9e18, fmin(step->number, 9e18))
                                            : 0;
    read_metrics(parser, row);

    const struct json_node *energies = member_array(root, "device_energy_j"), *item = NULL;
    for (size_t i = 0; i < record->device_count && (item = node_next(energies, item)); i++)
        parser->devices[i].energy_j = node_figure(parser, item, "device_energy_j");
    const struct json_node *gpus = energies ? NULL : member_array(root, "gpus"), *gpu = NULL;
    for (size_t i = 0; (gpu = node_next(gpus, gpu)); i++)
        parser->devices[device_of(record, gpu, i)].energy_j =
            member_figure(parser, gpu, "energy_j");
}

bool parse_row(struct row_parser *parser, const struct record *record, struct record_row *row)
{
    /* One more device takes the entries that name none of the record's. */
    if (!parser->devices)
        parser->devices = POOL_NEW(parser->json.pool, struct row_device, record->device_count + 1);
    for (size_t i = 0; i < record->device_count; i++)
        parser->devices[i] = (struct row_device){NAN, NAN, NAN, NAN, NAN, NAN, NAN, 0, false, true};
    *row = (struct record_row){.type = parser->type,
                               .devices = parser->devices,
                               .name = "",
                               .device = -1,
                               .count = 1,
                               .units = NAN,
                               .unit = ""};
    if (row->type == ROW_SAMPLE)
        read_sample(parser, record, row);
    else
        read_window(parser, record, row);
    if (record->has_only_total)
        parser->devices[0].energy_j = row->total.energy_j;
    return !parser->problem;
}
