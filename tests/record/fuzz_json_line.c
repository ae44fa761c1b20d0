/* Whichever way a line is parsed, its nodes must hold what jansson finds in it. */
#include "record/read/json_line.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static bool is_equal(const struct json_node *node, json_t *value)
{
    size_t count = 0;
    for (const struct json_node *child = NULL; (child = node_next(node, child)); count++) {
        json_t *own =
            child->key ? json_object_get(value, child->key) : json_array_get(value, count);
        if (!own || !is_equal(child, own) || (child->key && node_member(node, child->key) != child))
            return false;
    }
    if (count != node->count || count != json_array_size(value) + json_object_size(value))
        return false;
    switch (json_typeof(value)) {
    case JSON_STRING:
        return node->type == NODE_STRING && strcmp(node->string, json_string_value(value)) == 0;
    case JSON_INTEGER:
        return node->type == NODE_INTEGER && node->integer == json_integer_value(value) &&
               node->number == json_number_value(value);
    case JSON_REAL:
        return node->type == NODE_REAL && node->number == json_real_value(value);
    case JSON_ARRAY:
        return node->type == NODE_ARRAY;
    case JSON_OBJECT:
        return node->type == NODE_OBJECT;
    case JSON_TRUE:
        return node->type == NODE_TRUE;
    case JSON_FALSE:
        return node->type == NODE_FALSE;
    default:
        return node->type == NODE_NULL;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    struct pool pool = {0};
    struct json_line json = {&pool};
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *newline = memchr(text + at, '\n', size - at);
        length = newline ? (size_t)(newline - text) - at : size - at;
        json_t *expected = json_loadb(text + at, length, JSON_ALLOW_NUL, NULL);
        const struct json_node *found = json_line_parse(&json, text + at, length);
        if (expected ? !found || !is_equal(found, expected) : found != NULL)
            abort();
        json.skips_arrays = true;
        if (!json_line_parse(&json, text + at, length) && expected)
            abort();
        json.skips_arrays = false;
        json_decref(expected);
    }
    json_line_close(&json);
    pool_free(&pool);
    return 0;
}
