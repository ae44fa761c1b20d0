/* The ports as users name and see them. */
#ifndef JOULES_SENSOR_CHOICE_H
#define JOULES_SENSOR_CHOICE_H

#include "sensor/sensor.h"

/*
 * Sets a flag for each port: the GPUs that the `gpus` option names (NULL for all), and every other
 * kind. Returns 0 or JOULES_ENODEV.
 */
int choose_ports(const struct hardware *hardware, struct notices *notices, const char *gpus,
                 bool *chosen, struct text *why);

/* Adds what the back ends for a kind of device said of themselves. */
void explain_absence(struct notices *notices, joules_kind kind, struct text *why);

/* Its texts point into the port. */
joules_device port_describe(const struct port *port);

#endif
