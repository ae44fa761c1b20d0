/*
 * Measures a live sysfs tree on a virtual clock, and prints the figures as one JSON object.
 * Usage: virtual_sysfs DURATION_S STARVED_FROM_S STARVED_UNTIL_S [KEY VALUE]...
 * The key "span" asks for the total of "FROM_S UNTIL_S" as well, and "preempt" gives the share for
 * virtual_preempt(). Others are the meter's options.
 */
#include "base/duration.h"
#include "base/json.h"
#include "virtual_meter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern int64_t (*live_sysfs_clock)(void);

static joules_meter *meter;
static int64_t starved_from_ns, starved_until_ns, stop_ns;

static int64_t act(int64_t now_ns)
{
    if (now_ns >= starved_from_ns)
        virtual_starve(starved_until_ns);
    if (now_ns < stop_ns)
        return now_ns < starved_from_ns ? starved_from_ns : stop_ns;
    meter_stop(meter);
    return NEVER;
}

static void add_result(struct text *out, const joules_result *result)
{
    json_number(out, "energy_j", result->energy_j, 6);
    json_number(out, "error_j", result->error_j, 6);
    json_number(out, "peak_power_w", result->peak_power_w, 3);
    json_bool(out, "complete", result->complete);
}

static void add_run(struct text *out)
{
    joules_summary run;
    joules_result results[64];
    meter_summarise(meter, &run, results);
    add_result(out, &run.total);
    json_text(out, "scope", run.scope);
    json_number(out, "duration_s", run.total.duration_s, 9);
    json_number(out, "wait_s", seconds(virtual_clock.now_ns() - stop_ns), 6);
    json_begin_object(out, "devices");
    for (size_t i = 0; i < meter->device_count; i++) {
        const joules_device *device = &meter->devices[i];
        json_begin_object(out, device->id);
        add_result(out, &results[i]);
        json_text(out, "kind", joules_kind_name(device->kind));
        json_text(out, "name", device->name);
        json_text(out, "source", joules_meter_source(meter, i));
        json_text(out, "pci_address", device->pci_address);
        json_int(out, "index", device->index);
        json_int(out, "physical_index", device->physical_index);
        json_bool(out, "in_total", device->in_total);
        json_bool(out, "inside", device->inside);
        json_bool(out, "shared", device->shared);
        json_end_object(out);
    }
    json_end_object(out);
    json_begin_array(out, "notices");
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++) {
        json_begin_object(out, NULL);
        json_text(out, "sensor", notice->sensor);
        json_text(out, "code", notice->code);
        json_text(out, "message", notice->message);
        json_bool(out, "warning", notice->warning);
        json_end_object(out);
    }
    json_end_array(out);
}

int main(int argc, char **argv)
{
    int64_t origin_ns = virtual_clock.now_ns();
    int64_t *const times_ns[] = {&stop_ns, &starved_from_ns, &starved_until_ns};
    for (int i = 0; i < 3; i++)
        *times_ns[i] = origin_ns + (int64_t)(strtod(argv[i + 1], NULL) * 1e9);
    joules_config *config = NULL;
    joules_config_new(&config);
    for (int i = 4; i + 1 < argc; i += 2)
        if (strcmp(argv[i], "preempt") == 0)
            virtual_preempt(strtod(argv[i + 1], NULL), 60 * NS_PER_MS);
        else if (strcmp(argv[i], "span") != 0 &&
                 joules_config_set(config, argv[i], argv[i + 1]) != 0)
            return 2;

    live_sysfs_clock = virtual_clock.now_ns;
    static const struct world world = {act, .mean_delay_ns = 200 * NS_PER_US};
    virtual_begin(&world);
    meter = virtual_open(config);
    virtual_run(meter, NEVER);

    struct text out = {0};
    json_begin_object(&out, NULL);
    add_run(&out);
    json_begin_array(&out, "spans");
    for (int i = 4; i + 1 < argc; i += 2) {
        if (strcmp(argv[i], "span") != 0)
            continue;
        char *rest;
        int64_t from_ns = origin_ns + (int64_t)(strtod(argv[i + 1], &rest) * 1e9);
        joules_result total;
        joules_meter_energy(meter, from_ns, origin_ns + (int64_t)(strtod(rest, NULL) * 1e9), &total,
                            NULL);
        json_begin_object(&out, NULL);
        add_result(&out, &total);
        json_end_object(&out);
    }
    json_end_array(&out);
    json_end_object(&out);
    puts(text_string(&out));
    text_free(&out);
    joules_meter_close(meter);
    joules_config_free(config);
    return 0;
}
