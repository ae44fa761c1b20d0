#include "net/proxy/headers.h"

#include "base/text.h"

#include <event2/keyvalq_struct.h>
#include <string.h>
#include <strings.h>

static bool is_one_word(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ')
            return false;
    return *text;
}

/* evhttp lets these through, and the upstream might read them in another way than it did. */
const char *headers_objection(struct evhttp_request *request)
{
    const char *target = evhttp_request_get_uri(request);
    if (target[0] != '/' || !is_one_word(target))
        return "the request must name a path. Give the proxy's address as the client's base URL, "
               "not as its HTTP proxy";
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    for (struct evkeyval *header = headers->tqh_first; header; header = header->next.tqe_next) {
        if (!is_one_word(header->key))
            return "a header's name has a space in it";
        if (strcasecmp(header->key, "Transfer-Encoding") == 0 &&
            strcasecmp(header->value, "chunked") != 0)
            return "the only transfer encoding that it takes is chunked";
    }
    return NULL;
}

static bool is_listed(const char *list, const char *name)
{
    for (size_t length = 0; *(list += strspn(list, ", \t")); list += length) {
        length = strcspn(list, ", \t");
        if (strncasecmp(list, name, length) == 0 && !name[length])
            return true;
    }
    return false;
}

void headers_copy(const struct evkeyvalq *from, struct evkeyvalq *to)
{
    static const char hop_by_hop[] = "Connection Keep-Alive Proxy-Authenticate Proxy-Authorization "
                                     "Proxy-Connection TE Trailer Transfer-Encoding Upgrade Expect";
    struct text named = {0};
    for (struct evkeyval *header = from->tqh_first; header; header = header->next.tqe_next) {
        if (strcasecmp(header->key, "Connection") == 0)
            text_printf(&named, "%s,", header->value);
    }
    for (struct evkeyval *header = from->tqh_first; header; header = header->next.tqe_next) {
        if (!is_listed(hop_by_hop, header->key) && !is_listed(text_string(&named), header->key))
            evhttp_add_header(to, header->key, header->value);
    }
    text_free(&named);
}

void headers_set(struct evkeyvalq *headers, const char *name, const char *value)
{
    while (evhttp_remove_header(headers, name) == 0)
        continue;
    if (value)
        evhttp_add_header(headers, name, value);
}

bool header_is(const struct evkeyvalq *headers, const char *name, const char *value)
{
    const char *found = evhttp_find_header(headers, name);
    size_t length = strlen(value);
    return found && strncasecmp(found, value, length) == 0 && strchr("; ", found[length]);
}
