#ifndef JOULES_NET_METRICS_SETTINGS_H
#define JOULES_NET_METRICS_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

struct metrics_settings {
    const struct dialect *dialect; /* NULL for our own names. */
    bool of_job;                   /* The run is one job's, whose id goes on each series. */
    bool has_steps;
    char *const *labels; /* Keys and values in turn, which are copied. */
    size_t label_count;
};

#endif
