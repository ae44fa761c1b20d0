/* One HTTP request to a relay, on a connection of its own: a restart or a fork() needs no care. */
#ifndef JOULES_SENSOR_RELAY_CALL_H
#define JOULES_SENSOR_RELAY_CALL_H

#include "base/text.h"

#include <stdint.h>
#include <sys/un.h>

enum { REPLY_LIMIT = 64 * 1024 };

/* A zeroed reply is empty. The caller frees `bytes`. */
struct reply {
    int status;
    const char *body; /* Inside `bytes`; NULL until the reply is whole. */
    struct text bytes;
};

/* The socket that the environment names; or NULL. */
const char *relay_named(void);

/* Returns 0 or ENAMETOOLONG. */
int relay_address(const char *path, struct sockaddr_un *address);

/*
 * Sends `request`, such as "GET /time". Returns 0 or an errno: ETIMEDOUT, EBADMSG for nonsense, or
 * the socket's own.
 */
int relay_call(const struct sockaddr_un *address, const char *request, int64_t timeout_ns,
               struct reply *reply);

/* Reads the bytes so far, of which no more follow if `ended`. Returns 0, EAGAIN or EBADMSG. */
int reply_parse(struct reply *reply, bool ended);

/* Whether a reply to "GET /discover" is that of a zeusd before 0.5, which is EPROTONOSUPPORT. */
bool reply_is_outdated(const struct reply *reply);

/* Adds why a call failed, as the rest of "the relay at PATH ...". Returns the fix. */
const char *relay_explain(int error, struct text *why);

#endif
