/*
 * --prometheus, --textfile and --otlp, served from threads of their own. Without any of them the
 * exporter is NULL, which every call accepts. A call that fails has said why.
 */
#ifndef JOULES_NET_EXPORTER_H
#define JOULES_NET_EXPORTER_H

#include "base/text.h"
#include "joules.h"
#include "net/otlp_push.h"

struct export_options {
    const char *prometheus; /* "[HOST]:PORT"; or NULL. */
    const char *textfile;
    struct otlp_options otlp;
    int64_t idle_ns;               /* 0 for the default. */
    const struct dialect *dialect; /* NULL for our own names. */
    bool of_node;                  /* The meter outlasts any job, so its run id means nothing. */
    bool has_steps;
    bool has_requests; /* None may begin before exporter_start(). */
};

struct exporter;

/* Whether the options ask for any metrics. */
bool exporter_is_wanted(const struct export_options *options);

/* Whether the options are well formed. */
bool exporter_check(const struct export_options *options);

/*
 * Takes the port, and asks for telemetry. Call it with checked options, after any fork and before
 * the meter opens. A process has one exporter, which lasts as long as it does.
 */
bool exporter_prepare(const struct export_options *options, joules_config *config,
                      struct exporter **exporter);

/* Adds the line that gives the address to `messages`. */
bool exporter_start(struct exporter *exporter, joules_meter *meter, const joules_config *config,
                    bool quiet, struct text *messages);

/* The callbacks of a struct step_listener, whose context is the exporter. */
void exporter_set_metric(void *context, const char *name, double value);
void exporter_add_step(void *context, joules_window *settled, int64_t number, int64_t gap);

/* Adds a line if the text file or the pushes have begun to fail. */
void exporter_collect_warnings(struct exporter *exporter, struct text *messages);

/* Once the meter has stopped, or before it is closed: gives the final figures, and lets go. */
void exporter_stop(struct exporter *exporter);

#endif
