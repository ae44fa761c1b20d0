/* A growable string, and the escaping that keeps users' text from being taken for anything else. */
#ifndef JOULES_BASE_TEXT_H
#define JOULES_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/*
 * A zeroed text is empty. `bytes` is NULL or ends with a NUL at `length`. Once an allocation has
 * failed, `failed` is set and additions do nothing, so callers check once, at the end.
 */
struct text {
    char *bytes;
    size_t length;
    size_t capacity;
    bool failed;
};

void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const char *bytes, size_t length);
__attribute__((format(printf, 2, 3))) void text_printf(struct text *text, const char *format, ...);

/* Adds a finite number with at most `decimals` decimals and a point, whatever the locale. */
void text_add_number(struct text *text, double value, int decimals);

/* Adds a string for a terminal: control characters and invalid UTF-8 become \xNN. */
void text_add_printable(struct text *text, const char *string);

/* The contents; "" if there are none. */
const char *text_string(const struct text *text);

/* Empties the text and forgets a failure, keeping the allocation. */
void text_clear(struct text *text);
void text_free(struct text *text);

enum { LONGEST_COMPARED = 63 };

/* How many typing mistakes lie between two words. Bytes past LONGEST_COMPARED are ignored. */
size_t edit_distance(const char *a, const char *b);

/* The length of the valid UTF-8 character at `string`, or 0 if there is none. */
size_t utf8_length(const char *string);

/* What follows the last slash. */
const char *base_name(const char *path);

#endif
