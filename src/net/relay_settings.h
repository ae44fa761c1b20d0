/* What the relay allows, and whom it tells. */
#ifndef JOULES_NET_RELAY_SETTINGS_H
#define JOULES_NET_RELAY_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

struct relay_settings {
    bool allow_controls;
    int64_t idle_ns;
    void (*log)(const char *line); /* Told of each attempt at a control, on another thread. */
};

#endif
