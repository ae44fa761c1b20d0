#include "net/otlp_client.h"

#include "base/duration.h"
#include "base/os.h"
#include "joules.h"
#include "net/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define METRICS_PATH "/v1/metrics"

enum { REPLY_BYTES = 1 << 20, TICK_US = 20000, LONGEST_PAUSE_S = 24 * 3600 };

struct otlp_client {
    struct text host;      /* Without an IPv6 address's brackets. */
    struct text authority; /* The host and port as the URL has them. */
    struct text target;    /* The path and the query. */
    struct text address;
    uint16_t port;
    const struct text *headers;

    struct event_base *base;
    struct evhttp_connection *connection; /* Kept while it works; or NULL. */
    struct otlp_reply reply;              /* Its status is 0 while it is awaited. */
};

/* ---- The URL. No message repeats a bad one, since it may hold a secret. ---- */

static const char *find_fault(const struct evhttp_uri *uri)
{
    const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
    const char *host = uri ? evhttp_uri_get_host(uri) : NULL;
    if (!scheme || !host || !*host || evhttp_uri_get_port(uri) == 0)
        return "--otlp needs a URL such as http://localhost:4318";
    if (strcasecmp(scheme, "https") == 0)
        return "--otlp: joules has no TLS, so it cannot push to https://. Push to an OpenTelemetry "
               "Collector on this machine, at http://localhost:4318, and let that forward.";
    if (strcasecmp(scheme, "http") != 0)
        return "--otlp: joules speaks OTLP over HTTP only; give the collector's http:// URL, "
               "usually with port 4318";
    if (evhttp_uri_get_userinfo(uri))
        return "--otlp: the URL may not hold a login; set "
               "OTEL_EXPORTER_OTLP_HEADERS='Authorization=Basic%20...' instead";
    return NULL;
}

static void take_url(struct otlp_client *client, const struct evhttp_uri *uri)
{
    const char *host = evhttp_uri_get_host(uri), *path = evhttp_uri_get_path(uri);
    size_t bracket = host[0] == '[', length = strlen(path), ending = strlen(METRICS_PATH);
    int port = evhttp_uri_get_port(uri);
    client->port = port > 0 ? (uint16_t)port : 80;
    text_add_bytes(&client->host, host + bracket, strlen(host) - 2 * bracket);
    text_add(&client->authority, host);
    if (port > 0)
        text_printf(&client->authority, ":%d", port);
    while (length > 0 && path[length - 1] == '/')
        length--;
    text_add_bytes(&client->target, path, length);
    if (length < ending || strncmp(path + length - ending, METRICS_PATH, ending) != 0)
        text_add(&client->target, METRICS_PATH);
    text_printf(&client->address, "http://%s%s", text_string(&client->authority),
                text_string(&client->target));
    if (evhttp_uri_get_query(uri))
        text_printf(&client->target, "?%s", evhttp_uri_get_query(uri));
}

struct otlp_client *otlp_client_new(const char *url, const struct text *headers, struct text *why)
{
    struct evhttp_uri *uri = evhttp_uri_parse(url);
    const char *fault = find_fault(uri);
    struct otlp_client *client = fault ? NULL : calloc(1, sizeof *client);
    if (client) {
        http_silence();
        client->headers = headers;
        take_url(client, uri);
    } else {
        text_add(why, fault ? fault : joules_strerror(JOULES_ENOMEM));
    }
    if (uri)
        evhttp_uri_free(uri);
    return client;
}

const char *otlp_client_address(const struct otlp_client *client)
{
    return text_string(&client->address);
}

/* This also frees a request that is under way. */
static void disconnect(struct otlp_client *client)
{
    if (client->connection)
        evhttp_connection_free(client->connection);
    client->connection = NULL;
}

void otlp_client_free(struct otlp_client *client)
{
    if (!client)
        return;
    disconnect(client);
    if (client->base)
        event_base_free(client->base);
    text_free(&client->host);
    text_free(&client->authority);
    text_free(&client->target);
    text_free(&client->address);
    free(client);
}

/* ---- The reply ---- */

/* The header holds seconds, or a date. */
static int64_t read_pause_ns(const char *header)
{
    struct tm date = {0};
    int64_t pause_s = strptime(header, "%a, %d %b %Y %H:%M:%S GMT", &date)
                          ? timegm(&date) - system_clock.wall_ns() / NS_PER_S
                          : strtoll(header, NULL, 10);
    return max_ns(0, min_ns(pause_s, LONGEST_PAUSE_S)) * NS_PER_S;
}

static void on_reply(struct evhttp_request *request, void *context)
{
    enum { PARTIAL_SUCCESS_TAG = 0x0A };
    struct otlp_reply *reply = context;
    int status = request ? evhttp_request_get_response_code(request) : 0;
    reply->status = status > 0 ? status : OTLP_UNANSWERED;
    if (status <= 0)
        return;
    const char *pause =
        evhttp_find_header(evhttp_request_get_input_headers(request), "Retry-After");
    reply->retry_after_ns = pause ? read_pause_ns(pause) : 0;
    /* That is the reply's only field, and collectors send it with a length of 0 when all is well.
     */
    unsigned char start[2] = {0};
    evbuffer_copyout(evhttp_request_get_input_buffer(request), start, sizeof start);
    reply->partial = start[0] == PARTIAL_SUCCESS_TAG && start[1] > 0;
}

/* ---- The request ---- */

static void set_header(struct evhttp_request *request, const char *name, const char *value)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_remove_header(headers, name);
    evhttp_add_header(headers, name, value);
}

static bool send_request(struct otlp_client *client, const struct text *body)
{
    struct evhttp_request *request = evhttp_request_new(on_reply, &client->reply);
    if (!request)
        return false;
    set_header(request, "Host", text_string(&client->authority));
    set_header(request, "User-Agent", "joules/" JOULES_VERSION);
    set_header(request, "Content-Type", "application/x-protobuf");
    for (size_t at = 0; at < client->headers->length;) {
        const char *name = client->headers->bytes + at, *value = strchr(name, '\0') + 1;
        set_header(request, name, value);
        at += strlen(name) + strlen(value) + 2;
    }
    if (evbuffer_add(evhttp_request_get_output_buffer(request), body->bytes, body->length) != 0) {
        evhttp_request_free(request);
        return false;
    }
    if (evhttp_make_request(client->connection, request, EVHTTP_REQ_POST,
                            text_string(&client->target)) != 0)
        return false;
    socket_adopt(bufferevent_getfd(evhttp_connection_get_bufferevent(client->connection)));
    return true;
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
}

/* libevent's own timeouts begin again with each byte, so a trickle would never end. */
static void exchange(struct otlp_client *client, const struct text *body, int64_t deadline_ns,
                     const atomic_bool *abandon)
{
    client->reply = (struct otlp_reply){0};
    struct event *tick = event_new(client->base, -1, EV_PERSIST, on_tick, NULL);
    bool sent = tick && event_add(tick, &(struct timeval){.tv_usec = TICK_US}) == 0 &&
                send_request(client, body);
    while (sent && client->reply.status == 0 && joules_now_ns() < deadline_ns && !*abandon)
        sent = event_base_loop(client->base, EVLOOP_ONCE) == 0;
    if (tick)
        event_free(tick);
    if (client->reply.status <= 0) {
        disconnect(client);
        client->reply.status = OTLP_UNANSWERED;
    }
}

static bool connect_to(struct otlp_client *client, const struct addrinfo *found)
{
    char number[NI_MAXHOST];
    if (getnameinfo(found->ai_addr, found->ai_addrlen, number, sizeof number, NULL, 0,
                    NI_NUMERICHOST) != 0 ||
        !(client->connection =
              evhttp_connection_base_new(client->base, NULL, number, client->port)))
        return false;
    evhttp_connection_set_max_headers_size(client->connection, REPLY_BYTES);
    evhttp_connection_set_max_body_size(client->connection, REPLY_BYTES);
    return true;
}

struct otlp_reply otlp_client_post(struct otlp_client *client, const struct text *body,
                                   int64_t deadline_ns, const atomic_bool *abandon)
{
    client->reply = (struct otlp_reply){OTLP_UNANSWERED};
    if (!client->base && !(client->base = event_base_new()))
        return client->reply;
    /* The collector may have closed it since, in which case a new one follows at once. */
    if (client->connection)
        exchange(client, body, deadline_ns, abandon);
    if (client->connection || *abandon || joules_now_ns() >= deadline_ns)
        return client->reply;

    /* Unlike libevent's resolver, this one knows all that the system does. */
    struct addrinfo *found = NULL;
    if (getaddrinfo(text_string(&client->host), NULL,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return (struct otlp_reply){OTLP_UNRESOLVED};
    for (const struct addrinfo *each = found; each && !client->connection; each = each->ai_next) {
        /* An address that is silent leaves time for the next. */
        int64_t spared_ns = each->ai_next ? (deadline_ns - joules_now_ns()) / 2 : 0;
        if (connect_to(client, each))
            exchange(client, body, deadline_ns - spared_ns, abandon);
    }
    freeaddrinfo(found);
    return client->reply;
}
