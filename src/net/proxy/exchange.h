/* One request on its way to the upstream, and its reply on the way back. */
#ifndef JOULES_NET_PROXY_EXCHANGE_H
#define JOULES_NET_PROXY_EXCHANGE_H

#include "base/text.h"
#include "joules.h"
#include "net/proxy/clients.h"

/* What all exchanges share. */
struct proxy_route {
    struct proxy_clients *clients;
    joules_meter *meter;
    struct text upstream; /* "HOST:PORT", in numbers. */
    bool asks_for_usage;
    /* The upstream has given a count of cached tokens. vLLM leaves that out where it is 0. */
    bool counts_cached;
    struct text passing; /* Room for the piece of a reply that is being passed on. */
};

/* evhttp's callback for a whole request. Its context is the route. */
void exchange_begin(struct evhttp_request *request, void *route);

#endif
