/* Level Zero's numbering of Intel's GPUs, worked out from sysfs and its variables. */
#ifndef JOULES_SENSOR_ZE_VISIBLE_H
#define JOULES_SENSOR_ZE_VISIBLE_H

#include "sensor/sysfs_channel.h"

extern const char *const ze_variables[];

/* Renumbers the GPUs, which are in PCI order with their parts after them, and drops hidden ones. */
void ze_keep_visible(const struct sysfs_channels *channels);

#endif
