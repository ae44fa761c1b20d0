#include "sensor/relay_json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

static const char *skip_blanks(const char *at)
{
    return at ? at + strspn(at, BLANKS) : NULL;
}

/* What follows the mark, if that comes next. */
static const char *after(const char *at, char mark)
{
    at = skip_blanks(at);
    return at && *at == mark ? skip_blanks(at + 1) : NULL;
}

static const char *skip_string(const char *at)
{
    for (at++; *at != '"'; at++)
        if (!*at || (*at == '\\' && !*++at))
            return NULL;
    return at + 1;
}

/* The comma, colon or bracket that ends a value. */
static const char *skip_value(const char *at)
{
    for (size_t depth = 0; at && *at;) {
        if (depth == 0 && strchr(",:]}", *at))
            return at;
        depth += *at == '{' || *at == '[';
        depth -= *at == '}' || *at == ']';
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return NULL;
}

const char *value_member(const char *object, const char *key)
{
    size_t length = strlen(key);
    for (const char *name = after(object, '{'); name;) {
        const char *value = after(skip_value(name), ':');
        if (*name == '"' && strncmp(name + 1, key, length) == 0 && name[1 + length] == '"')
            return skip_value(value) ? value : NULL;
        name = after(skip_value(value), ',');
    }
    return NULL;
}

const char *value_item(const char *array, size_t index)
{
    const char *item = after(array, '[');
    for (; item && index > 0; index--)
        item = after(skip_value(item), ',');
    return item && *item != ']' && skip_value(item) ? item : NULL;
}

bool value_number(const char *value, uint64_t *number)
{
    if (!value || *value < '0' || *value > '9')
        return false;
    char *end = NULL;
    errno = 0;
    *number = strtoull(value, &end, 10);
    return errno == 0 && skip_blanks(end) == skip_value(value);
}

bool value_is_true(const char *value)
{
    return value && strncmp(value, "true", strlen("true")) == 0;
}

void value_string(const char *value, char *string, size_t size)
{
    const char *end = value && *value == '"' ? skip_string(value) : NULL;
    size_t length = 0;
    for (const char *at = end ? value + 1 : NULL; end && at < end - 1 && length + 1 < size; at++) {
        at += *at == '\\';
        string[length++] = *at;
    }
    string[length] = '\0';
}
