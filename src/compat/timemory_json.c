/*
 * timemory's file, whose shape is that of the cereal library's archives. It is made as compact JSON
 * and indented on its way out, a record at a time, so that it is never in memory as a whole.
 */
#include "base/duration.h"
#include "base/json.h"
#include "base/secrets.h"
#include "compat/timemory.h"
#include "record/fields.h"
#include "record/output.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PROCESS_NAME_BYTES = 64 };

/* cereal gives a version to the first object of each kind. */
enum kind {
    RECORD,
    PROCESS_LIST,
    PROCESS,
    MEMORY,
    AMOUNTS,
    TEMPERATURE,
    UTILIZATION,
    RATES,
    KINDS
};

struct timemory_file {
    const struct timemory_settings *settings;
    struct text json;
    bool seen[KINDS];
    struct text display; /* Scratch. */

    int fd;
    int error;
    struct text indented;
    size_t sent_bytes;
    int depth;
};

static void break_line(struct timemory_file *document)
{
    text_printf(&document->indented, "\n%*s", document->depth, "");
}

static size_t string_bytes(const char *start)
{
    const char *at = start + 1;
    while (*at != '"')
        at += *at == '\\' ? 2 : 1;
    return (size_t)(at + 1 - start);
}

/* Call it only just after an object has ended. */
static void send_indented(struct timemory_file *document)
{
    struct text *json = &document->json, *out = &document->indented;
    if (json->failed)
        document->error = ENOMEM;
    if (document->error)
        return;
    text_clear(out);
    for (const char *at = json->bytes + document->sent_bytes; *at;) {
        bool is_empty_array = at[0] == '[' && at[1] == ']';
        bool opens = !is_empty_array && (*at == '{' || *at == '[');
        bool closes = *at == '}' || *at == ']';
        size_t length = *at == '"' ? string_bytes(at) : is_empty_array ? 2 : 1;
        document->depth += opens - closes;
        if (closes)
            break_line(document);
        text_add_bytes(out, at, length);
        if (*at == ':')
            text_add(out, " ");
        if (opens || *at == ',' || document->depth == 0)
            break_line(document);
        at += length;
    }
    document->error = output_write(document->fd, out);
    /* The JSON writer places its next comma by the last byte. */
    text_clear(json);
    text_add(json, "}");
    document->sent_bytes = 1;
}

static void begin_versioned(struct text *json, const char *key)
{
    json_begin_object(json, key);
    json_int(json, "cereal_class_version", 0);
}

static void begin(struct timemory_file *document, const char *key, enum kind kind)
{
    (document->seen[kind] ? json_begin_object : begin_versioned)(&document->json, key);
    document->seen[kind] = true;
}

static void begin_component(struct timemory_file *document, const char *key, enum kind kind)
{
    begin(document, key, kind);
    json_int(&document->json, "laps", 0);
    text_clear(&document->display);
}

static void end_component(struct timemory_file *document)
{
    json_text(&document->json, "repr_display", text_string(&document->display));
    json_end_object(&document->json);
}

/* Amounts of memory are strings of digits. */
static void add_amount(struct text *json, const char *key, double amount)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.0f", floor(amount));
    json_text(json, key, isnan(amount) ? NULL : digits);
}

static void display(struct timemory_file *document, const char *before, double value,
                    const char *after)
{
    if (isnan(value))
        text_printf(&document->display, "%sN/A", before);
    else
        text_printf(&document->display, "%s%.0f%s", before, floor(value), after);
}

static void display_amount(struct timemory_file *document, const char *before, double bytes)
{
    char unit[16];
    snprintf(unit, sizeof unit, " %s", document->settings->memory_unit);
    display(document, before, bytes / document->settings->memory_unit_bytes, unit);
}

static void add_process_list(struct timemory_file *document, const char *key,
                             const joules_telemetry *state, double unit_bytes)
{
    struct text *json = &document->json;
    text_clear(&document->display);
    json_begin_array(json, key);
    for (size_t i = 0; i < state->process_count; i++) {
        const joules_process *process = &state->processes[i];
        if (process->graphics)
            continue;
        char name[PROCESS_NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", PROCESS_NAME_BYTES - 1, process->name);
        begin(document, NULL, PROCESS);
        json_int(json, "pid", process->pid);
        if (name[0])
            json_text(json, "name", name);
        else
            snprintf(name, sizeof name, "%d", process->pid);
        add_amount(json, "used_gpu_memory", process->memory_bytes / unit_bytes);
        json_end_object(json);
        text_printf(&document->display, "%s%s", document->display.length ? ", " : "", name);
        display_amount(document, " :: ", process->memory_bytes);
    }
    json_end_array(json);
}

static void add_processes(struct timemory_file *document, const joules_telemetry *state)
{
    begin_component(document, "nvml_processes", PROCESS_LIST);
    if (state->has_processes) {
        add_process_list(document, "value", state, 1);
        add_process_list(document, "repr_data", state, document->settings->memory_unit_bytes);
    } else {
        json_text(&document->json, "value", NULL);
        json_text(&document->json, "repr_data", NULL);
        display(document, "", NAN, "");
    }
    end_component(document);
}

static void add_memory(struct timemory_file *document, const joules_telemetry *state)
{
    static const char *const keys[] = {"free", "total", "used"};
    static const char *const places[] = {"value0", "value1", "value2"};
    double bytes[] = {state->memory_free_bytes, state->memory_total_bytes,
                      state->memory_used_bytes};
    struct text *json = &document->json;
    begin_component(document, "nvml_memory_info", MEMORY);
    begin(document, "value", AMOUNTS);
    for (size_t i = 0; i < 3; i++)
        add_amount(json, keys[i], bytes[i]);
    json_end_object(json);
    json_begin_object(json, "repr_data");
    for (size_t i = 0; i < 3; i++) {
        add_amount(json, places[i], bytes[i] / document->settings->memory_unit_bytes);
        display_amount(document, i > 0 ? ", " : "", bytes[i]);
    }
    json_end_object(json);
    end_component(document);
}

static void add_temperature(struct timemory_file *document, const joules_telemetry *state)
{
    begin_component(document, "nvml_temperature", TEMPERATURE);
    json_number(&document->json, "value", state->temperature_c, 0);
    json_number(&document->json, "repr_data", state->temperature_c, 0);
    display(document, "", state->temperature_c, " deg C");
    end_component(document);
}

static void add_utilization(struct timemory_file *document, const joules_telemetry *state)
{
    struct text *json = &document->json;
    begin_component(document, "nvml_utilization_rate", UTILIZATION);
    begin(document, "value", RATES);
    json_number(json, "gpu_utilization", state->utilization_pct, 0);
    json_number(json, "memory_utilization", state->memory_utilization_pct, 0);
    json_end_object(json);
    json_begin_object(json, "repr_data");
    json_number(json, "value0", state->utilization_pct, 0);
    json_number(json, "value1", state->memory_utilization_pct, 0);
    json_end_object(json);
    display(document, "gpu utilization: ", state->utilization_pct, "%");
    display(document, ", memory utilization: ", state->memory_utilization_pct, "%");
    end_component(document);
}

/* FNV-1a, less a bit, so that readers with signed integers can take it too. */
static int64_t hash_label(const char *label)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *label; label++)
        hash = (hash ^ (unsigned char)*label) * UINT64_C(0x100000001b3);
    return (int64_t)(hash >> 1);
}

static void add_record(struct timemory_file *document, const struct round *round, size_t device,
                       int64_t start_ns)
{
    const joules_telemetry unknown = {0, NAN, NAN, NAN, NAN, NAN, NAN};
    const struct device_round *measured = &round->devices[device];
    const joules_telemetry *state = measured->telemetry ? measured->telemetry : &unknown;
    struct text *json = &document->json;
    begin(document, NULL, RECORD);
    json_int(json, "hash", hash_label(round->label));
    json_text(json, "key", round->label);
    json_int(json, "laps", 0);
    json_begin_object(json, "data");
    add_processes(document, state);
    add_memory(document, state);
    add_temperature(document, state);
    add_utilization(document, state);
    json_end_object(json);
    json_number(json, "elapsed_s", seconds(round->time_ns - start_ns), 6);
    json_number(json, "power_w", measured->power_w, 1);
    add_joules(json, "energy_j", measured->energy_j);
    json_end_object(json);
}

static void add_config(struct text *json, const struct timemory_settings *settings)
{
    begin_versioned(json, "config");
    json_bool(json, "debug", settings->debug);
    json_int(json, "verbose", settings->verbose);
    json_int(json, "buffer_count", settings->buffer_count);
    json_int(json, "max_samples", settings->max_samples);
    json_int(json, "dump_interval", settings->dump_interval);
    json_float(json, "sample_interval", settings->sample_interval_s);
    json_text(json, "time_format", settings->time_format);
    json_begin_array(json, "argvector");
    if (!settings->command[0])
        json_text(json, NULL, settings->argv0);
    for (char *const *word = settings->command; *word; word++) {
        struct text masked = {0};
        secrets_add_argument(&masked, word > settings->command ? word[-1] : "", *word);
        json_text(json, NULL, text_string(&masked));
        text_free(&masked);
    }
    json_end_array(json);
    json_end_object(json);
}

static void add_metadata(struct text *json)
{
    static const struct component {
        const char *name, *description, *unit;
    } components[] = {
        {"nvml_processes", "The processes that compute on a GPU, and their memory", ""},
        {"nvml_memory_info", "A GPU's free, total and used memory", ""},
        {"nvml_temperature", "A GPU's temperature", "Celsius"},
        {"nvml_utilization_rate", "The part of the time that a GPU and its memory were busy", ""},
        {0},
    };
    static const char *const ones[] = {
        "thread_count", "mpi_size", "upcxx_size", "process_count", "num_ranks", "concurrency", NULL,
    };
    json_begin_object(json, "metadata");
    for (const struct component *component = components; component->name; component++) {
        json_begin_object(json, component->name);
        begin_versioned(json, "properties");
        json_end_object(json);
        json_text(json, "type", component->name);
        json_text(json, "description", component->description);
        json_int(json, "unit_value", 1);
        json_text(json, "unit_repr", component->unit);
        json_bool(json, "thread_scope_only", false);
        for (const char *const *key = ones; *key; key++)
            json_int(json, *key, 1);
        json_end_object(json);
    }
    json_end_object(json);
}

static void add_energy(struct text *json, const joules_result *result)
{
    add_joules(json, "energy_j", result->energy_j);
    add_joules(json, "error_j", result->error_j);
    json_number(json, "avg_power_w", result->avg_power_w, 1);
    json_number(json, "peak_power_w", result->peak_power_w, 1);
    json_bool(json, "complete", result->complete);
}

/* Our own addition: the whole run as far as it has settled, whatever the buffer has dropped. */
static void add_run(struct timemory_file *document, joules_meter *meter, int64_t start_ns)
{
    struct text *json = &document->json;
    size_t count = joules_meter_device_count(meter);
    joules_result total, *results = calloc(count + 1, sizeof *results);
    int64_t end_ns = max_ns(start_ns, joules_meter_settled_ns(meter));
    if (!results || joules_meter_energy(meter, start_ns, end_ns, &total, results) != 0) {
        document->error = ENOMEM;
        free(results);
        return;
    }
    json_begin_object(json, "joules");
    json_text(json, "version", JOULES_VERSION);
    json_number(json, "duration_s", total.duration_s, 6);
    add_energy(json, &total);
    json_begin_array(json, "devices");
    for (size_t i = 0; i < count; i++) {
        const joules_device *device = joules_meter_device(meter, i);
        json_begin_object(json, NULL);
        json_int(json, "key", device->index);
        json_text(json, "id", device->id);
        json_text(json, "name", device->name);
        json_text(json, "source", joules_meter_source(meter, i));
        if (device->in_total)
            add_energy(json, &results[i]);
        json_end_object(json);
    }
    json_end_array(json);
    add_warnings(json, meter, NULL);
    json_end_object(json);
    free(results);
}

int timemory_write_json(int fd, const void *context)
{
    const struct timemory_contents *contents = context;
    joules_summary run;
    joules_meter_summary(contents->meter, &run, NULL);
    struct timemory_file document = {.settings = contents->settings, .fd = fd};
    struct text *json = &document.json;
    json_begin_object(json, NULL);
    json_begin_object(json, "timemory");
    add_config(json, contents->settings);
    add_metadata(json);
    json_begin_array(json, "nvml");
    for (size_t i = 0; i < joules_meter_device_count(contents->meter); i++) {
        json_begin_object(json, NULL);
        json_int(json, "key", joules_meter_device(contents->meter, i)->index);
        json_begin_array(json, "value");
        for (const struct flight_entry *entry = contents->oldest; entry && !document.error;
             entry = entry->next) {
            add_record(&document, (const struct round *)entry, i, run.total.start_ns);
            send_indented(&document);
        }
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
    add_run(&document, contents->meter, run.total.start_ns);
    json_end_object(json);
    json_end_object(json);
    send_indented(&document);
    text_free(json);
    text_free(&document.display);
    text_free(&document.indented);
    return document.error;
}
