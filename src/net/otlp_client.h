/* Posts to one OTLP collector over HTTP, and follows no redirect. Only one thread may use it. */
#ifndef JOULES_NET_OTLP_CLIENT_H
#define JOULES_NET_OTLP_CLIENT_H

#include "base/text.h"

#include <stdatomic.h>
#include <stdint.h>

/* The statuses of a reply that never came. */
enum { OTLP_UNRESOLVED = -1, OTLP_UNANSWERED = -2 };

struct otlp_reply {
    int status;
    bool partial;           /* It has a partial success: rejected points, or a warning. */
    int64_t retry_after_ns; /* 0 unless the collector asks for a pause. */
};

struct otlp_client;

/*
 * Looks up no name and opens no connection. `headers` is as otlp_headers_read() makes it, and must
 * last. NULL, with the cause and the fix in `why`.
 */
struct otlp_client *otlp_client_new(const char *url, const struct text *headers, struct text *why);
void otlp_client_free(struct otlp_client *client);

/* The URL without its query, which may hold a secret. */
const char *otlp_client_address(const struct otlp_client *client);

/* Gives up at the deadline, or soon after `abandon` is set. Looking up a name can outlast both. */
struct otlp_reply otlp_client_post(struct otlp_client *client, const struct text *body,
                                   int64_t deadline_ns, const atomic_bool *abandon);

#endif
