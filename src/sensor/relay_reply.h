/* A relay's reply to one HTTP request. */
#ifndef JOULES_SENSOR_RELAY_REPLY_H
#define JOULES_SENSOR_RELAY_REPLY_H

#include "base/text.h"

enum { REPLY_LIMIT = 64 * 1024 };

/* A zeroed reply is empty. The caller frees `bytes`. */
struct reply {
    int status;
    const char *body; /* Inside `bytes`; NULL until the reply is whole. */
    struct text bytes;
};

/* Reads the bytes so far, of which no more follow if `ended`. Returns 0, EAGAIN or EBADMSG. */
int reply_parse(struct reply *reply, bool ended);

/* Whether a reply to "GET /discover" is that of a zeusd before 0.5, which is EPROTONOSUPPORT. */
bool reply_is_outdated(const struct reply *reply);

/* Adds why a call failed, as the rest of "the relay at PATH ...". Returns the fix. */
const char *relay_explain(int error, struct text *why);

#endif
