#ifndef JOULES_API_CONFIG_H
#define JOULES_API_CONFIG_H

#include "carbon/rates.h"
#include "meter/meter.h"
#include "record/writer.h"

struct joules_config {
    struct meter_settings settings; /* Its `gpus` points at ours. */
    char *gpus;
    char *output; /* With its escapes. */
    char *run_id;
    struct rates rates;
    char *time_format;
    unsigned part;      /* Numbers the sessions in which a rank takes devices over; else 0. */
    long command_nodes; /* As in `struct identity`. */
    bool matcha_rows;
    bool per_node;
    bool drops_readings;
    struct spool_settings spool;
    struct strings command;
    struct strings labels;
};

extern const joules_config default_config;

/* Keeps `why` for joules_last_error() if `error` is one, frees it, and returns `error`. */
int conclude(int error, struct text *why);

#endif
