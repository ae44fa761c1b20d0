/* The file that a page or a trace goes to. */
#ifndef JOULES_RENDER_PAGE_TARGET_H
#define JOULES_RENDER_PAGE_TARGET_H

#include "record/output.h"

#include <stdio.h>

struct target {
    const char *path;
    FILE *file;
    char *real_path; /* Of a regular file, which a draft replaces once it is whole. */
    struct text draft;
    int error; /* The first errno. */
};

/* Creates missing directories, and refuses to replace a file of another kind. */
bool target_open(struct target *target, const char *path, struct file_kind kind, struct text *why);

/* Writes the text, and empties it. */
void target_take(struct target *target, struct text *text);

/* False if anything was not written. */
bool target_close(struct target *target, struct text *why);

#endif
