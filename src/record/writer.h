/* Writes a meter's record: JSON Lines in format 1. */
#ifndef JOULES_RECORD_WRITER_H
#define JOULES_RECORD_WRITER_H

#include "carbon/live.h"
#include "record/identity.h"
#include "record/row_style.h"
#include "record/spool.h"

struct strings {
    char **items;
    size_t count, capacity;
};

/* What the record says of a run besides its figures. */
struct description {
    const char *run_id;
    const char *session;
    struct live_footprint *footprint; /* Or NULL. It must outlive the writer. */
    const struct strings *command;
    const struct strings *labels; /* Keys and values in turn. */
    struct spool_settings spool;
    const struct identity *identity;
    unsigned part;
    struct row_style style;
};

struct writer;

/* Opens the file, and writes session_start. */
int writer_open(joules_meter *meter, const char *path, const struct description *description,
                struct writer **writer, struct text *why);

/* A writer whose rows go to `take`, with no session_start. NULL if out of memory. */
struct writer *writer_divert(joules_meter *meter, const struct description *description,
                             void (*take)(void *context, const struct text *row), void *context);

/* Gives a diverted writer's `take` the session_start. */
void writer_start(struct writer *writer, const struct description *description);

/*
 * A diverted writer for the same session, which any thread may use while the first is in use. NULL
 * if out of memory.
 */
struct writer *writer_copy(struct writer *first,
                           void (*take)(void *context, const struct text *row), void *context);

/* The file's, or NULL if the writer is diverted. */
const char *writer_path(const struct writer *writer);

/* These write what the meter's listener is told. Readings are written only when they are due. */
void writer_sample(struct writer *writer, int64_t time_ns);
void writer_window(struct writer *writer, const joules_window *window);
void writer_request(struct writer *writer, const joules_request *request);
void writer_readings(struct writer *writer, int64_t now_ns);

/* In place of writer_window(), for one that gets no row but counts in the closing rows. */
void writer_note_window(struct writer *writer, const joules_window *window);

/* As joules_meter_reopen(). */
int writer_reopen(struct writer *writer);

/* Writes the phases and session_end. `exit_code` is negative if there was no command. */
void writer_finish(struct writer *writer, int exit_code);

/* For a copy: a sample for each interval so far, from the curves and so without telemetry. */
void writer_past_samples(struct writer *writer);

/* As writer_finish(), but a copy may call it while the meter runs. `warning` may be NULL. */
void writer_sum_up(struct writer *writer, int exit_code, const char *warning);

void writer_free(struct writer *writer);

#endif
