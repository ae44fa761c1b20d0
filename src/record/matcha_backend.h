/* matcha's names for the back ends that measure GPUs. */
#ifndef JOULES_RECORD_MATCHA_BACKEND_H
#define JOULES_RECORD_MATCHA_BACKEND_H

#include "joules.h"

/* That of the first device in the total. A sensor that matcha lacks keeps its own name. */
const char *matcha_backend_of(const joules_meter *meter);

/* `backend` may be in any case. NULL if matcha has none of that name. */
const char *matcha_sensor_of(const char *backend);

#endif
