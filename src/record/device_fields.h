/* What the record's rows say of a meter's devices. */
#ifndef JOULES_RECORD_DEVICE_FIELDS_H
#define JOULES_RECORD_DEVICE_FIELDS_H

#include "base/text.h"
#include "meter/state.h"

void add_powers(struct text *row, const joules_result *result);

/* matcha's list of GPUs. `results` has one for each device. */
void add_gpus(struct text *row, const joules_meter *meter, const joules_result *results);

/* An estimate goes under a name of its own, so that no reader sums it with measurements. */
void add_device_energy(struct text *row, const joules_device *device, const joules_result *result);

/* In matcha's terms: "counter" or "polled". */
const char *energy_source(joules_meter *meter);

void add_identity(struct text *row, joules_meter *meter, size_t index);

/* The driver and the GPUs, as matcha's session_start has them. */
void add_hardware(struct text *row, joules_meter *meter);

/* An item of session_end's `devices`. */
void add_final_device(struct text *row, joules_meter *meter, size_t index,
                      const joules_result *result);

#endif
