/* Listening sockets. Each call returns a descriptor, or -1 with the cause and the fix in `why`. */
#ifndef JOULES_NET_LISTEN_H
#define JOULES_NET_LISTEN_H

#include "base/text.h"

#include <sys/types.h>

struct endpoint {
    char host[256];
    char port[8];
};

/* Reads "[HOST]:PORT" or "PORT". With no host it is loopback. */
bool endpoint_parse(const char *address, struct endpoint *endpoint);

/* Adds "HOST:PORT", with brackets around an IPv6 address. */
void endpoint_add(struct text *out, const char *host, const char *port);

/* Adds "HOST:PORT" to `bound`, with the port that the system chose if it was 0. */
int listen_tcp(const struct endpoint *endpoint, struct text *bound, struct text *why);

/*
 * A socket that only its owner and `group` may use. It replaces a dead server's, and nothing else.
 * It changes the umask for a moment, so no other thread may be creating files.
 */
int listen_unix(const char *path, gid_t group, struct text *why);

#endif
