/*
 * --prometheus and --textfile. A process has one exporter, which works on threads of its own, and
 * without either option every call does nothing. A call that fails has said why.
 */
#ifndef JOULES_NET_EXPORTER_H
#define JOULES_NET_EXPORTER_H

#include "base/text.h"
#include "joules.h"

struct export_options {
    const char *prometheus; /* "[HOST]:PORT"; or NULL. */
    const char *textfile;
    int64_t idle_ns; /* 0 for the default. */
    bool matcha;     /* Its names for the metrics. */
    bool of_node;    /* The meter outlasts any job, so its run id means nothing. */
    bool has_steps;
};

/* Whether the options are well formed. */
bool exporter_check(const struct export_options *options);

/* Takes the port, and asks for telemetry. Call it after any fork, and before the meter opens. */
bool exporter_prepare(const struct export_options *options, joules_config *config);

/* Adds the line that gives the address to `messages`. */
bool exporter_start(joules_meter *meter, const joules_config *config, bool quiet,
                    struct text *messages);

void exporter_set_metric(const char *name, double value);
void exporter_add_step(joules_window *settled, int64_t number, int64_t gap);

/* Adds a line if the text file has begun to fail. */
void exporter_collect_warnings(struct text *messages);

/* Once the meter has stopped, or before it is closed: writes the final file, and lets go of it. */
void exporter_stop(void);

#endif
