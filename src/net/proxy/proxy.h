/*
 * A reverse proxy for one model server, on a thread of its own. It gives each request to a meter,
 * whose calls never wait, so nothing that befalls a sensor or the record reaches the traffic.
 */
#ifndef JOULES_NET_PROXY_PROXY_H
#define JOULES_NET_PROXY_PROXY_H

#include "base/text.h"
#include "joules.h"

struct proxy_options {
    const char *listen;   /* "[HOST]:PORT" */
    const char *upstream; /* "http://HOST[:PORT]" */
    bool no_usage;        /* Requests are never edited. */
    int64_t timeout_ns;   /* For a silent upstream, and for a client that takes nothing. */
    int64_t idle_ns;      /* For a client to bring a whole request. */
    uint64_t most_connections;
    uint64_t most_mib; /* Of a request's body, and of one chunk of a reply. */
};

struct proxy;

/* Checks the options and takes the port. Returns 0, or says why not and returns an exit status. */
int proxy_prepare(const struct proxy_options *options, struct proxy **proxy);

/* Adds the line that gives the address to `messages`. If it fails, it has said why. */
bool proxy_start(struct proxy *proxy, joules_meter *meter, bool quiet, struct text *messages);

/* Closes every connection, and so cancels the open requests. Call it before the meter stops. */
void proxy_close(struct proxy *proxy);

#endif
