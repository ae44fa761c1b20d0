/* What RAPL's zones cover and how they overlap, whichever kernel interface serves them. */
#ifndef JOULES_SENSOR_CPU_ZONE_H
#define JOULES_SENSOR_CPU_ZONE_H

#include "sensor/sensor.h"

enum { ZONE_KINDS = 1U << JOULES_KIND_CPU | 1U << JOULES_KIND_DRAM | 1U << JOULES_KIND_PLATFORM };

enum zone_role { ZONE_PACKAGE, ZONE_CORE, ZONE_UNCORE, ZONE_DRAM, ZONE_PSYS, ZONE_OTHER };

/* The role of a zone by its powercap name, such as "package-0-die-1" or "dram". */
enum zone_role zone_role_of(const char *name);

/* Appends a zone's channel. The caller adds the counter's unit and range. NULL if out of memory. */
struct channel *zone_add(struct discovery *found, const char *id, enum zone_role role,
                         size_t handle);

/* Whether the processor is AMD's, or Hygon's, which has the same registers. */
bool zones_are_amd(const char *sysfs_root);

/* Call once every zone is added: sorts them and gives each its number. */
void zones_finish(struct discovery *found);

/* Whether a device is a zone at the top of powercap's tree: a package, a die or the platform. */
bool zone_is_top(const joules_device *device);

/* The name of the zone intel-rapl:`number`, which every user may read. Returns 0 or an errno. */
int zone_kernel_name(const char *sysfs_root, uint64_t number, char *name, size_t size);

/* The N of a top zone's intel-rapl:N; or the device's index if powercap does not list it. */
unsigned zone_kernel_number(const joules_device *device);

#endif
