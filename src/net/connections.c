#include "net/connections.h"

#include "base/os.h"
#include "joules.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Several of the largest requests. */
enum { UNREAD_LIMIT = 4 * (HTTP_HEADER_LIMIT + HTTP_BODY_LIMIT) };

struct connection {
    struct bufferevent *stream; /* We hold a reference, so it outlives evhttp's use of it. */
    int64_t heard_ns;           /* When it was opened, or last brought a whole request. */
    long uid;
    bool identified;
};

struct connections {
    struct evconnlistener *listener;
    struct event *review;
    int64_t idle_ns;
    size_t count;
    struct connection list[HTTP_CONNECTION_LIMIT + 1];
};

/* Freeing a stream clears its callbacks. */
static bool is_closed(const struct connection *connection)
{
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(connection->stream, NULL, NULL, &on_event, NULL);
    return !on_event;
}

static void drop(struct connections *connections, size_t index)
{
    struct connection *connection = &connections->list[index];
    if (!is_closed(connection))
        bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    bufferevent_decref(connection->stream);
    *connection = connections->list[--connections->count];
}

static long identify(struct connection *connection)
{
    if (!connection->identified) {
        uid_t uid = 0;
        bool known = socket_peer(bufferevent_getfd(connection->stream), &uid) && uid != (uid_t)-1;
        connection->uid = known ? (long)uid : -1;
        connection->identified = true;
    }
    return connection->uid;
}

static size_t choose_victim(struct connections *connections)
{
    struct connection *list = connections->list;
    size_t victim = 0, most = 0;
    for (size_t i = 0; i < connections->count; i++) {
        size_t held = 0;
        for (size_t other = 0; other < connections->count; other++)
            held += identify(&list[other]) == identify(&list[i]);
        if (held > most || (held == most && list[i].heard_ns < list[victim].heard_ns)) {
            victim = i;
            most = held;
        }
    }
    return victim;
}

static void review(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connections *connections = context;
    int64_t now_ns = joules_now_ns();
    for (size_t i = connections->count; i-- > 0;)
        if (is_closed(&connections->list[i]) ||
            now_ns - connections->list[i].heard_ns > connections->idle_ns)
            drop(connections, i);
    if (connections->count > HTTP_CONNECTION_LIMIT)
        drop(connections, choose_victim(connections));
    evconnlistener_enable(connections->listener);
    int64_t pause_ms = connections->count > 0 ? 250 : 2000;
    event_add(connections->review, &(struct timeval){pause_ms / 1000, pause_ms % 1000 * 1000});
}

/* evhttp goes on reading while a client sends requests and takes no replies. */
static void check_unread(struct evbuffer *unread, const struct evbuffer_cb_info *change,
                         void *stream)
{
    if (change->n_added > 0 && evbuffer_get_length(unread) > UNREAD_LIMIT)
        shutdown(bufferevent_getfd(stream), SHUT_RDWR);
}

/* evhttp gives the stream its socket and callbacks once this returns. */
static struct bufferevent *admit(struct event_base *base, void *context)
{
    struct connections *connections = context;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!stream || connections->count > HTTP_CONNECTION_LIMIT)
        return stream;
    bufferevent_incref(stream);
    evbuffer_add_cb(bufferevent_get_input(stream), check_unread, stream);
    connections->list[connections->count++] = (struct connection){stream, joules_now_ns()};
    if (connections->count > HTTP_CONNECTION_LIMIT)
        evconnlistener_disable(connections->listener);
    event_active(connections->review, EV_TIMEOUT, 0);
    return stream;
}

/* Out of descriptors, the listener would spin. It rests until the next review. */
static void rest(struct evconnlistener *listener, void *http)
{
    (void)http;
    evconnlistener_disable(listener);
}

struct connections *connections_new(struct evhttp *http, struct evconnlistener *listener,
                                    int64_t idle_ns)
{
    struct connections *connections = calloc(1, sizeof *connections);
    if (connections)
        connections->review = evtimer_new(evconnlistener_get_base(listener), review, connections);
    if (!connections || !connections->review) {
        free(connections);
        return NULL;
    }
    connections->listener = listener;
    connections->idle_ns = idle_ns;
    evhttp_set_bevcb(http, admit, connections);
    evconnlistener_set_error_cb(listener, rest);
    event_active(connections->review, EV_TIMEOUT, 0);
    return connections;
}

long connections_note(struct connections *connections, struct evhttp_request *request)
{
    const struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    for (size_t i = 0; i < connections->count; i++)
        if (connections->list[i].stream == stream) {
            connections->list[i].heard_ns = joules_now_ns();
            return identify(&connections->list[i]);
        }
    return -1;
}
