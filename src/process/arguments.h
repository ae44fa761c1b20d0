/* What the command line asks of a job. */
#ifndef JOULES_PROCESS_ARGUMENTS_H
#define JOULES_PROCESS_ARGUMENTS_H

#include "base/status.h"
#include "joules.h"
#include "net/exporter.h"

struct arguments {
    joules_config *config; /* Holds the options that are settings of the meter. */
    bool quiet;
    bool verbose;
    bool every_rank;
    uint64_t pid;       /* Of a job that is already running; or 0. */
    const char *output; /* As given; or NULL. */
    struct export_options export;
    char **operands; /* Ends with NULL. */
};

#endif
