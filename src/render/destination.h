/*
 * The file for results that take long to get. It is checked at once, so that a bad path costs no
 * work, and stays as it was, or absent, until they are there. A call that fails has said why.
 */
#ifndef JOULES_RENDER_DESTINATION_H
#define JOULES_RENDER_DESTINATION_H

#include "record/output.h"

/* A zeroed one is closed. */
struct destination {
    const char *name;
    char *path; /* Of a regular file, without links. */
    mode_t mode;
    int fd; /* Of anything else; or 0. */
};

/* output_may_replace(), but it says why not. */
bool destination_may_replace(const char *name, struct file_kind kind);

/* "-" is stdout. Returns 0 or an exit status. */
int destination_open(struct destination *destination, const char *name, struct file_kind kind);

/* Whether writing would spoil the file of this name. A device such as /dev/null may be shared. */
bool destination_is(const struct destination *destination, const char *name);

/* Writes the whole file. Returns 0 or an errno value. */
typedef int file_filler(int fd, const void *context);

bool destination_fill(const struct destination *destination, file_filler *fill,
                      const void *context);
bool destination_write(const struct destination *destination, const struct text *text);
void destination_close(struct destination *destination);

#endif
