/* Any bytes as the headers' variable, the headers' flags and the collector's URL. */
#include "net/otlp_client.h"
#include "net/otlp_headers.h"

#include <stdlib.h>
#include <string.h>

/* The samples have this word wherever a secret may be. */
#define SECRET "opensesame"

static void check(bool holds)
{
    if (!holds)
        abort();
}

static void check_refusal(bool accepted, struct text *why)
{
    check(accepted == (why->length == 0) && !strstr(text_string(why), SECRET));
    text_free(why);
}

/* Whatever is accepted must be whole pairs, none of which can end its line of the request. */
static void check_headers(const char *variable, const struct text *flags)
{
    struct text headers = {0}, why = {0};
    check(setenv("OTEL_EXPORTER_OTLP_METRICS_HEADERS", variable, 1) == 0);
    bool accepted = otlp_headers_read(flags, &headers, &why);
    check_refusal(accepted, &why);
    for (size_t at = 0; accepted && at < headers.length;) {
        const char *name = headers.bytes + at;
        at += strlen(name) + 1;
        check(at < headers.length && *name && !strpbrk(name, ": \t\r\n"));
        check(!strpbrk(headers.bytes + at, "\r\n"));
        at += strlen(headers.bytes + at) + 1;
        check(at <= headers.length);
    }
    text_free(&headers);
}

/* Making a client opens no connection. Its address is shown, so it has no login and no query. */
static void check_url(const char *url)
{
    struct text headers = {0}, why = {0};
    struct otlp_client *client = otlp_client_new(url, &headers, &why);
    check_refusal(client != NULL, &why);
    if (!client)
        return;
    const char *address = otlp_client_address(client), *host = address + strlen("http://");
    check(strncmp(address, "http://", strlen("http://")) == 0 && strstr(host, "/v1/metrics"));
    check(host[strcspn(host, "@/")] == '/' && !strpbrk(address, "?#"));
    for (const char *at = address; *at; at++)
        check(*at > ' ' && *at < 0x7F);
    otlp_client_free(client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {0}, none = {0};
    text_add_bytes(&input, (const char *)data, size);
    text_add_bytes(&input, "", 1);
    check_headers(input.bytes, &none);
    check_headers("", &input);
    check_url(input.bytes);
    text_free(&input);
    return 0;
}
