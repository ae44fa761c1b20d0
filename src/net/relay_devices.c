#include "net/relay_devices.h"

#include "base/os.h"
#include "sensor/sysfs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_POWER_SPAN_NS NS_PER_S
#define RETRY_NS (2 * NS_PER_MS)

enum { RETRIES = 10 };

size_t units_find(const struct units *units, uint64_t id)
{
    size_t at = 0;
    while (at < units->count && units->list[at].id != id)
        at++;
    return at;
}

/* It gets the number that it asks for, or the next that is free. */
static struct unit *add_unit(struct units *units, unsigned id, size_t device)
{
    if (units->count == UNIT_LIMIT)
        return NULL;
    while (units_find(units, id) < units->count)
        id++;
    units->list[units->count] = (struct unit){id, device};
    return &units->list[units->count++];
}

/* Zeus asks for the N of each intel-rapl:N that it sees, even where that is the whole platform. */
static unsigned kernel_number(const joules_device *device)
{
    for (unsigned number = 0; number < UNIT_LIMIT; number++) {
        char name[40];
        if (sysfs_line(name, sizeof name, "%s/class/powercap/intel-rapl:%x/name", sysfs_location(),
                       number) == 0 &&
            strcmp(name, device->id) == 0)
            return number;
    }
    return (unsigned)device->index;
}

/* Zeus asks for a die that mirrors another too. Our own client counts it once. */
static bool is_top_zone(const joules_device *device)
{
    bool is_die = strstr(device->id, "-die-") && !strchr(device->id, '/');
    return (strcmp(device->sensor, "rapl") == 0 || strcmp(device->sensor, "perf") == 0) &&
           device->kind != JOULES_KIND_DRAM && (!device->inside || is_die);
}

static void add_cpu(struct devices *devices, size_t index, const joules_device *package)
{
    struct unit *cpu = add_unit(&devices->cpus, kernel_number(package), index);
    if (!cpu)
        return;
    cpu->package = (struct zone){true, index};
    char dram_id[128];
    snprintf(dram_id, sizeof dram_id, "%s/dram", package->id);
    const joules_device *device = NULL;
    for (size_t i = 0; (device = joules_machine_device(devices->machine, i)); i++)
        if (strcmp(device->id, dram_id) == 0)
            cpu->dram = (struct zone){true, i};
    /* Wraps are watched for from a counter's first use. */
    zone_read(devices, &cpu->package);
    zone_read(devices, &cpu->dram);
}

void devices_find(struct devices *devices, joules_machine *machine)
{
    *devices = (struct devices){machine, {"CPU"}, {"GPU"}};
    pthread_mutex_init(&devices->lock, NULL);
    const joules_device *device = NULL;
    for (size_t i = 0; (device = joules_machine_device(machine, i)); i++) {
        struct unit *gpu = NULL;
        double energy_j = 0;
        if (is_top_zone(device))
            add_cpu(devices, i, device);
        else if (device->kind == JOULES_KIND_GPU && !device->inside)
            gpu = add_unit(&devices->gpus, (unsigned)device->physical_index, i);
        if (gpu)
            gpu->has_counter = joules_machine_energy(machine, i, &energy_j) != JOULES_ENOTSUP;
    }
}

/* An error ends a job under Zeus, so a counter that worked until now gets a moment to recover. */
static int read_patiently(joules_machine *machine, const struct zone *zone, double *energy_j)
{
    int error = joules_machine_energy(machine, zone->device, energy_j);
    for (int i = 0; error == JOULES_EDRIVER && !zone->last.error && i < RETRIES; i++) {
        sleep_until_ns(joules_now_ns() + RETRY_NS);
        error = joules_machine_energy(machine, zone->device, energy_j);
    }
    return error;
}

struct zone_reading zone_read(struct devices *devices, struct zone *zone)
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
