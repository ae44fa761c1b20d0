#include "net/proxy/clients.h"

#include "base/array.h"
#include "joules.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Servers close idle connections after 5 s or more, and a request that crossed that would fail. */
#define UPSTREAM_REUSE_NS (2 * NS_PER_S)
#define REFUSED_WAIT_NS (2 * NS_PER_S)
#define LISTENER_REST_NS (250 * NS_PER_MS)

enum {
    HEADER_BYTES = 64 << 10,
    /* What may wait for a slow client, or come from one that has not had its reply yet. */
    QUEUE_BYTES = 256 << 10,
    /* The bodies that wait in memory may together be this many times the largest. */
    HELD_BODIES = 8,
};

struct proxy_clients {
    struct client_limits limits;
    struct evhttp *http;
    struct evconnlistener *listener;
    struct event *wake_listener;
    const struct timeval *timeout; /* Each token renews it, which is cheaper for a common one. */
    struct proxy_client **by_fd;
    size_t fd_count, fd_capacity;
    size_t count, refused_count, held_bytes;
};

struct proxy_client {
    struct proxy_clients *clients;
    struct bufferevent *stream;
    struct evhttp_connection *connection, *upstream;
    struct event *timer;
    int64_t reusable_until_ns;
    size_t held_bytes; /* Of its request, until the upstream has taken that. */
    bool is_refused, is_busy, is_paused;
    void (*on_leave)(void *);
    void *context;
};

static struct timeval timeval_of(int64_t time_ns)
{
    return (struct timeval){time_ns / NS_PER_S, time_ns % NS_PER_S / NS_PER_US};
}

static void start_timer(struct event *timer, int64_t time_ns)
{
    struct timeval time = timeval_of(time_ns);
    event_add(timer, &time);
}

static void hold(struct proxy_client *client, size_t bytes)
{
    client->clients->held_bytes += bytes - client->held_bytes;
    client->held_bytes = bytes;
}

/* evhttp closes the connection as after an error, once the present callback is over. */
static void break_off(struct bufferevent *stream)
{
    bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_ERROR,
                              BEV_TRIG_DEFER_CALLBACKS);
}

/* ---- Coming and going ---- */

static void wake_listener(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct proxy_clients *clients = context;
    if (clients->refused_count < REFUSED_CONNECTIONS)
        evconnlistener_enable(clients->listener);
}

/* Out of descriptors, the listener would spin. It rests until it is next woken. */
static void rest(struct evconnlistener *listener, void *http)
{
    (void)http;
    evconnlistener_disable(listener);
}

static void forget(struct proxy_client *client)
{
    struct proxy_clients *clients = client->clients;
    --*(client->is_refused ? &clients->refused_count : &clients->count);
    hold(client, 0);
    event_free(client->timer);
    free(client);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct proxy_client *client = context;
    const struct proxy_clients *clients = client->clients;
    if (client->is_busy) {
        if (evbuffer_get_length(input) > QUEUE_BYTES)
            break_off(client->stream);
        return;
    }
    hold(client, client->held_bytes + change->n_added);
    /* evhttp then refuses it as too large. */
    if (client->held_bytes > QUEUE_BYTES &&
        (client->is_refused || clients->held_bytes > HELD_BODIES * clients->limits.body_bytes))
        evhttp_connection_set_max_body_size(client->connection, QUEUE_BYTES / 2);
}

static void on_close(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct proxy_client *client = context;
    if (client->upstream)
        evhttp_connection_free(client->upstream);
    if (client->on_leave)
        client->on_leave(client->context);
    evbuffer_remove_cb(bufferevent_get_input(client->stream), on_input, client);
    client->clients->by_fd[bufferevent_getfd(client->stream)] = NULL;
    forget(client);
}

/* evhttp 2.1 tells nobody of a new connection, but makes it the argument of the stream's callbacks.
 */
static void adopt(struct proxy_client *client)
{
    struct proxy_clients *clients = client->clients;
    void *connection = NULL;
    bufferevent_getcb(client->stream, NULL, NULL, NULL, &connection);
    size_t fd = (size_t)bufferevent_getfd(client->stream);
    bufferevent_decref(client->stream);
    if (!connection || !ARRAY_RESERVE(clients->by_fd, clients->fd_capacity, fd + 1)) {
        if (connection)
            evhttp_connection_free(connection);
        forget(client);
        return;
    }
    while (clients->fd_count <= fd)
        clients->by_fd[clients->fd_count++] = NULL;
    clients->by_fd[fd] = client;
    client->connection = connection;
    evhttp_connection_set_closecb(connection, on_close, client);
    evbuffer_add_cb(bufferevent_get_input(client->stream), on_input, client);
    bufferevent_set_timeouts(client->stream, NULL, clients->timeout);
    start_timer(client->timer, client->is_refused ? REFUSED_WAIT_NS : clients->limits.idle_ns);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct proxy_client *client = context;
    if (client->connection)
        evhttp_connection_free(client->connection);
    else
        adopt(client);
}

/* The client is adopted in this same turn of the loop, and so before anything is read from it. */
static struct bufferevent *admit(struct event_base *base, void *context)
{
    struct proxy_clients *clients = context;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    struct proxy_client *client = stream ? calloc(1, sizeof *client) : NULL;
    struct event *timer = client ? evtimer_new(base, on_timer, client) : NULL;
    if (!timer) {
        free(client);
        return stream;
    }
    *client = (struct proxy_client){clients, stream, .timer = timer,
                                    .is_refused = clients->count >= clients->limits.connections};
    ++*(client->is_refused ? &clients->refused_count : &clients->count);
    if (clients->refused_count >= REFUSED_CONNECTIONS)
        evconnlistener_disable(clients->listener);
    bufferevent_incref(stream);
    event_active(timer, EV_TIMEOUT, 0);
    return stream;
}

struct proxy_clients *clients_new(struct evhttp *http, struct evconnlistener *listener,
                                  const struct client_limits *limits)
{
    struct event_base *base = evconnlistener_get_base(listener);
    struct timeval time = timeval_of(limits->timeout_ns);
    const struct timeval *timeout = event_base_init_common_timeout(base, &time);
    struct proxy_clients *clients = timeout ? malloc(sizeof *clients) : NULL;
    struct event *wake = clients ? event_new(base, -1, EV_PERSIST, wake_listener, clients) : NULL;
    if (!wake) {
        free(clients);
        return NULL;
    }
    *clients = (struct proxy_clients){*limits, http, listener, wake, timeout};
    start_timer(wake, LISTENER_REST_NS);
    evhttp_set_max_headers_size(http, HEADER_BYTES);
    evhttp_set_max_body_size(http, (ev_ssize_t)limits->body_bytes);
    evhttp_set_bevcb(http, admit, clients);
    evconnlistener_set_error_cb(listener, rest);
    return clients;
}

void clients_free(struct proxy_clients *clients)
{
    evhttp_free(clients->http);
    event_free(clients->wake_listener);
    free((void *)clients->by_fd);
    free(clients);
}

/* ---- A request ---- */

static void on_replied(struct evhttp_request *request, void *context)
{
    (void)request;
    struct proxy_client *client = context;
    const struct client_limits *limits = &client->clients->limits;
    client->is_busy = client->is_paused = false;
    hold(client, 0);
    evhttp_connection_set_max_body_size(client->connection, (ev_ssize_t)limits->body_bytes);
    start_timer(client->timer, limits->idle_ns);
}

struct proxy_client *client_of(struct proxy_clients *clients, struct evhttp_request *request)
{
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    size_t fd = (size_t)bufferevent_getfd(stream);
    struct proxy_client *client = fd < clients->fd_count ? clients->by_fd[fd] : NULL;
    if (!client || client->is_refused)
        return NULL;
    client->is_busy = true;
    event_del(client->timer);
    evhttp_request_set_on_complete_cb(request, on_replied, client);

    /* evhttp stops reading until the reply begins, and so would not see the client leave. */
    bufferevent_data_cb on_written = NULL;
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(stream, NULL, &on_written, &on_event, NULL);
    bufferevent_setcb(stream, NULL, on_written, on_event, client->connection);
    bufferevent_enable(stream, EV_READ);
    return client;
}

void client_watch(struct proxy_client *client, void (*on_leave)(void *), void *context)
{
    client->on_leave = on_leave;
    client->context = context;
}

/* ---- The upstream ---- */

static struct bufferevent *upstream_stream(const struct proxy_client *client)
{
    return evhttp_connection_get_bufferevent(client->upstream);
}

static void on_upstream_output(struct evbuffer *output, const struct evbuffer_cb_info *change,
                               void *context)
{
    struct proxy_client *client = context;
    struct bufferevent *stream = upstream_stream(client);
    if (change->n_added > 0 && change->orig_size == 0) {
        /* evhttp makes a socket when it needs one, and has done so once it writes a request. */
        setsockopt(bufferevent_getfd(stream), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        evhttp_connection_set_flags(client->upstream, EVHTTP_CON_READ_ON_WRITE_ERROR);
    }
    /*
     * A server may refuse a long request and close at once. evhttp loses an answer that it takes in
     * while it writes, so nothing is read until the writing ends or fails.
     */
    if (evbuffer_get_length(output) > 0)
        bufferevent_disable(stream, EV_READ);
    if (change->n_deleted > 0 && evbuffer_get_length(output) == 0) {
        /* With that flag, evhttp would miss the end of a reply that is cut off. */
        evhttp_connection_set_flags(client->upstream, 0);
        hold(client, 0);
    }
}

/* evhttp gathers a whole chunk before it hands any of it over. */
static void on_upstream_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
                              void *context)
{
    const struct proxy_client *client = context;
    if (change->n_added > 0 && evbuffer_get_length(input) > client->clients->limits.body_bytes)
        break_off(upstream_stream(client));
}

struct evhttp_connection *client_upstream(struct proxy_client *client)
{
    const struct client_limits *limits = &client->clients->limits;
    bool is_reusable = joules_now_ns() < client->reusable_until_ns;
    client->reusable_until_ns = 0;
    if (is_reusable)
        return client->upstream;
    if (client->upstream)
        evhttp_connection_free(client->upstream);
    client->upstream = evhttp_connection_base_new(bufferevent_get_base(client->stream), NULL,
                                                  limits->upstream_host, limits->upstream_port);
    if (!client->upstream)
        return NULL;
    evhttp_connection_set_timeout_tv(client->upstream, client->clients->timeout);
    bufferevent_set_max_single_write(upstream_stream(client), QUEUE_BYTES);
    evhttp_connection_set_max_headers_size(client->upstream, HEADER_BYTES);
    evbuffer_add_cb(bufferevent_get_input(upstream_stream(client)), on_upstream_input, client);
    evbuffer_add_cb(bufferevent_get_output(upstream_stream(client)), on_upstream_output, client);
    return client->upstream;
}

void client_keep_upstream(struct proxy_client *client)
{
    client->reusable_until_ns = joules_now_ns() + UPSTREAM_REUSE_NS;
}

/* ---- The reply ---- */

static void on_drained(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct proxy_client *client = context;
    if (client->is_paused)
        bufferevent_enable(upstream_stream(client), EV_READ);
    client->is_paused = false;
}

/*
 * A stream writes only after asking the kernel whether it may, which makes two more system calls
 * for each token. Whatever this leaves, an error included, the stream deals with as usual.
 */
static void write_at_once(struct bufferevent *stream)
{
    struct evbuffer *output = bufferevent_get_output(stream);
    evbuffer_unfreeze(output, true);
    evbuffer_write(output, bufferevent_getfd(stream));
    evbuffer_freeze(output, true);
    if (evbuffer_get_length(output) == 0)
        bufferevent_disable(stream, EV_WRITE);
}

void client_send(struct proxy_client *client, struct evhttp_request *request,
                 struct evbuffer *bytes)
{
    evhttp_send_reply_chunk_with_cb(request, bytes, on_drained, client);
    struct bufferevent *upstream = upstream_stream(client);
    /* Chunks that came together leave together. */
    bool has_more = evbuffer_get_length(bufferevent_get_input(upstream)) > sizeof "\r\n";
    size_t waiting = evbuffer_get_length(bufferevent_get_output(client->stream));
    if (waiting > QUEUE_BYTES) {
        client->is_paused = true;
        bufferevent_disable(upstream, EV_READ);
    } else if (waiting > 0 && !has_more && !client->is_paused) {
        write_at_once(client->stream);
    }
}

static void close_connection(struct bufferevent *stream, void *connection)
{
    (void)stream;
    evhttp_connection_free(connection);
}

void client_cut_off(struct proxy_client *client)
{
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(client->stream, NULL, NULL, &on_event, NULL);
    bufferevent_setcb(client->stream, NULL, close_connection, on_event, client->connection);
    bufferevent_trigger(client->stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}
