/* The record's file: opened for append, with one write for each line. */
#ifndef JOULES_RECORD_OUTPUT_H
#define JOULES_RECORD_OUTPUT_H

#include "base/text.h"

#include <sys/types.h>

/* Expands the % escapes of `pattern` into `path`. False, with `why`, for an unknown escape. */
bool output_expand(const char *pattern, struct text *path, struct text *why);

/* Those above a file. Returns 0, or the errno value of the first that could not be made. */
int output_make_directories(const char *path);

/* Whether `path` names the open file. Never for a device such as /dev/null or a terminal. */
bool output_names(const char *path, int fd);

/* The descriptor of stdout or stderr, if `path` names it; or 0. */
int output_stream_named(const char *path);

/* A kind of file that joules writes whole. */
struct file_kind {
    const char *suffix; /* Of its usual name. */
    const char *start;  /* Of its contents. */
};

/*
 * False, with `why`, for a record or a file of another kind, as after `--html *.jsonl` or
 * `--textfile train.py`, where the file's name was forgotten.
 */
bool output_may_replace(const char *path, struct file_kind kind, struct text *why);

/*
 * Creates missing directories. Returns a descriptor, or -1 with errno set: EEXIST for a file that
 * holds something other than a record.
 */
int output_open(const char *path);

/* Writes a whole line or, where the file allows, nothing. Returns 0 or an errno value. */
int output_write(int fd, const struct text *line);

/* Makes a file beside `path`, named in `draft`. Returns a descriptor, or -1 with errno set. */
int output_draft(const char *path, mode_t mode, struct text *draft);

/* Renames the draft to `path`, or removes it after an error. Returns 0 or an errno value. */
int output_finish_draft(const struct text *draft, const char *path, int error);

/*
 * A reader sees the old file or the new one, never a part; and so does a machine that crashed.
 * Like `fill`, which writes the new one, it returns 0 or an errno value.
 */
int output_replace(const char *path, mode_t mode, int (*fill)(int fd, const void *context),
                   const void *context);

#endif
