/* Fields that the record and the commands' JSON write alike. */
#ifndef JOULES_RECORD_FIELDS_H
#define JOULES_RECORD_FIELDS_H

#include "base/text.h"
#include "joules.h"

/* UTC, to the millisecond. */
void add_stamp(struct text *row, const char *key, int64_t wall_ns);

void add_joules(struct text *row, const char *key, double energy_j);

void add_warnings(struct text *row, joules_meter *meter);

void add_throttle_reasons(struct text *row, unsigned reasons);

/* Only what was read. NULL adds nothing. */
void add_telemetry(struct text *row, const joules_telemetry *telemetry);

#endif
