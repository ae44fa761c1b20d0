/* The record's file: opened for append, with one write for each line. */
#ifndef JOULES_RECORD_OUTPUT_H
#define JOULES_RECORD_OUTPUT_H

#include "base/text.h"

#include <sys/types.h>

/* Expands the % escapes of `pattern` into `path`. False, with `why`, for an unknown escape. */
bool output_expand(const char *pattern, struct text *path, struct text *why);

/* Those above a file. Returns 0, or the errno value of the first that could not be made. */
int output_make_directories(const char *path);

/* False, with `why`, for a record, as after `--html *.jsonl` where the file's name was forgotten.
 */
bool output_may_replace(const char *path, struct text *why);

/* Creates missing directories. Returns a descriptor, or -1 with errno set: ETXTBSY for a program.
 */
int output_open(const char *path);

/* Writes a whole line or, where the file allows, nothing. Returns 0 or an errno value. */
int output_write(int fd, const struct text *line);

/*
 * A reader sees the old file or the new one, never a part; and so does a machine that crashed.
 * Like `fill`, which writes the new one, it returns 0 or an errno value.
 */
int output_replace(const char *path, mode_t mode, int (*fill)(int fd, const void *context),
                   const void *context);

#endif
