#include "record/read/json_line.h"

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A line past these limits is not plain. */
enum { PLAIN_DEPTH = 8, PLAIN_MEMBERS = 100 };

static uint64_t key_bit(const char *key, size_t length)
{
    return length ? 1ULL << ((length * 11 + (size_t)key[0] * 5 + (size_t)key[length - 1]) % 64) : 1;
}

static const struct json_node *find_key(const struct json_node *object, const char *key,
                                        size_t length)
{
    if (!(object->key_bits & key_bit(key, length)))
        return NULL;
    const struct json_node *node = object + 1;
    for (uint32_t i = 0; i < object->count; i++, node += node->size)
        if (node->key_length == length && memcmp(node->key, key, length) == 0)
            return node;
    return NULL;
}

const struct json_node *node_member(const struct json_node *object, const char *key)
{
    return node_as(object, NODE_OBJECT) ? find_key(object, key, strlen(key)) : NULL;
}

/* Nodes move as their array grows, so a parent is known by its index. */
static struct json_node *add_node(struct json_line *json)
{
    if (json->count == json->capacity) {
        json->nodes = pool_grow(json->pool, json->nodes, json->count, sizeof *json->nodes);
        json->capacity = json->count ? 2 * json->count : 1;
    }
    json->nodes[json->count] = (struct json_node){.size = 1, .number = NAN};
    return &json->nodes[json->count++];
}

/* Gives the parent the node that was finished last. The key is NULL in an array. */
static void adopt(struct json_line *json, size_t parent_index, const char *key, size_t key_length)
{
    struct json_node *parent = &json->nodes[parent_index], *child = parent + parent->size;
    child->key = key;
    child->key_length = (uint32_t)key_length;
    parent->key_bits |= key_bit(key, key_length);
    parent->size += child->size;
    parent->count++;
}

/* ---- Plain lines. Each function returns where its text ends, or NULL to give up. ---- */

static char *skip_spaces(char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

static char *split_digits(char *at, uint64_t *digits)
{
    for (; *at >= '0' && *at <= '9'; at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    return at;
}

static char *split_number(char *start, struct json_node *node)
{
    static const double tens[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    uint64_t digits = 0;
    char *first = start + (*start == '-'), *point = split_digits(first, &digits);
    char *end = *point == '.' ? split_digits(point + 1, &digits) : point;
    if (point == first || (*first == '0' && point > first + 1) || end == point + 1)
        return NULL;
    bool has_exponent = *end == 'e' || *end == 'E';
    node->type = end == point && !has_exponent ? NODE_INTEGER : NODE_REAL;
    if (node->type == NODE_INTEGER) {
        node->integer = (int64_t)(first == start ? digits : -digits);
        node->number = (double)node->integer;
        return end - first <= 18 ? end : NULL;
    }
    /* Up to 15 digits, both operands are exact, so the quotient is rounded as strtod() rounds. */
    if (!has_exponent && end - first <= 16)
        node->number = (first == start ? 1 : -1) * (double)digits / tens[end - point - 1];
    else
        node->number = strtod(start, &end);
    return isfinite(node->number) ? end : NULL;
}

/* Ends the string with a NUL, in place of its closing quote. */
static char *split_string(char *at)
{
    char *end = *at == '"' ? strchr(at + 1, '"') : NULL;
    if (end)
        *end++ = '\0';
    return end;
}

static char *split_value(struct json_line *json, char *at, int depth);

static char *split_children(struct json_line *json, char *at, char closing, int depth)
{
    size_t parent = json->count - 1;
    if (*(at = skip_spaces(at)) == closing)
        return at + 1;
    for (; depth < PLAIN_DEPTH; at = skip_spaces(at + 1)) {
        const char *key = closing == '}' ? at + 1 : NULL;
        if (key && (!(at = split_string(at)) || *at != ':'))
            return NULL;
        size_t length = key ? (size_t)(at - key - 1) : 0;
        if (key && (json->nodes[parent].count == PLAIN_MEMBERS ||
                    find_key(&json->nodes[parent], key, length)))
            return NULL;
        if (!(at = split_value(json, key ? skip_spaces(at + 1) : at, depth + 1)))
            return NULL;
        adopt(json, parent, key, length);
        if (*at != ',')
            return *at == closing ? at + 1 : NULL;
    }
    return NULL;
}

/* A bracket in a string misleads this, but then the rest of the line does not parse. */
static char *skip_array(char *at)
{
    for (int depth = 0; (at = strpbrk(at, "[]")); at++)
        if ((depth += *at == '[' ? 1 : -1) == 0)
            return at + 1;
    return NULL;
}

static char *split_word(char *at, const char *word)
{
    return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

static char *split_value(struct json_line *json, char *at, int depth)
{
    struct json_node *node = add_node(json);
    switch (*at) {
    case '"':
        node->type = NODE_STRING;
        node->string = at + 1;
        return split_string(at);
    case '{':
        node->type = NODE_OBJECT;
        return split_children(json, at + 1, '}', depth);
    case '[':
        node->type = NODE_ARRAY;
        return json->skips_arrays ? skip_array(at) : split_children(json, at + 1, ']', depth);
    case 't':
    case 'f':
        node->type = *at == 't' ? NODE_TRUE : NODE_FALSE;
        return split_word(at, *at == 't' ? "true" : "false");
    case 'n':
        return split_word(at, "null");
    default:
        return split_number(at, node);
    }
}

/* True of valid UTF-8 with no escape and no control character. ASCII is tested by the word. */
static bool has_plain_bytes(const char *text, size_t length)
{
    const uint64_t each_byte = UINT64_MAX / 0xFF;
    for (size_t at = 0, step; at < length; at += step) {
        uint64_t word;
        memcpy(&word, text + at, step = sizeof word);
        if (((word | (word - each_byte * ' ')) & each_byte * 0x80) &&
            ((unsigned char)text[at] < ' ' || !(step = utf8_length(text + at))))
            return false;
    }
    return !memchr(text, '\\', length);
}

static bool split_line(struct json_line *json, const char *bytes, size_t length)
{
    if (json->copy_size < length + sizeof(uint64_t))
        json->copy = pool_array(json->pool, json->copy_size = length + length / 2 + 16, 1);
    char *text = memcpy(json->copy, bytes, length);
    text[length] = '\0';
    return *text == '{' && has_plain_bytes(text, length) &&
           split_value(json, text, 0) == text + length;
}

/* ---- Other lines ---- */

static void add_tree(struct json_line *json, json_t *value)
{
    static const enum node_type types[] = {
        [JSON_NULL] = NODE_NULL,       [JSON_FALSE] = NODE_FALSE,  [JSON_TRUE] = NODE_TRUE,
        [JSON_INTEGER] = NODE_INTEGER, [JSON_REAL] = NODE_REAL,    [JSON_STRING] = NODE_STRING,
        [JSON_ARRAY] = NODE_ARRAY,     [JSON_OBJECT] = NODE_OBJECT};
    size_t index = json->count;
    struct json_node *node = add_node(json);
    node->type = types[json_typeof(value)];
    node->number = json_is_number(value) ? json_number_value(value) : NAN;
    node->integer = json_integer_value(value);
    if (json_is_string(value))
        node->string = json_string_value(value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        add_tree(json, json_array_get(value, i));
        adopt(json, index, NULL, 0);
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        add_tree(json, json_object_iter_value(at));
        adopt(json, index, json_object_iter_key(at), strlen(json_object_iter_key(at)));
    }
}

const struct json_node *json_line_parse(struct json_line *json, const char *bytes, size_t length)
{
    json_line_close(json);
    if (split_line(json, bytes, length))
        return json->nodes;
    json->count = 0;
    json_error_t error;
    if (!(json->tree = json_loadb(bytes, length, JSON_ALLOW_NUL, &error))) {
        snprintf(json->error, sizeof json->error, "%s, column %d", error.text, error.column);
        return NULL;
    }
    add_tree(json, json->tree);
    return json->nodes;
}

void json_line_close(struct json_line *json)
{
    json_decref(json->tree);
    json->tree = NULL;
    json->count = 0;
}
