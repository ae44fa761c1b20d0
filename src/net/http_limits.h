/* What a client can make a server hold. */
#ifndef JOULES_NET_HTTP_LIMITS_H
#define JOULES_NET_HTTP_LIMITS_H

#include "base/duration.h"

#define HTTP_IDLE_NS (10 * NS_PER_S)

enum { HTTP_HEADER_LIMIT = 8192, HTTP_BODY_LIMIT = 1024, HTTP_CONNECTION_LIMIT = 200 };

#endif
