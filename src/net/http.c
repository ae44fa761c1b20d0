#include "net/http.h"

#include "base/os.h"
#include "net/connections.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct http_server {
    struct event_base *base;
    struct connections *connections;
    http_handler *handler;
    void *context;
    int finished[2]; /* A pipe of the exchanges that other threads have answered. */
};

struct http_exchange {
    struct http_reply reply; /* First, so that http_finish() finds the rest. */
    struct http_server *server;
    struct evhttp_request *request; /* It outlives a connection that closes, until it is sent. */
    atomic_bool is_answered;        /* Orders the reply's memory, which a pipe does not. */
};

static void send_reply(struct http_exchange *exchange)
{
    struct http_reply *reply = &exchange->reply;
    struct evhttp_request *request = exchange->request;
    if (reply->type)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", reply->type);
    bool whole = !reply->body.failed;
    if (whole && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        whole = evbuffer_add(evhttp_request_get_output_buffer(request), text_string(&reply->body),
                             reply->body.length) == 0;
    evhttp_send_reply(request, whole ? reply->status : HTTP_INTERNAL, NULL, NULL);
    text_free(&reply->body);
    free(exchange);
}

static const char *or_empty(const char *string)
{
    return string ? string : "";
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http_server *server = context;
    struct http_exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        evhttp_send_error(request, HTTP_INTERNAL, NULL);
        return;
    }
    *exchange = (struct http_exchange){.server = server, .request = request};
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    struct http_request seen = {
        .post = evhttp_request_get_command(request) == EVHTTP_REQ_POST,
        .path = or_empty(evhttp_uri_get_path(uri)),
        .query = or_empty(evhttp_uri_get_query(uri)),
        .uid = connections_note(server->connections, request),
    };
    if (server->handler(server->context, &seen, &exchange->reply))
        send_reply(exchange);
}

void http_finish(struct http_reply *reply)
{
    void *exchange = reply;
    int pipe_fd = ((struct http_exchange *)exchange)->server->finished[1];
    ((struct http_exchange *)exchange)->is_answered = true;
    (void)!write(pipe_fd, &exchange, sizeof exchange);
}

static void on_finished(evutil_socket_t fd, short what, void *context)
{
    (void)what, (void)context;
    void *exchange = NULL;
    if (read(fd, &exchange, sizeof exchange) == sizeof exchange &&
        ((struct http_exchange *)exchange)->is_answered)
        send_reply(exchange);
}

static void *serve(void *argument)
{
    struct http_server *server = argument;
    event_base_dispatch(server->base);
    return NULL;
}

/* Our stderr may be the job's. */
static void keep_quiet(int severity, const char *message)
{
    (void)severity, (void)message;
}

static bool assemble(struct http_server *server, int fd, int64_t idle_ns)
{
    struct evhttp *http = evhttp_new(server->base);
    struct evconnlistener *listener =
        evconnlistener_new(server->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    if (!http || !listener || !evhttp_bind_listener(http, listener) || pipe(server->finished) != 0)
        return false;
    evutil_make_socket_closeonexec(server->finished[0]);
    evutil_make_socket_closeonexec(server->finished[1]);
    evhttp_set_max_headers_size(http, HTTP_HEADER_LIMIT);
    evhttp_set_max_body_size(http, HTTP_BODY_LIMIT);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_timeout_tv(http, &(struct timeval){.tv_sec = idle_ns / NS_PER_S + 1});
    evhttp_set_default_content_type(http, NULL);
    evhttp_set_gencb(http, on_request, server);
    server->connections = connections_new(http, listener, idle_ns);
    struct event *finished =
        event_new(server->base, server->finished[0], EV_READ | EV_PERSIST, on_finished, NULL);
    return server->connections && finished && event_add(finished, NULL) == 0;
}

const char *http_missing(void)
{
    return NULL;
}

void http_silence(void)
{
    static bool quiet;
    if (!quiet)
        event_set_log_callback(keep_quiet);
    quiet = true;
}

bool http_start(int fd, int64_t idle_ns, http_handler *handler, void *context)
{
    http_silence();
    struct http_server *server = malloc(sizeof *server);
    if (!server)
        return false;
    *server = (struct http_server){event_base_new(), .handler = handler, .context = context};
    if (server->base && assemble(server, fd, idle_ns) &&
        thread_start_detached("joules-http", serve, server))
        return true;
    free(server);
    return false;
}
