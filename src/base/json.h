/*
 * Writes compact JSON into a text. Commas are placed by looking at the last byte written. `key` is
 * NULL for an array's item or the outermost value. The names differ from jansson's, which may be
 * linked statically.
 */
#ifndef JOULES_BASE_JSON_H
#define JOULES_BASE_JSON_H

#include "base/text.h"

#include <stdint.h>

void json_begin_object(struct text *out, const char *key);
void json_end_object(struct text *out);
void json_begin_array(struct text *out, const char *key);
void json_end_array(struct text *out);

/* NULL is null. Bytes that are not UTF-8 become U+FFFD. */
void json_text(struct text *out, const char *key, const char *value);
/* NaN and infinities are null. */
void json_number(struct text *out, const char *key, double value, int decimals);
/* As json_number(), to 15 significant digits, for values of unknown scale. */
void json_float(struct text *out, const char *key, double value);
void json_int(struct text *out, const char *key, int64_t value);
void json_bool(struct text *out, const char *key, bool value);

#endif
