#include "net/relay_devices.h"

#include "base/os.h"
#include "sensor/cpu_zone.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_POWER_SPAN_NS NS_PER_S
#define RETRY_NS (2 * NS_PER_MS)

enum { RETRIES = 10 };

size_t served_find(const struct served_list *served, uint64_t id)
{
    size_t at = 0;
    while (at < served->count && served->list[at].id != id)
        at++;
    return at;
}

/* The device gets `id` or, if that is taken, the next free number. */
static struct served_device *add_served(struct served_list *served, unsigned id, size_t device)
{
    if (served->count == SERVED_LIMIT)
        return NULL;
    while (served_find(served, id) < served->count)
        id++;
    served->list[served->count] = (struct served_device){id, device};
    return &served->list[served->count++];
}

static void add_cpu(struct relay_devices *devices, size_t index, const joules_device *package)
{
    struct served_device *cpu = add_served(&devices->cpus, zone_kernel_number(package), index);
    if (!cpu)
        return;
    cpu->package = (struct served_zone){true, index};
    char dram_id[128];
    snprintf(dram_id, sizeof dram_id, "%s/dram", package->id);
    const joules_device *device = NULL;
    for (size_t i = 0; (device = joules_machine_device(devices->machine, i)); i++)
        if (strcmp(device->id, dram_id) == 0)
            cpu->dram = (struct served_zone){true, i};
    /* Wraps are watched for from a counter's first use. */
    zone_read(devices, &cpu->package);
    zone_read(devices, &cpu->dram);
}

void relay_devices_find(struct relay_devices *devices, joules_machine *machine)
{
    *devices = (struct relay_devices){machine, {"CPU"}, {"GPU"}};
    pthread_mutex_init(&devices->lock, NULL);
    const joules_device *device = NULL;
    for (size_t i = 0; (device = joules_machine_device(machine, i)); i++) {
        struct served_device *gpu = NULL;
        double energy_j = 0;
        /* Zeus asks for every top zone, even the platform or a die that mirrors another. */
        if (zone_is_top(device))
            add_cpu(devices, i, device);
        else if (device->kind == JOULES_KIND_GPU && !device->inside)
            gpu = add_served(&devices->gpus, (unsigned)device->physical_index, i);
        if (gpu)
            gpu->has_counter = joules_machine_energy(machine, i, &energy_j) != JOULES_ENOTSUP;
    }
}

/* An error ends a job under Zeus, so a counter that worked until now gets a moment to recover. */
static int read_patiently(joules_machine *machine, const struct served_zone *zone, double *energy_j)
{
    int error = joules_machine_energy(machine, zone->device, energy_j);
    for (int i = 0; error == JOULES_EDRIVER && !zone->last.error && i < RETRIES; i++) {
        sleep_until_ns(joules_now_ns() + RETRY_NS);
        error = joules_machine_energy(machine, zone->device, energy_j);
    }
    return error;
}

struct zone_reading zone_read(struct relay_devices *devices, struct served_zone *zone)
{
    if (!zone->present)
        return (struct zone_reading){JOULES_ENOTSUP, NAN, 0, NAN};
    pthread_mutex_lock(&devices->lock);
    struct zone_reading before = zone->last, reading = before;
    if (before.time_ns == 0 || joules_now_ns() - before.time_ns >= ZONE_SPACING_NS) {
        reading.error = read_patiently(devices->machine, zone, &reading.energy_j);
        reading.time_ns = joules_now_ns();
        int64_t span_ns = reading.time_ns - before.time_ns;
        reading.power_w = reading.error || before.error || span_ns > LONGEST_POWER_SPAN_NS
                              ? NAN
                              : (reading.energy_j - before.energy_j) / seconds(span_ns);
        zone->last = reading;
    }
    pthread_mutex_unlock(&devices->lock);
    return reading;
}
