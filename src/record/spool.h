/*
 * Takes a record's lines to its file: at once, in batches, or as a flight recorder, which keeps
 * only its newest lines, after what the file held before, and replaces the file each time. Each
 * call returns 0 or an errno value, and is safe from any thread.
 */
#ifndef JOULES_RECORD_SPOOL_H
#define JOULES_RECORD_SPOOL_H

#include "base/text.h"

#include <stdint.h>

struct spool_settings {
    uint64_t kept_lines;  /* 0 appends every line. */
    uint64_t batch_lines; /* Between writes; 0 for as often as is cheap. */
};

struct spool;

/* `head` begins every file. *spool is set even on failure, unless out of memory. */
int spool_open(const char *path, struct spool_settings settings, const struct text *head,
               struct spool **spool);

/* Where a flight recorder put what its file held before, if that was too much to keep; or NULL. */
const char *spool_moved_to(const struct spool *spool);

/* Absolute, if it is a regular file's. */
const char *spool_path(const struct spool *spool);

int spool_add(struct spool *spool, const struct text *line, int64_t now_ns);

int spool_flush(struct spool *spool);

/* Writes what is held, and goes on in whatever file now has the name. */
int spool_reopen(struct spool *spool);

/* Writes what is held and then `tail`, and closes the file. */
int spool_finish(struct spool *spool, const struct text *tail);

void spool_free(struct spool *spool);

#endif
