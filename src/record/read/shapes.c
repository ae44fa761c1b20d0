#include "record/read/shapes.h"

#include "carbon/cells.h"
#include "record/read/pool.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A longer row's tree is not kept, since several would take much memory. */
enum { LONGEST_KEPT_BYTES = 128 << 10 };

/* A value in the tree, and where it is in the text. */
struct slot {
    json_t *leaf;
    size_t start, end;
};

struct shape {
    json_t *root;
    char *text; /* NULL if the tree cannot be used again. */
    size_t length;
    struct slot *slots;
    size_t slot_count;
    struct pool pool;
};

static const char *take_digits(const char *at, double *digits)
{
    for (; is_digit(*at); at++)
        *digits = *digits * 10 + (*at - '0');
    return at;
}

const char *number_scan(const char *at, double *value, bool *is_integer)
{
    static const double tens[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const char *start = at, *first = at + (*at == '-');
    double digits = 0;
    const char *point = at = take_digits(first, &digits);
    if (at == first || (*first == '0' && at > first + 1))
        return NULL;
    if (*at == '.' && (at = take_digits(at + 1, &digits)) == point + 1)
        return NULL;
    size_t decimals = at > point ? (size_t)(at - point - 1) : 0;
    bool has_exponent = *at == 'e' || *at == 'E';
    *is_integer = at == point && !has_exponent;
    /* Both are exact, so the quotient is rounded once, as strtod() rounds. */
    if (!has_exponent && digits < 0x1p53 && decimals < sizeof tens / sizeof *tens) {
        *value = (first == start ? digits : -digits) / tens[decimals];
        return at;
    }
    char *end;
    *value = strtod(start, &end);
    return *is_integer || !isfinite(*value) || (has_exponent && end == at) ? NULL : end;
}

static const char *pass_plain(const char *at)
{
    while (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* The next string or number in valid JSON that is not a key. A string's quotes are left out. */
static struct slot next_value(const char *text, size_t *at)
{
    for (;;) {
        size_t start = *at += strcspn(text + *at, "\"-0123456789");
        if (text[start] != '"')
            return (struct slot){NULL, start, *at += strspn(text + start, "+-.0123456789eE")};
        while (text[++*at] != '"')
            *at += text[*at] == '\\';
        size_t end = (*at)++;
        if (text[*at + strspn(text + *at, " \t\r\n")] != ':')
            return (struct slot){NULL, start + 1, end};
    }
}

/* jansson keeps members in the order of the text. A string that is not plain stays fixed text. */
static void find_slots(struct shape *shape, json_t *value, size_t *at)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        find_slots(shape, json_array_get(value, i), at);
    for (void *member = json_object_iter(value); member;
         member = json_object_iter_next(value, member))
        find_slots(shape, json_object_iter_value(member), at);
    if (!json_is_string(value) && !json_is_number(value))
        return;
    struct slot slot = next_value(shape->text, at);
    slot.leaf = value;
    if (json_is_number(value) || pass_plain(shape->text + slot.start) == shape->text + slot.end)
        *POOL_ADD(&shape->pool, shape->slots, shape->slot_count) = slot;
}

/* Returns where the value ends, or NULL if it is not of the leaf's type. */
static const char *fill_leaf(json_t *leaf, const char *at)
{
    if (json_is_string(leaf)) {
        size_t length = (size_t)(pass_plain(at) - at);
        bool same =
            length == json_string_length(leaf) && memcmp(json_string_value(leaf), at, length) == 0;
        return same || json_string_setn_nocheck(leaf, at, length) == 0 ? at + length : NULL;
    }
    double value;
    bool is_integer;
    const char *end = number_scan(at, &value, &is_integer);
    return end && (is_integer ? json_integer_set(leaf, (json_int_t)value)
                              : json_real_set(leaf, value)) == 0
               ? end
               : NULL;
}

static bool fill(const struct shape *shape, const char *at, const char *end)
{
    size_t done = 0;
    for (const struct slot *slot = shape->slots; slot < shape->slots + shape->slot_count; slot++) {
        size_t fixed = slot->start - done;
        if (end - at <= (ptrdiff_t)fixed || memcmp(at, shape->text + done, fixed) != 0 ||
            !(at = fill_leaf(slot->leaf, at + fixed)))
            return false;
        done = slot->end;
    }
    return end - at == (ptrdiff_t)(shape->length - done) &&
           memcmp(at, shape->text + done, shape->length - done) == 0;
}

static void free_shape(struct shape *shape)
{
    if (!shape)
        return;
    json_decref(shape->root);
    pool_free(&shape->pool);
    free(shape);
}

static struct shape *new_shape(const char *bytes, size_t length, json_error_t *error)
{
    /* A repeated key would put the tree out of step with the text. */
    json_t *root = json_loadb(bytes, length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, error);
    bool reusable = root && length <= LONGEST_KEPT_BYTES && !memchr(bytes, '\0', length);
    if (!root && !(root = json_loadb(bytes, length, JSON_ALLOW_NUL, error)))
        return NULL;
    struct shape *shape = must_resize(NULL, 1, sizeof *shape);
    *shape = (struct shape){root, NULL, length};
    if (reusable) {
        shape->text = memcpy(pool_array(&shape->pool, length + 1, 1), bytes, length);
        shape->slots = pool_array(&shape->pool, 1, sizeof *shape->slots);
        find_slots(shape, root, &(size_t){0});
    }
    return shape;
}

json_t *shapes_load(struct shapes *shapes, const char *bytes, size_t length, json_error_t *error)
{
    struct shape **recent = shapes->recent, *shape = NULL;
    if (recent[0] && !recent[0]->text) {
        free_shape(recent[0]);
        for (size_t i = 0; i < SHAPES_KEPT; i++)
            recent[i] = i + 1 < SHAPES_KEPT ? recent[i + 1] : NULL;
    }
    size_t place = 0;
    for (; place < SHAPES_KEPT && !shape; place++)
        if (recent[place] && recent[place]->text && fill(recent[place], bytes, bytes + length))
            shape = recent[place];
    if (!shape && !(shape = new_shape(bytes, length, error)))
        return NULL;
    if (shape != recent[--place])
        free_shape(recent[place]);
    for (; place > 0; place--)
        recent[place] = recent[place - 1];
    recent[0] = shape;
    return shape->root;
}

void shapes_free(struct shapes *shapes)
{
    for (size_t i = 0; i < SHAPES_KEPT; i++)
        free_shape(shapes->recent[i]);
    *shapes = (struct shapes){0};
}
