/* `joules serve`: the exporter, the relay or both, until a signal ends them. */
#ifndef JOULES_PROCESS_SERVE_H
#define JOULES_PROCESS_SERVE_H

#include "process/arguments.h"

struct serve_options {
    const char *socket_path; /* The relay's; or NULL. */
    const char *group;       /* Or NULL. */
    bool allow_controls;
    int64_t idle_ns;
    char **argv; /* From the subcommand on, to start again with when a device appears. */
};

/* Returns the exit status. */
int serve_run(struct arguments *arguments, const struct serve_options *options);

#endif
