#include "net/otlp_headers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void trim(const char **at, const char **end)
{
    while (*at < *end && isblank((unsigned char)**at))
        ++*at;
    while (*at < *end && isblank((unsigned char)(*end)[-1]))
        --*end;
}

static bool add_name(struct text *headers, const char *at, const char *end)
{
    trim(&at, &end);
    for (const char *byte = at; byte < end; byte++)
        if (!isalnum((unsigned char)*byte) && !strchr("!#$%&'*+-.^_`|~", *byte))
            return false;
    text_add_bytes(headers, at, (size_t)(end - at));
    text_add_bytes(headers, "", 1);
    return at < end;
}

static bool add_value(struct text *headers, const char *at, const char *end, bool is_encoded)
{
    trim(&at, &end);
    for (; at < end; at++) {
        unsigned char byte = (unsigned char)*at;
        if (is_encoded && byte == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            byte = (unsigned char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        /* A line break would begin a header of its own. */
        if ((byte < ' ' && byte != '\t') || byte == 0x7F)
            return false;
        text_add_bytes(headers, (const char *)&byte, 1);
    }
    text_add_bytes(headers, "", 1);
    return true;
}

/* `variable` is NULL for the flag. */
static bool add_header(struct text *headers, const char *at, const char *end, const char *variable,
                       struct text *why)
{
    const char *origin = variable ? variable : "--otlp-header";
    const char *sign = memchr(at, '=', (size_t)(end - at));
    trim(&at, &end);
    if (!sign || !add_name(headers, at, sign))
        text_printf(why, "%s expects KEY=VALUE, where KEY is a header's name such as Authorization",
                    origin);
    else if (!strncasecmp(at, "Content-", strlen("Content-")) ||
             !strncasecmp(at, "Transfer-Encoding", strlen("Transfer-Encoding")))
        text_printf(why, "%s: the headers that describe the body are fixed; leave them out",
                    origin);
    else if (!add_value(headers, sign + 1, end, variable != NULL))
        text_printf(why, "%s: a value holds a line break or another control character; remove it",
                    origin);
    else
        return true;
    return false;
}

bool otlp_headers_read(const struct text *flags, struct text *headers, struct text *why)
{
    const char *variable = "OTEL_EXPORTER_OTLP_METRICS_HEADERS", *list = getenv(variable);
    if (!list || !*list) {
        variable = "OTEL_EXPORTER_OTLP_HEADERS";
        list = getenv(variable);
    }
    for (; list && *(list += strspn(list, ", \t")); list += strcspn(list, ","))
        if (!add_header(headers, list, list + strcspn(list, ","), variable, why))
            return false;
    for (size_t at = 0; at < flags->length; at += strlen(flags->bytes + at) + 1)
        if (!add_header(headers, flags->bytes + at, strchr(flags->bytes + at, '\0'), NULL, why))
            return false;
    return true;
}
