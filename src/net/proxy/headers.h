/* Which headers pass through the proxy. Those about one connection, or about framing, do not. */
#ifndef JOULES_NET_PROXY_HEADERS_H
#define JOULES_NET_PROXY_HEADERS_H

#include <event2/http.h>
#include <stdbool.h>

/* Why a request cannot be passed on safely; or NULL. */
const char *headers_objection(struct evhttp_request *request);

void headers_copy(const struct evkeyvalq *from, struct evkeyvalq *to);

/* Removes every header of that name, and adds one unless `value` is NULL. */
void headers_set(struct evkeyvalq *headers, const char *name, const char *value);

/* Whether a header's value is this, apart from case and from parameters after a semicolon. */
bool header_is(const struct evkeyvalq *headers, const char *name, const char *value);

#endif
