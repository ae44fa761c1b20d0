#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void add_quoted(struct text *out, const char *string)
{
    text_add(out, "\"");
    while (*string) {
        size_t plain = 0;
        for (unsigned char byte; (byte = (unsigned char)string[plain]) >= 0x20; plain++)
            if (byte >= 0x7F || byte == '"' || byte == '\\')
                break;
        text_add_bytes(out, string, plain);
        string += plain;
        if (!*string)
            break;

        unsigned char byte = (unsigned char)*string;
        size_t length = utf8_length(string);
        if (length == 0)
            text_add(out, "\\ufffd");
        else if (byte == '"' || byte == '\\')
            text_printf(out, "\\%c", byte);
        else if (length == 1)
            text_printf(out, "\\u%04x", byte);
        /* Some readers split lines at these too: C1 controls, U+2028 and U+2029. */
        else if (byte == 0xC2 && (unsigned char)string[1] < 0xA0)
            text_printf(out, "\\u%04x", (unsigned char)string[1]);
        else if (strncmp(string, "\xE2\x80\xA8", 3) == 0 || strncmp(string, "\xE2\x80\xA9", 3) == 0)
            text_add(out, string[2] == '\xA8' ? "\\u2028" : "\\u2029");
        else
            text_add_bytes(out, string, length);
        string += length ? length : 1;
    }
    text_add(out, "\"");
}

static void begin_value(struct text *out, const char *key)
{
    if (out->length > 0 && !strchr("{[\n", out->bytes[out->length - 1]))
        text_add(out, ",");
    if (key) {
        add_quoted(out, key);
        text_add(out, ":");
    }
}

static void add_literal(struct text *out, const char *key, const char *literal)
{
    begin_value(out, key);
    text_add(out, literal);
}

void json_begin_object(struct text *out, const char *key)
{
    add_literal(out, key, "{");
}

void json_end_object(struct text *out)
{
    text_add(out, "}");
}

void json_begin_array(struct text *out, const char *key)
{
    add_literal(out, key, "[");
}

void json_end_array(struct text *out)
{
    text_add(out, "]");
}

void json_text(struct text *out, const char *key, const char *value)
{
    begin_value(out, key);
    if (value)
        add_quoted(out, value);
    else
        text_add(out, "null");
}

void json_number(struct text *out, const char *key, double value, int decimals)
{
    begin_value(out, key);
    if (isfinite(value))
        text_add_number(out, value, decimals);
    else
        text_add(out, "null");
}

void json_float(struct text *out, const char *key, double value)
{
    if (!isfinite(value)) {
        add_literal(out, key, "null");
        return;
    }
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    char *comma = strchr(digits, ','); /* From the host program's locale. */
    if (comma)
        *comma = '.';
    add_literal(out, key, digits);
    if (!strpbrk(digits, ".e"))
        text_add(out, ".0");
}

void json_int(struct text *out, const char *key, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    add_literal(out, key, digits);
}

void json_bool(struct text *out, const char *key, bool value)
{
    add_literal(out, key, value ? "true" : "false");
}
