/* The file that a page or a trace goes to. */
#ifndef JOULES_PAGE_TARGET_H
#define JOULES_PAGE_TARGET_H

#include "base/text.h"

#include <stdio.h>

struct target {
    const char *path;
    FILE *file;
    int error; /* The first errno. */
};

/* Creates missing directories, and refuses to replace a record. */
bool target_open(struct target *target, const char *path, struct text *why);

/* Writes the text, and empties it. */
void target_take(struct target *target, struct text *text);

/* False if anything was not written. */
bool target_close(struct target *target, struct text *why);

#endif
