/* Character classes that ignore the locale, unlike those of <ctype.h>. */
#ifndef JOULES_BASE_ASCII_H
#define JOULES_BASE_ASCII_H

#include <stdbool.h>

#define DIGITS "0123456789"

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_sign(char c)
{
    return c == '+' || c == '-';
}

static inline bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

/* Lowers a letter, and leaves a digit as it is. */
static inline char to_lower(char c)
{
    return (char)(c | 0x20);
}

static inline bool is_letter(char c)
{
    return to_lower(c) >= 'a' && to_lower(c) <= 'z';
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

#endif
