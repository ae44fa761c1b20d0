/* One HTTP request to a relay, on a connection of its own: a restart or a fork() needs no care. */
#ifndef JOULES_SENSOR_RELAY_CALL_H
#define JOULES_SENSOR_RELAY_CALL_H

#include "sensor/relay_reply.h"

#include <stdint.h>
#include <sys/un.h>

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

#endif
