/* Writes a meter's record: JSON Lines in format 1, which docs/reference/record.md describes. */
#ifndef JOULES_RECORD_WRITER_H
#define JOULES_RECORD_WRITER_H

#include "carbon/live.h"
#include "meter/meter.h"
#include "record/identity.h"
#include "record/spool.h"

struct strings {
    char **items;
    size_t count;
};

/* What the user says of a run. */
struct description {
    const char *run_id;
    const char *session;
    struct live_footprint *footprint; /* Or NULL. It must outlive the writer. */
    const struct strings *command;
    const struct strings *labels; /* Keys and values in turn. */
    const char *time_format;      /* Or NULL. */
    struct spool_settings spool;
    const struct identity *identity;
    unsigned part;
    bool matcha_rows; /* No samples, and the name of the back end. */
};

struct writer;

/* Opens the file, writes session_start and becomes the meter's listener. */
int writer_open(joules_meter *meter, const char *path, const struct description *description,
                struct writer **writer, struct text *why);

/* A writer whose rows go to `take`, with no session_start. NULL if out of memory. */
struct writer *writer_divert(joules_meter *meter, const struct description *description,
                             void (*take)(void *context, const struct text *row), void *context);

/* As joules_meter_reopen(). */
int writer_reopen(struct writer *writer);

/* Writes the phases and session_end. `exit_code` is negative if there was no command. */
void writer_finish(struct writer *writer, int exit_code);

void writer_free(struct writer *writer);

#endif
