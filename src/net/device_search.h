/* Looks for devices that appear after a server has started, as when a driver is loaded late. */
#ifndef JOULES_NET_DEVICE_SEARCH_H
#define JOULES_NET_DEVICE_SEARCH_H

#include "sensor/sensor.h"

/* Starts a thread that looks until it finds more than `known` has. */
void device_search_start(const struct hardware *known);

bool device_search_has_found(void);

/* Replaces this process with the same command. `argv` begins with the subcommand. If that
 * fails, it says why and returns. */
void device_search_restart(char **argv);

#endif
