/*
 * jansson takes about 10 microseconds over a step, nearly all of it to build and free the same tree
 * again: a record's rows differ only in their values. So the last few trees are kept, each with its
 * text. A line that is the same text around other plain values has those put into that tree.
 * Anything else goes to jansson.
 */
#ifndef JOULES_RECORD_READ_SHAPES_H
#define JOULES_RECORD_READ_SHAPES_H

#include <stdbool.h>
#include <stddef.h>

enum { SHAPES_KEPT = 4 };

/* A zeroed one is empty. */
struct shapes {
    struct shape *recent[SHAPES_KEPT];
};

struct json_t;
struct json_error_t;

/* As json_loadb(), but the tree lasts only until the next call. A NUL must lie past the text. */
struct json_t *shapes_load(struct shapes *shapes, const char *bytes, size_t length,
                           struct json_error_t *error);
void shapes_free(struct shapes *shapes);

/* Reads a JSON number, and returns where it ends. NULL if there is none, or it is very large. */
const char *number_scan(const char *at, double *value, bool *is_integer);

#endif
