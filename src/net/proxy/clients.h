/*
 * The proxy's connections, and the limits on them that libevent 2.1 lacks.
 *
 * Each client's connection has one of its own to the upstream. So the server sees what it would see
 * without the proxy, a slow client holds back nobody else, and closing one cancels the other.
 */
#ifndef JOULES_NET_PROXY_CLIENTS_H
#define JOULES_NET_PROXY_CLIENTS_H

#include "base/duration.h"

#include <event2/http.h>
#include <event2/listener.h>

/* Past the limit, this many more connections are taken, only to be told so. */
enum { REFUSED_CONNECTIONS = 64 };

struct client_limits {
    size_t connections;
    size_t body_bytes;
    int64_t timeout_ns, idle_ns;
    const char *upstream_host; /* In numbers. */
    uint16_t upstream_port;
};

struct proxy_clients;
struct proxy_client;

/* Takes over the connections that `http` accepts from `listener`. NULL if out of memory. */
struct proxy_clients *clients_new(struct evhttp *http, struct evconnlistener *listener,
                                  const struct client_limits *limits);
/* Closes them all, and frees `http`. */
void clients_free(struct proxy_clients *clients);

/* The client from which a whole request has come; NULL if it is past the limit. */
struct proxy_client *client_of(struct proxy_clients *clients, struct evhttp_request *request);

/* `on_leave` is called if the connection closes, for whatever cause. NULL ends the watch. */
void client_watch(struct proxy_client *client, void (*on_leave)(void *), void *context);

/* A connection for the next request, which lasts until this is called again; or NULL. */
struct evhttp_connection *client_upstream(struct proxy_client *client);
/* Its reply has ended well, so it may carry another request. */
void client_keep_upstream(struct proxy_client *client);

/* Sends a part of the reply. The upstream is not read while too much of that waits. */
void client_send(struct proxy_client *client, struct evhttp_request *request,
                 struct evbuffer *bytes);

/* Closes the connection once it has taken what was sent, so that the reply is seen to be cut. */
void client_cut_off(struct proxy_client *client);

#endif
