/*
 * One line of JSON, as an array of nodes in the order of the text.
 *
 * jansson takes about 10 microseconds over a step, nearly all of it to build and free its tree. So
 * a plain line, such as joules writes, is split into nodes directly. Any other line goes to
 * jansson, which alone deals with escapes, repeated keys and errors. A fuzz target holds the two
 * ways equal.
 */
#ifndef JOULES_RECORD_READ_JSON_LINE_H
#define JOULES_RECORD_READ_JSON_LINE_H

#include "record/read/pool.h"

#include <stdbool.h>
#include <stdint.h>

enum node_type {
    NODE_NULL,
    NODE_FALSE,
    NODE_TRUE,
    NODE_INTEGER,
    NODE_REAL,
    NODE_STRING,
    NODE_ARRAY,
    NODE_OBJECT,
};

struct json_node {
    enum node_type type;
    uint32_t size;  /* The nodes that it takes up, with all that is inside it. */
    uint32_t count; /* Its items or members. */
    uint32_t key_length;
    const char *key;
    double number; /* NaN unless it is one. */
    union {
        int64_t integer;
        const char *string;
        uint64_t
            key_bits; /* A bit for each key of an object, so that most misses need no search. */
    };
};

/* Set `pool`, and zero the rest. */
struct json_line {
    struct pool *pool;
    bool skips_arrays; /* A plain line's arrays are left empty and unchecked, which is quicker. */
    struct json_node *nodes;
    size_t count, capacity;
    char *copy; /* A plain line's strings lie in this, and another's in jansson's tree. */
    size_t copy_size;
    struct json_t *tree;
    char error[200];
};

/* The outermost node, which lasts until the next call; or NULL, with the cause in `error`. */
const struct json_node *json_line_parse(struct json_line *json, const char *bytes, size_t length);
void json_line_close(struct json_line *json);

/* NULL unless `object` is one and has the key. */
const struct json_node *node_member(const struct json_node *object, const char *key);

/* The item or member after `item`, or with NULL the first. NULL past the last, or of no parent. */
static inline const struct json_node *node_next(const struct json_node *parent,
                                                const struct json_node *item)
{
    const struct json_node *next = !parent ? NULL : item ? item + item->size : parent + 1;
    return next && next < parent + parent->size ? next : NULL;
}

/* The node if it has this type, or else NULL. */
static inline const struct json_node *node_as(const struct json_node *node, enum node_type type)
{
    return node && node->type == type ? node : NULL;
}

/* "" unless it is one. */
static inline const char *node_string(const struct json_node *node)
{
    return node_as(node, NODE_STRING) ? node->string : "";
}

#endif
