#ifndef JOULES_API_CONFIG_H
#define JOULES_API_CONFIG_H

#include "carbon/rates.h"
#include "meter/state.h"
#include "record/writer.h"

struct request_hook {
    void (*settled)(void *context, const char *model, const joules_share *share);
    void *context;
};

struct joules_config {
    struct meter_settings settings; /* Its `gpus` points at ours. */
    char *gpus;
    char *output; /* With its escapes. */
    char *run_id;
    struct rates rates;
    unsigned part;      /* Numbers the sessions in which a rank takes devices over; else 0. */
    long command_nodes; /* As in `struct identity`. */
    struct row_style style;
    struct request_hook request_hook;
    bool per_node;
    bool keeps_rows; /* In memory, if there is no output. */
    struct spool_settings spool;
    struct strings command;
    struct strings labels;
};

extern const joules_config default_config;

#endif
