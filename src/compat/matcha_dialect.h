/* matcha's names for back ends, and its form of the record and of the metrics. */
#ifndef JOULES_COMPAT_MATCHA_DIALECT_H
#define JOULES_COMPAT_MATCHA_DIALECT_H

#include "joules.h"

/* That of the first device in the total. A sensor that matcha lacks keeps its own name. */
const char *matcha_backend_of(const joules_meter *meter);

/* `backend` may be in any case. NULL if matcha has none of that name. */
const char *matcha_sensor_of(const char *backend);

/* Gives the record only matcha's types of row, each of which begins with matcha's fields. */
void matcha_shape_record(joules_config *config);

extern const struct dialect matcha_dialect;

#endif
