/*
 * Picks values out of JSON in place, and allocates nothing. It reads no further than it is asked
 * to, and whatever is malformed is simply not found.
 */
#ifndef JOULES_BASE_JSON_VALUES_H
#define JOULES_BASE_JSON_VALUES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A value is where it starts, in text that ends with a NUL. NULL is none; every call accepts it. */

const char *value_member(const char *object, const char *key);
/* Finds `count` members in one pass. False, with none found, unless the object is whole. */
bool value_members(const char *object, size_t count, const char *const keys[],
                   const char *values[]);
const char *value_item(const char *array, size_t index);
/* The comma, colon or bracket that follows a value inside an object or an array. */
const char *value_end(const char *value);

/* Only a whole number that is not negative. */
bool value_number(const char *value, uint64_t *number);
bool value_is_true(const char *value);
/* A string, an array or an object that has something in it. */
bool value_is_filled(const char *value);
/* Copies a string, cut to fit. Stores "" for anything else. */
void value_string(const char *value, char *string, size_t size);

#endif
