/* Sets of kinds of device, with a bit for each joules_kind. */
#ifndef JOULES_RECORD_READ_KINDS_H
#define JOULES_RECORD_READ_KINDS_H

#include "record/read/pool.h"

/* From names such as "gpu,cpu", and back. */
unsigned kinds_named(const char *names);
const char *kinds_text(struct pool *pool, unsigned kinds);

/* What a total covers unless told: the GPUs, if there are any. */
unsigned kinds_usual(unsigned kinds);

/* Without the platform, which holds the others, unless it is alone. */
unsigned kinds_apart(unsigned kinds);

#endif
