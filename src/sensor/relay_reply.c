/* What came back from a relay: an HTTP reply's framing, or the words for a failure. */
#include "sensor/relay_reply.h"
#include "base/json_values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The value of a header, whose `name` has its colon. `end` is the blank line. */
static const char *find_header(const char *head, const char *end, const char *name)
{
    for (const char *line = head; (line = strstr(line, "\r\n")) < end;) {
        line += 2;
        if (strncasecmp(line, name, strlen(name)) == 0)
            return line + strlen(name) + strspn(line + strlen(name), " \t");
    }
    return NULL;
}

/* Checks that the last chunk has come and, if asked to, joins the chunks where they lie. */
static int walk_chunks(char *body, const char *end, bool join)
{
    for (char *chunk = body;;) {
        char *data = strstr(chunk, "\r\n"), *digits_end = NULL;
        if (!data)
            return EAGAIN;
        size_t size = strtoul(chunk, &digits_end, 16);
        if (digits_end == chunk || digits_end > data || size > REPLY_LIMIT)
            return EBADMSG;
        data += 2;
        if ((size_t)(end - data) < size + 2)
            return EAGAIN;
        if (join) {
            memmove(body, data, size);
            *(body += size) = '\0';
        }
        if (size == 0)
            return 0;
        chunk = data + size + 2;
    }
}

static int frame(struct reply *reply, bool ended)
{
    char *head = reply->bytes.bytes, *blank = head ? strstr(head, "\r\n\r\n") : NULL;
    if (!blank)
        return EAGAIN;
    if (strncmp(head, "HTTP/1.", 7) != 0 || head[8] != ' ' || strspn(head + 9, "0123456789") != 3)
        return EBADMSG;
    char *body = blank + 4, *end = head + reply->bytes.length;
    const char *length = find_header(head, blank, "content-length:");
    if (find_header(head, blank, "transfer-encoding:")) {
        int error = walk_chunks(body, end, false);
        if (error)
            return error;
        walk_chunks(body, end, true);
    } else if (length) {
        size_t size = strtoul(length, NULL, 10);
        if (size > (size_t)(end - body))
            return size > REPLY_LIMIT ? EBADMSG : EAGAIN;
        body[size] = '\0';
    } else if (!ended) {
        return EAGAIN;
    }
    reply->status = (int)strtol(head + 9, NULL, 10);
    reply->body = body;
    return 0;
}

int reply_parse(struct reply *reply, bool ended)
{
    int error = reply->bytes.length > REPLY_LIMIT ? EBADMSG : frame(reply, ended);
    return error == EAGAIN && ended ? EBADMSG : error;
}

bool reply_is_outdated(const struct reply *reply)
{
    return reply->status == 404 ||
           (value_member(reply->body, "cpu_ids") && !value_member(reply->body, "cpus"));
}

const char *relay_explain(int error, struct text *why)
{
    switch (error) {
    case EACCES:
    case EPERM:
        text_add(why, "is not open to this user");
        return "Join the socket's group, with `sudo usermod -aG joules $USER` by default, and log "
               "in again.";
    case ETIMEDOUT:
        text_add(why, "does not answer");
        return "See `systemctl status joules-relay`.";
    case EPROTONOSUPPORT:
        text_add(why, "is older than zeusd 0.5, which joules needs");
        return "Upgrade zeusd, or run `joules serve --socket` in its place.";
    case EBADMSG:
        text_add(why, "gave a reply that is not zeusd's protocol");
        return "Check that JOULES_SOCKET or ZEUSD_SOCK_PATH names the socket of `joules serve` or "
               "zeusd.";
    default:
        text_printf(why, "cannot be reached (%s)", strerror(error));
        return "Start it with `sudo systemctl start joules-relay`, or correct JOULES_SOCKET or "
               "ZEUSD_SOCK_PATH.";
    }
}
