/* An HTTP server on a thread of its own, with limits on what a client can make it hold. */
#ifndef JOULES_NET_HTTP_H
#define JOULES_NET_HTTP_H

#include "base/text.h"
#include "net/http_limits.h"

/* Its texts last until the handler returns. */
struct http_request {
    bool post; /* Else GET or HEAD. */
    const char *path;
    const char *query; /* Not decoded; "" if there is none. */
    long uid;          /* The caller's; -1 over TCP. */
};

struct http_reply {
    int status;
    const char *type; /* A constant. */
    struct text body;
};

/* Fills in the reply and returns true; or returns false, and later gives it to http_finish(). */
typedef bool http_handler(void *context, const struct http_request *request,
                          struct http_reply *reply);

/* The package to install, in a build that has no server; else NULL. */
const char *http_missing(void);

/* Keeps libevent's log off stderr. Call it on the main thread, before any use of libevent. */
void http_silence(void);

/*
 * Serves a listening socket until the process ends. A connection that brings no whole request for
 * `idle_ns` is closed. False if out of memory, descriptors or threads.
 */
bool http_start(int fd, int64_t idle_ns, http_handler *handler, void *context);

/* From any thread. The client may have gone. */
void http_finish(struct http_reply *reply);

#endif
