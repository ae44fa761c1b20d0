#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct text *text, size_t extra)
{
    if (text->failed)
        return false;
    if (text->length + extra < text->capacity)
        return true;
    size_t capacity = 2 * (text->length + extra) + 64;
    char *bytes = realloc(text->bytes, capacity);
    if (!bytes) {
        text->failed = true;
        return false;
    }
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !reserve(text, (size_t)length))
        return;
    va_start(arguments, format);
    vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void text_add_number(struct text *text, double value, int decimals)
{
    double scaled = fabs(value);
    int places = 0;
    for (; places < decimals && scaled < 1e17; places++)
        scaled *= 10;
    if (scaled >= 1e18) {
        text_printf(text, "%.0f", value);
        return;
    }

    uint64_t rest = (uint64_t)(scaled + 0.5);
    bool negative = value < 0 && rest > 0;
    for (; places > 1 && rest % 10 == 0; places--)
        rest /= 10;

    char digits[48];
    char *first = digits + sizeof digits;
    for (int i = 0; rest > 0 || i <= places; i++, rest /= 10) {
        if (i == places && places > 0)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    if (negative)
        *--first = '-';
    text_add_bytes(text, first, (size_t)(digits + sizeof digits - first));
}

size_t utf8_length(const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4)
        return 0;
    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < least[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

void text_add_printable(struct text *text, const char *string)
{
    while (*string) {
        unsigned char byte = (unsigned char)*string;
        size_t length = utf8_length(string);
        bool c1_control = byte == 0xC2 && (unsigned char)string[1] < 0xA0;
        if (length == 0 || byte < 0x20 || byte == 0x7F || c1_control) {
            text_printf(text, "\\x%02x", byte);
            length = 1;
        } else {
            text_add_bytes(text, string, length);
        }
        string += length;
    }
}

const char *text_string(const struct text *text)
{
    return text->length > 0 ? text->bytes : "";
}

void text_clear(struct text *text)
{
    text->length = 0;
    text->failed = false;
    if (text->bytes)
        text->bytes[0] = '\0';
}

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

static size_t fewer(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* A slip is a byte left out, added or changed, or two neighbours swapped. */
size_t edit_distance(const char *a, const char *b)
{
    size_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
    size_t rows = strnlen(a, LONGEST_COMPARED), columns = strnlen(b, LONGEST_COMPARED);
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i && j)
                cost[i][j] = fewer(fewer(cost[i - 1][j], cost[i][j - 1]) + 1,
                                   cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = fewer(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
