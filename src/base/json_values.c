#include "base/json_values.h"

#include "base/ascii.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_blanks(const char *at)
{
    while (at && (is_blank(*at) || *at == '\r' || *at == '\n'))
        at++;
    return at;
}

/* What follows the mark, if that comes next. */
static const char *after(const char *at, char mark)
{
    at = skip_blanks(at);
    return at && *at == mark ? skip_blanks(at + 1) : NULL;
}

/* A string ends at the first quote that follows an even number of backslashes. */
static const char *skip_string(const char *at)
{
    while ((at = strchr(at + 1, '"'))) {
        const char *backslash = at;
        while (backslash[-1] == '\\')
            backslash--;
        if ((at - backslash) % 2 == 0)
            return at + 1;
    }
    return NULL;
}

const char *value_end(const char *value)
{
    const char *at = value;
    for (size_t depth = 0; at && *at;) {
        bool closes = *at == '}' || *at == ']';
        if (depth == 0 && (closes || *at == ',' || *at == ':'))
            return at;
        depth += *at == '{' || *at == '[';
        depth -= closes;
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return NULL;
}

static bool is_named(const char *name, const char *key)
{
    if (*name++ != '"')
        return false;
    for (; *key && *name == *key; key++)
        name++;
    return !*key && *name == '"';
}

const char *value_member(const char *object, const char *key)
{
    for (const char *name = after(object, '{'); name;) {
        const char *value = after(value_end(name), ':');
        if (is_named(name, key))
            return value_end(value) ? value : NULL;
        name = after(value_end(value), ',');
    }
    return NULL;
}

bool value_members(const char *object, size_t count, const char *const keys[], const char *values[])
{
    memset((void *)values, 0, count * sizeof *values);
    const char *name = after(object, '{'), *end = name;
    while (name && *name == '"') {
        const char *value = after(value_end(name), ':');
        for (size_t i = 0; i < count; i++)
            if (is_named(name, keys[i]))
                values[i] = value;
        end = value_end(value);
        name = after(end, ',');
    }
    bool is_whole = end && *end == '}';
    if (!is_whole)
        memset((void *)values, 0, count * sizeof *values);
    return is_whole;
}

const char *value_item(const char *array, size_t index)
{
    const char *item = after(array, '[');
    for (; item && index > 0; index--)
        item = after(value_end(item), ',');
    return item && *item != ']' && value_end(item) ? item : NULL;
}

bool value_number(const char *value, uint64_t *number)
{
    if (!value || !is_digit(*value))
        return false;
    char *end = NULL;
    errno = 0;
    *number = strtoull(value, &end, 10);
    return errno == 0 && skip_blanks(end) == value_end(value);
}

bool value_is_true(const char *value)
{
    return value && strncmp(value, "true", strlen("true")) == 0;
}

bool value_is_filled(const char *value)
{
    if (value && *value == '"')
        return value[1] != '"';
    return value && (*value == '[' || *value == '{') && !strchr("]}", *skip_blanks(value + 1));
}

/* The number in a "\uXXXX"; or 0. */
static unsigned long escaped_unit(const char *at)
{
    char digits[5] = "";
    if (at[0] == '\\' && at[1] == 'u' && strspn(at + 2, DIGITS "abcdefABCDEF") >= 4)
        memcpy(digits, at + 2, 4);
    return strtoul(digits, NULL, 16);
}

/* Reads the escape at *at, and moves past it. Returns the length of its UTF-8. */
static size_t read_escape(const char **at, char bytes[4])
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    unsigned long code = escaped_unit(*at);
    if (code == 0) {
        const char *letter = strchr(letters, (*at)[1]);
        bytes[0] = *(letter ? &controls[letter - letters] : *at + 1);
        *at += 2;
        return 1;
    }
    unsigned long low = escaped_unit(*at += 6);
    if (code >> 10 == 0xD800 >> 10 && low >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
        *at += 6;
    }
    size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length; i-- > 1; code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(length == 1 ? code : 0xFF00 >> length | code);
    return length;
}

void value_string(const char *value, char *string, size_t size)
{
    const char *end = value && *value == '"' ? skip_string(value) : NULL;
    size_t length = 0;
    for (const char *at = end ? value + 1 : NULL; end && at < end - 1;) {
        char bytes[4] = {*at};
        size_t count = 1;
        if (*at == '\\')
            count = read_escape(&at, bytes);
        else
            at++;
        if (length + count >= size)
            break;
        memcpy(string + length, bytes, count);
        length += count;
    }
    string[length] = '\0';
}
