/*
 * Picks values out of a relay's replies, in place. It reads no further than it is asked to, and
 * whatever is malformed is simply not found.
 */
#ifndef JOULES_SENSOR_RELAY_JSON_H
#define JOULES_SENSOR_RELAY_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A value is where it starts, in text that ends with a NUL. NULL is none; every call accepts it. */

const char *value_member(const char *object, const char *key);
const char *value_item(const char *array, size_t index);

/* Only a whole number that is not negative. */
bool value_number(const char *value, uint64_t *number);
bool value_is_true(const char *value);
/* Copies a string, cut to fit; escapes lose only their backslash. Stores "" for anything else. */
void value_string(const char *value, char *string, size_t size);

#endif
