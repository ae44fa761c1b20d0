/*
 * The input is two switches (POST, and controls allowed), then a path and query.
 * The machine is a stand-in that objects if a control reaches it unbidden or unlogged.
 */
#include "net/relay_request.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const joules_device list[] = {
    {"GPU-a", "A \"quoted\" \xff board", "nvml", .kind = JOULES_KIND_GPU, .pci_address = ""},
    {"GPU-b", "Lost", "nvml", .kind = JOULES_KIND_GPU, .physical_index = 3, .pci_address = ""},
    {"package-0", "", "rapl", .kind = JOULES_KIND_CPU},
    {"package-0/dram", "", "rapl", .kind = JOULES_KIND_DRAM},
    {"package-1", "", "rapl", .kind = JOULES_KIND_CPU, .index = 1},
};

enum { COUNT = sizeof list / sizeof *list, LOST = 1 };

static struct relay_settings settings;
static bool posted, unlogged;

static void check(bool holds)
{
    if (!holds)
        abort();
}

static int outcome(size_t device)
{
    check(device < COUNT);
    return device == LOST ? JOULES_ELOST : 0;
}

const joules_device *joules_machine_device(const joules_machine *machine, size_t device)
{
    (void)machine;
    return device < COUNT ? &list[device] : NULL;
}

int joules_machine_energy(joules_machine *machine, size_t device, double *energy_j)
{
    (void)machine;
    *energy_j = 1e9;
    return outcome(device);
}

int joules_machine_power(joules_machine *machine, size_t device, joules_domain domain,
                         double *power_w)
{
    (void)domain;
    return joules_machine_energy(machine, device, power_w);
}

int joules_control_get(joules_machine *machine, size_t device, joules_control control,
                       joules_range *value)
{
    (void)machine, (void)control;
    *value = (joules_range){1, 1};
    return outcome(device);
}

int joules_control_range(joules_machine *machine, size_t device, joules_control control,
                         joules_range *range)
{
    return joules_control_get(machine, device, control, range);
}

int joules_control_reset(joules_machine *machine, size_t device, joules_control control)
{
    (void)machine;
    check(settings.allow_controls && posted && list[device].kind == JOULES_KIND_GPU &&
          control <= JOULES_CONTROL_PERSISTENCE);
    unlogged = true;
    return outcome(device);
}

int joules_control_set(joules_machine *machine, size_t device, joules_control control,
                       joules_range value)
{
    check(value.low >= 0 && value.high >= 0);
    return joules_control_reset(machine, device, control);
}

static void log_line(const char *line)
{
    check(strstr(line, "uid=1000 ") && !strchr(line, '\n'));
    unlogged = false;
}

static void check_reply(const struct http_reply *reply)
{
    check(!unlogged && reply->status >= 200 && reply->status <= 500);
    if (reply->body.length == 0) {
        check(reply->status == 200 && posted && settings.allow_controls);
        return;
    }
    json_t *root = json_loadb(reply->body.bytes, reply->body.length, JSON_REJECT_DUPLICATES, NULL);
    check(json_is_object(root));
    bool failure = json_object_get(root, "error") || json_object_get(root, "errors");
    check(failure == (reply->status != 200));
    json_decref(root);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct relay_devices devices;
    if (devices.cpus.count == 0)
        relay_devices_find(&devices, NULL);
    if (size == 0)
        return 0;
    posted = data[0] & 1;
    settings = (struct relay_settings){.allow_controls = data[0] & 2, .log = log_line};
    char *path = strndup((const char *)data + 1, size - 1), *mark = strchr(path, '?');
    if (mark)
        *mark = '\0';
    struct http_request request = {posted, path, mark ? mark + 1 : "", 1000};
    struct order order;
    struct http_reply reply = {0};
    if (relay_parse(&devices, &request, &order, &reply))
        relay_answer(&devices, &settings, &order, &reply);
    check_reply(&reply);
    text_free(&reply.body);
    free(path);
    return 0;
}
