/* The headers that a user adds to each push. No message here repeats any part of one. */
#ifndef JOULES_NET_OTLP_HEADERS_H
#define JOULES_NET_OTLP_HEADERS_H

#include "base/text.h"

/*
 * Adds those of OpenTelemetry's environment variables and then those of `flags`, in which each
 * KEY=VALUE ends with a NUL. In `headers` each name and each value ends with a NUL. False, with the
 * cause and the fix in `why`.
 */
bool otlp_headers_read(const struct text *flags, struct text *headers, struct text *why);

#endif
