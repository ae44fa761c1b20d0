/* Times of day as text, in UTC. */
#ifndef JOULES_BASE_TIMESTAMP_H
#define JOULES_BASE_TIMESTAMP_H

#include <stdint.h>

enum timestamp_form {
    TIMESTAMP_ISO,     /* 2026-03-01T12:00:00.000Z, for programs. */
    TIMESTAMP_SECONDS, /* 2026-03-01 12:00:00 UTC */
    TIMESTAMP_MINUTES, /* 2026-03-01 12:00 UTC */
};

/* It is returned by value, so `timestamp(...).text` lasts until the end of the statement. */
struct timestamp {
    char text[40];
};

struct timestamp timestamp(int64_t wall_ns, enum timestamp_form form);

#endif
