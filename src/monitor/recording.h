/* `joules record`: the meter writes the file, and this waits for the end. */
#ifndef JOULES_MONITOR_RECORDING_H
#define JOULES_MONITOR_RECORDING_H

#include "process/arguments.h"

struct recording_options {
    int64_t interval_ns;
    uint64_t max_samples; /* 0 for no limit. */
    bool debug;
};

/* Returns the exit status. */
int recording_run(struct arguments *arguments, const struct recording_options *options);

#endif
