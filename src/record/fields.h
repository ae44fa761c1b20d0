/* Fields that the record and the commands' JSON write alike. */
#ifndef JOULES_RECORD_FIELDS_H
#define JOULES_RECORD_FIELDS_H

#include "base/text.h"
#include "joules.h"
#include "record/identity.h"

/* UTC, to the millisecond. */
void add_stamp(struct text *row, const char *key, int64_t wall_ns);

void add_joules(struct text *row, const char *key, double energy_j);

/* A negative one is unknown, so null. */
void add_count(struct text *row, const char *key, long count);

/* `left_kinds` has a bit for each kind of which another rank measures a device. */
void add_launch(struct text *row, const struct identity *identity, unsigned left_kinds);

/* Which device it is; and, with add_device(), how it is measured. `source` may be NULL. */
void add_device_name(struct text *row, const joules_device *device);
void add_device(struct text *row, const joules_device *device, const char *source);

/* The meter's, and `more` unless that is NULL. */
void add_warnings(struct text *row, joules_meter *meter, const char *more);

void add_throttle_reasons(struct text *row, unsigned reasons);

/* Only what was read. NULL adds nothing. */
void add_telemetry(struct text *row, const joules_telemetry *telemetry);
void add_process(struct text *row, const joules_process *process);

/* The time before the first step or after the last. Adds nothing if its duration is unknown. */
void add_beside_steps(struct text *row, const char *key, const joules_result *part);

/* Only these words in a warning show that a record began after its job did. */
#define ATTACHED_WORDS "was already running"

#endif
