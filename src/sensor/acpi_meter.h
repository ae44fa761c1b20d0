/* The kernel's ACPI power meters, whose hwmon is named "power_meter". */
#ifndef JOULES_SENSOR_ACPI_METER_H
#define JOULES_SENSOR_ACPI_METER_H

#include "sensor/sysfs_channel.h"

/* Where its files are, which the caller frees. NULL if it has gone. */
char *acpi_meter_directory(const char *hwmon);

/* As sysfs_channels_add(). One that averages over too long a time to measure a run gets the kind
 * "other". */
struct channel *acpi_meter_add(struct sysfs_channels *channels, const char *directory,
                               joules_kind kind);

#endif
