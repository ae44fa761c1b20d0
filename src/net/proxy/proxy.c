#include "net/proxy/proxy.h"

#include "base/os.h"
#include "base/status.h"
#include "net/http.h"
#include "net/listen.h"
#include "net/proxy/exchange.h"
#include "render/message.h"

#include <event2/event.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* For the sensors, the record and the exporter's connections. */
    OTHER_DESCRIPTORS = 400,
    MOST_CONNECTIONS = 1 << 20,
    MOST_MIB = 2047,
    /* CONNECT is not among them, so evhttp refuses it. */
    METHODS = EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST | EVHTTP_REQ_PUT |
              EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS,
};

struct proxy {
    struct proxy_options options;
    struct endpoint listen, upstream;
    struct text address;
    int fd; /* Until the listener has it. */
    struct proxy_route route;
    struct event_base *base;
    struct event *stop;
    int stop_pipe[2];
    pthread_t thread;
    bool is_running;
};

/* ---- Preparing ---- */

/* The URL is never repeated, as it may hold a password. */
static const char *read_url(const char *url, struct endpoint *endpoint)
{
    if (strncasecmp(url, "https://", strlen("https://")) == 0)
        return "the proxy speaks no TLS. Run it on the server's machine, and give the server's "
               "plain http:// port";
    if (strncasecmp(url, "http://", strlen("http://")) != 0)
        return "write it as http://HOST:PORT, such as http://127.0.0.1:8000";
    const char *host = url + strlen("http://");
    size_t length = strcspn(host, "/?#");
    if (strchr(host, '@'))
        return "leave out the user and the password. Clients' own credentials pass through";
    if (host[length] && strcmp(host + length, "/") != 0)
        return "leave out the path. Clients' paths, such as /v1, pass through as they are";
    bool has_port = length > 0 && host[length - 1] != ']' && memchr(host, ':', length);
    struct text address = {0};
    text_printf(&address, "%.*s%s", (int)length, host, has_port ? "" : ":80");
    bool is_valid = length > 0 && *host != ':' && endpoint_parse(text_string(&address), endpoint) &&
                    strtol(endpoint->port, NULL, 10) > 0;
    text_free(&address);
    return is_valid ? NULL : "write it as http://HOST:PORT, with a port from 1 to 65535";
}

/*
 * Once, so that no request waits for a name server. IPv4 goes first, because "localhost" often
 * means ::1 while the server listens on 127.0.0.1.
 */
static int resolve(struct endpoint *endpoint)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    int failure = getaddrinfo(endpoint->host, NULL, &hints, &found);
    if (failure)
        return failure;
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    failure = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, endpoint->host,
                          sizeof endpoint->host, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
    return failure;
}

static int read_options(struct proxy *proxy)
{
    const struct proxy_options *options = &proxy->options;
    const char *fault = read_url(options->upstream, &proxy->upstream);
    if (fault)
        say("--upstream: %s", fault);
    else if (!endpoint_parse(options->listen, &proxy->listen))
        say("--listen: '%s' is not [HOST]:PORT; write :8001 for this machine alone, or "
            "0.0.0.0:8001 for the network",
            options->listen);
    else if (options->most_mib > MOST_MIB)
        say("--max-size: give at most %d, which is in MiB", MOST_MIB);
    else if (options->most_connections > MOST_CONNECTIONS)
        say("--max-connections: give at most %d", MOST_CONNECTIONS);
    else
        return 0;
    return STATUS_USAGE;
}

static int find_addresses(struct proxy *proxy)
{
    int failure = resolve(&proxy->upstream);
    if (failure) {
        say("--upstream: cannot find %s: %s. Give the server's address, such as 127.0.0.1.",
            proxy->upstream.host, gai_strerror(failure));
        return STATUS_FAILED;
    }
    endpoint_add(&proxy->route.upstream, proxy->upstream.host, proxy->upstream.port);
    struct text why = {0};
    proxy->fd = listen_tcp(&proxy->listen, &proxy->address, &why);
    if (proxy->fd < 0)
        say("--listen: %s", text_string(&why));
    text_free(&why);
    if (proxy->fd < 0)
        return STATUS_FAILED;
    if (strcmp(text_string(&proxy->address), text_string(&proxy->route.upstream)) != 0)
        return 0;
    say("--listen and --upstream are the same address; give the proxy a port of its own");
    return STATUS_USAGE;
}

int proxy_prepare(const struct proxy_options *options, struct proxy **proxy)
{
    static struct proxy only;
    only = (struct proxy){*options, .fd = -1, .stop_pipe = {-1, -1}};
    *proxy = &only;
    int status = read_options(&only);
    return status ? status : find_addresses(&only);
}

/* ---- Running ---- */

/* Each client takes two descriptors, and the usual limit is 1,024. */
static size_t make_room(size_t connections, struct text *messages)
{
    const rlim_t others = OTHER_DESCRIPTORS + REFUSED_CONNECTIONS,
                 wanted = 2 * connections + others;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted)
        return connections;
    struct rlimit raised = {wanted < limit.rlim_max ? wanted : limit.rlim_max, limit.rlim_max};
    rlim_t allowed = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    if (allowed == wanted)
        return connections;
    size_t room = allowed > 2 * others ? (allowed - others) / 2 : allowed / 4;
    room = room < connections ? room : connections;
    message_add(messages,
                "warning: the limit on open files leaves room for only %zu connections; raise it "
                "to %zu with `ulimit -n`",
                room, (size_t)wanted);
    return room;
}

static void on_stop(evutil_socket_t fd, short what, void *base)
{
    (void)fd, (void)what;
    event_base_loopexit(base, NULL);
}

static void *serve(void *base)
{
    event_base_dispatch(base);
    return NULL;
}

static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    /* A write that is asked for and then done at once costs no call to epoll_ctl(). */
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool assemble(struct proxy *proxy, const struct client_limits *limits)
{
    struct evhttp *http = evhttp_new(proxy->base);
    struct evconnlistener *listener = evconnlistener_new(
        proxy->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_CLOSE_ON_FREE, 0, proxy->fd);
    if (!http || !listener || !evhttp_bind_listener(http, listener) || pipe(proxy->stop_pipe) != 0)
        return false;
    proxy->fd = -1;
    evhttp_set_allowed_methods(http, METHODS);
    evhttp_set_default_content_type(http, NULL);
    evhttp_set_gencb(http, exchange_begin, &proxy->route);
    proxy->route.clients = clients_new(http, listener, limits);
    proxy->stop = event_new(proxy->base, proxy->stop_pipe[0], EV_READ, on_stop, proxy->base);
    return proxy->route.clients && proxy->stop && event_add(proxy->stop, NULL) == 0;
}

bool proxy_start(struct proxy *proxy, joules_meter *meter, bool quiet, struct text *messages)
{
    const struct proxy_options *options = &proxy->options;
    struct client_limits limits = {make_room(options->most_connections, messages),
                                   options->most_mib << 20,
                                   options->timeout_ns,
                                   options->idle_ns,
                                   proxy->upstream.host,
                                   (uint16_t)strtol(proxy->upstream.port, NULL, 10)};
    proxy->route.meter = meter;
    proxy->route.asks_for_usage = !options->no_usage;
    http_silence();
    proxy->base = new_base();
    proxy->is_running = proxy->base && assemble(proxy, &limits) &&
                        thread_start(&proxy->thread, "joules-proxy", serve, proxy->base);
    if (!proxy->is_running) {
        say("cannot start the proxy: %s", joules_strerror(JOULES_ENOMEM));
        return false;
    }
    /* A port that the system chose cannot be known otherwise. */
    if (!quiet || strtol(proxy->listen.port, NULL, 10) == 0)
        message_add(messages, "proxy at http://%s for http://%s", text_string(&proxy->address),
                    text_string(&proxy->route.upstream));
    return true;
}

void proxy_close(struct proxy *proxy)
{
    if (proxy->is_running) {
        close(proxy->stop_pipe[1]);
        pthread_join(proxy->thread, NULL);
        close(proxy->stop_pipe[0]);
        clients_free(proxy->route.clients);
        event_free(proxy->stop);
        event_base_free(proxy->base);
    }
    if (proxy->fd >= 0)
        close(proxy->fd);
    text_free(&proxy->address);
    text_free(&proxy->route.upstream);
    text_free(&proxy->route.passing);
}
