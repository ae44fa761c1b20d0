#include "net/relay_request.h"

#include "base/json.h"
#include "base/os.h"

#include <math.h>
#include <stdio.h>

#define POWER_SPAN_NS (100 * NS_PER_MS)

struct answer {
    struct relay_devices *devices;
    const struct relay_settings *settings;
    const struct order *order;
    struct text *out;
    struct text errors; /* {"errors":{ and its members so far. */
    int status;
};

static void add_whole(struct text *out, const char *key, double value)
{
    json_number(out, key, value, 0);
}

/* ---- Discovery ---- */

static void add_gpus(struct text *out, const struct relay_devices *devices)
{
    json_begin_array(out, "gpus");
    for (size_t i = 0; i < devices->gpus.count; i++) {
        const struct served_device *gpu = &devices->gpus.list[i];
        const joules_device *device = joules_machine_device(devices->machine, gpu->device);
        json_begin_object(out, NULL);
        json_int(out, "id", gpu->id);
        json_text(out, "name", device->name);
        json_text(out, "pci_address", device->pci_address);
        json_bool(out, "cumulative_energy_available", gpu->has_counter);
        json_end_object(out);
    }
    json_end_array(out);
}

static void add_cpus(struct text *out, const struct relay_devices *devices)
{
    json_begin_array(out, "cpus");
    for (size_t i = 0; i < devices->cpus.count; i++) {
        const struct served_device *cpu = &devices->cpus.list[i];
        json_begin_object(out, NULL);
        json_int(out, "id", cpu->id);
        json_bool(out, "dram_available", cpu->dram.present);
        json_text(out, "zone", joules_machine_device(devices->machine, cpu->device)->id);
        json_end_object(out);
    }
    json_end_array(out);
}

static void add_discovery(struct text *out, const struct relay_devices *devices)
{
    add_gpus(out, devices);
    add_cpus(out, devices);
    json_begin_array(out, "enabled_api_groups");
    /* Listed even while controls are refused: without it, Zeus silently measures no GPU. */
    json_text(out, NULL, "gpu-control");
    json_text(out, NULL, "gpu-read");
    json_text(out, NULL, "cpu-read");
    json_end_array(out);
    json_bool(out, "auth_required", false);
}

/* ---- Readings. Each adds one device's, and returns a joules_error. ---- */

static int add_zone_energy(struct answer *answer, struct served_zone *zone, bool wanted,
                           const char *key, const char *age_key)
{
    if (!wanted || !zone->present) {
        add_whole(answer->out, key, NAN);
        return 0;
    }
    struct zone_reading reading = zone_read(answer->devices, zone);
    add_whole(answer->out, key, reading.energy_j * 1e6);
    json_int(answer->out, age_key, (joules_now_ns() - reading.time_ns) / NS_PER_US);
    return reading.error;
}

static int add_zone_power(struct answer *answer, struct served_zone *zone, const char *key)
{
    struct zone_reading reading = zone_read(answer->devices, zone);
    add_whole(answer->out, key, reading.power_w * 1e3);
    return !zone->present || !isnan(reading.power_w) ? 0
           : reading.error                           ? reading.error
                                                     : JOULES_ETIMEDOUT;
}

/* Power takes two readings. Where there is no recent one, this takes the first and waits. */
static void prepare_power(struct relay_devices *devices, uint64_t chosen)
{
    bool ready = true;
    for (size_t i = 0; i < devices->cpus.count; i++) {
        struct served_device *cpu = &devices->cpus.list[i];
        if (chosen >> i & 1) {
            ready &= !isnan(zone_read(devices, &cpu->package).power_w);
            ready &= !cpu->dram.present || !isnan(zone_read(devices, &cpu->dram).power_w);
        }
    }
    if (!ready)
        sleep_until_ns(joules_now_ns() + POWER_SPAN_NS);
}

static int add_cpu(struct answer *answer, struct served_device *cpu)
{
    const struct order *order = answer->order;
    int error = 0, dram_error = 0;
    if (order->route->action == CPU_POWER) {
        error = add_zone_power(answer, &cpu->package, "cpu_mw");
        dram_error = add_zone_power(answer, &cpu->dram, "dram_mw");
    } else {
        error = add_zone_energy(answer, &cpu->package, order->values[WANTS_CPU], "cpu_energy_uj",
                                "cpu_age_us");
        dram_error = add_zone_energy(answer, &cpu->dram, order->values[WANTS_DRAM],
                                     "dram_energy_uj", "dram_age_us");
    }
    return error ? error : dram_error;
}

static int add_gpu_power(struct answer *answer, size_t device, const char *key)
{
    joules_machine *machine = answer->devices->machine;
    double power_w = NAN;
    int error = joules_machine_power(machine, device, JOULES_DOMAIN_INSTANT, &power_w);
    if (error == JOULES_ENOTSUP)
        error = joules_machine_power(machine, device, JOULES_DOMAIN_AVERAGE, &power_w);
    add_whole(answer->out, key, power_w * 1e3);
    return error;
}

static int add_gpu(struct answer *answer, size_t device)
{
    joules_machine *machine = answer->devices->machine;
    struct text *out = answer->out;
    joules_range value = {NAN, NAN};
    int error = 0;
    switch (answer->order->route->action) {
    case GPU_ENERGY:
        error = joules_machine_energy(machine, device, &value.low);
        add_whole(out, "energy_mj", value.low * 1e3);
        return error;
    case GPU_LIMIT:
        error = joules_control_get(machine, device, JOULES_CONTROL_POWER_LIMIT, &value);
        add_whole(out, "power_limit_mw", value.low * 1e3);
        return error;
    case GPU_LIMIT_RANGE:
        error = joules_control_range(machine, device, JOULES_CONTROL_POWER_LIMIT, &value);
        add_whole(out, "min_power_limit_mw", value.low * 1e3);
        add_whole(out, "max_power_limit_mw", value.high * 1e3);
        return error;
    default:
        error = joules_control_get(machine, device, JOULES_CONTROL_PERSISTENCE, &value);
        json_bool(out, "enabled", value.low == 1);
        return error;
    }
}

/* ---- Controls ---- */

static int apply(const struct answer *answer, size_t device, joules_control control)
{
    const uint32_t *values = answer->order->values;
    joules_machine *machine = answer->devices->machine;
    if (answer->order->route->action == GPU_RESET)
        return joules_control_reset(machine, device, control);
    joules_range value = {values[MIN_MHZ], values[MAX_MHZ]};
    if (control == JOULES_CONTROL_POWER_LIMIT)
        value.low = value.high = values[LIMIT_MW] / 1e3;
    else if (control == JOULES_CONTROL_PERSISTENCE)
        value.low = value.high = values[ENABLED];
    return joules_control_set(machine, device, control, value);
}

static void log_attempt(const struct answer *answer, unsigned gpu, const char *outcome)
{
    const struct order *order = answer->order;
    const uint32_t *values = order->values;
    struct text line = {0};
    text_printf(&line, "control: uid=%ld gpu=%u %s", order->uid, gpu,
                order->route->path + sizeof "/gpu");
    if (order->given & 1U << LIMIT_MW)
        text_printf(&line, " power_limit_mw=%u", values[LIMIT_MW]);
    if (order->given & 1U << ENABLED)
        text_printf(&line, " enabled=%s", values[ENABLED] ? "true" : "false");
    if (order->given & 1U << MIN_MHZ)
        text_printf(&line, " min_clock_mhz=%u max_clock_mhz=%u", values[MIN_MHZ], values[MAX_MHZ]);
    text_printf(&line, ": %s", outcome);
    answer->settings->log(text_string(&line));
    text_free(&line);
}

/* ---- The reply ---- */

static void add_error(struct answer *answer, const char *key, int error, const char *words)
{
    bool invalid = error == JOULES_EINVAL || error == JOULES_ERANGE || error == JOULES_ENOTSUP;
    int status = invalid ? 400 : error == JOULES_EPERM ? 403 : 500;
    if (answer->status == 200) {
        json_begin_object(&answer->errors, NULL);
        json_begin_object(&answer->errors, "errors");
    }
    answer->status = status > answer->status ? status : answer->status;
    json_text(&answer->errors, key, words);
}

static void change(struct answer *answer, const struct served_device *gpu, const char *key)
{
    if (!answer->settings->allow_controls) {
        log_attempt(answer, gpu->id, "refused");
        add_error(answer, key, JOULES_EPERM,
                  "controls are off; the relay must be started with --allow-controls");
        return;
    }
    /* Many boards cannot lock the memory's clock, so resetting both succeeds if one does. */
    unsigned controls = answer->order->route->controls;
    int error = JOULES_ENOTSUP;
    for (unsigned control = 0; controls >> control && (!error || error == JOULES_ENOTSUP);
         control++)
        if (controls >> control & 1) {
            int result = apply(answer, gpu->device, control);
            error = result == JOULES_ENOTSUP ? error : result;
        }
    log_attempt(answer, gpu->id, error ? joules_last_error() : "done");
    if (error)
        add_error(answer, key, error, joules_last_error());
}

static void add_served(struct answer *answer, struct served_device *entry)
{
    enum action action = answer->order->route->action;
    char key[16];
    snprintf(key, sizeof key, "%u", entry->id);
    int error = 0;
    if (action >= GPU_SET) {
        change(answer, entry, key);
    } else if (action == GPU_POWER) {
        error = add_gpu_power(answer, entry->device, key);
    } else {
        json_begin_object(answer->out, key);
        error = action < GPU_POWER ? add_cpu(answer, entry) : add_gpu(answer, entry->device);
        json_end_object(answer->out);
    }
    /* A zone's reading may be a repeated one, so joules_last_error() may not be about it. */
    if (error)
        add_error(answer, key, error,
                  action < GPU_POWER ? "its energy counter cannot be read" : joules_last_error());
}

void relay_answer(struct relay_devices *devices, const struct relay_settings *settings,
                  const struct order *order, struct http_reply *reply)
{
    struct text *out = &reply->body;
    struct answer answer = {devices, settings, order, out, .status = 200};
    enum action action = order->route->action;
    bool power = action == CPU_POWER || action == GPU_POWER;
    if (action == CPU_POWER)
        prepare_power(devices, order->chosen);

    json_begin_object(out, NULL);
    if (action == DISCOVER)
        add_discovery(out, devices);
    if (action == TIME || power)
        json_int(out, "timestamp_ms", system_clock.wall_ns() / NS_PER_MS);
    if (power)
        json_begin_object(out, "power_mw");
    struct served_list *served = action < GPU_POWER ? &devices->cpus : &devices->gpus;
    for (size_t i = 0; i < served->count; i++)
        if (order->chosen >> i & 1)
            add_served(&answer, &served->list[i]);
    if (power)
        json_end_object(out);
    json_end_object(out);

    reply->status = answer.status;
    reply->type = "application/json";
    if (answer.status != 200) {
        text_add(&answer.errors, "}}");
        text_free(out);
        *out = answer.errors;
    } else if (action >= GPU_SET) {
        text_clear(out);
        reply->type = NULL;
    }
}
