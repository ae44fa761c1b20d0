/* What a build without libevent has in place of the servers. */
#include "base/status.h"
#include "net/otlp_client.h"
#include "net/proxy/proxy.h"
#include "net/relay.h"
#include "render/message.h"

const char *http_missing(void)
{
    return "libevent (Debian and Ubuntu: libevent-dev; Fedora: libevent-devel; conda-forge and "
           "Homebrew: libevent)";
}

bool http_start(int fd, int64_t idle_ns, http_handler *handler, void *context)
{
    (void)fd, (void)idle_ns, (void)handler, (void)context;
    return false;
}

struct otlp_client *otlp_client_new(const char *url, const struct text *headers, struct text *why)
{
    (void)url, (void)headers, (void)why;
    return NULL;
}

void otlp_client_free(struct otlp_client *client)
{
    (void)client;
}

const char *otlp_client_address(const struct otlp_client *client)
{
    (void)client;
    return "";
}

struct otlp_reply otlp_client_post(struct otlp_client *client, const struct text *body,
                                   int64_t deadline_ns, const atomic_bool *abandon)
{
    (void)client, (void)body, (void)deadline_ns, (void)abandon;
    return (struct otlp_reply){OTLP_UNANSWERED};
}

bool relay_start(int fd, joules_machine *machine, const struct relay_settings *settings,
                 struct relay_offer *offer)
{
    (void)fd, (void)machine, (void)settings, (void)offer;
    return false;
}

int proxy_prepare(const struct proxy_options *options, struct proxy **proxy)
{
    (void)options, (void)proxy;
    say("'joules proxy' needs %s. Install it and build joules again.", http_missing());
    return STATUS_FAILED;
}

bool proxy_start(struct proxy *proxy, joules_meter *meter, bool quiet, struct text *messages)
{
    (void)proxy, (void)meter, (void)quiet, (void)messages;
    return false;
}

void proxy_close(struct proxy *proxy)
{
    (void)proxy;
}
