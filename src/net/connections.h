/*
 * Limits on a server's connections, which libevent 2.1 neither counts nor times as a whole.
 *
 * At the limit, room is made by closing the quietest connection of the user who has the most. So
 * whoever hoards connections loses their own, and locks nobody out.
 */
#ifndef JOULES_NET_CONNECTIONS_H
#define JOULES_NET_CONNECTIONS_H

#include "net/http_limits.h"

#include <event2/http.h>

struct connections;

/* Takes over the connections that `http` accepts from `listener`. NULL if out of memory. */
struct connections *connections_new(struct evhttp *http, struct evconnlistener *listener,
                                    int64_t idle_ns);

/* Notes that a whole request has come, and returns the uid that sent it. */
long connections_note(struct connections *connections, struct evhttp_request *request);

#endif
