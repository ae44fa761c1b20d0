/* The record's file: opened for append, with one write for each line. */
#ifndef JOULES_RECORD_OUTPUT_H
#define JOULES_RECORD_OUTPUT_H

#include "base/text.h"

/* Expands the % escapes of `pattern` into `path`. False, with `why`, for an unknown escape. */
bool output_expand(const char *pattern, struct text *path, struct text *why);

/* Creates missing directories. Returns a descriptor, or -1 with errno set. */
int output_open(const char *path);

/* Writes a whole line or, where the file allows, nothing. Returns 0 or an errno value. */
int output_write(int fd, const struct text *line);

#endif
