#include "net/listen.h"

#include "base/os.h"
#include "record/output.h"
#include "sensor/relay_call.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

bool endpoint_parse(const char *address, struct endpoint *endpoint)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    size_t length = colon ? (size_t)(colon - address) : 0, digits = strspn(port, "0123456789");
    bool bracketed = length >= 2 && address[0] == '[' && address[length - 1] == ']';
    if (bracketed) {
        address++;
        length -= 2;
    }
    if (digits == 0 || digits > 5 || port[digits] || strtol(port, NULL, 10) > 65535 ||
        length >= sizeof endpoint->host || strcspn(address, bracketed ? "/" : "/:") < length)
        return false;
    snprintf(endpoint->host, sizeof endpoint->host, "%.*s", (int)length, address);
    snprintf(endpoint->port, sizeof endpoint->port, "%s", port);
    if (length == 0)
        strcpy(endpoint->host, "127.0.0.1");
    return true;
}

static void turn_on(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

/* Returns -1, with errno as it was. */
static int give_up(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* Connections inherit its options. */
static int bind_socket(const struct sockaddr *address, socklen_t length)
{
    int fd = socket_open(address->sa_family);
    if (fd < 0)
        return -1;
    if (address->sa_family != AF_UNIX) {
        turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
        turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    }
    return bind(fd, address, length) == 0 ? fd : give_up(fd);
}

void endpoint_add(struct text *out, const char *host, const char *port)
{
    text_printf(out, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

int listen_tcp(const struct endpoint *endpoint, struct text *bound, struct text *why)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found = NULL;
    int failure = getaddrinfo(endpoint->host, endpoint->port, &hints, &found), fd = -1, error = 0;
    /* Another of the host's addresses would do, but scrapes might reach the port's holder. */
    for (const struct addrinfo *at = found; at && fd < 0 && error != EADDRINUSE; at = at->ai_next) {
        fd = bind_socket(at->ai_addr, at->ai_addrlen);
        if (fd >= 0 && listen(fd, SOMAXCONN) != 0)
            fd = give_up(fd);
        error = errno;
    }
    if (found)
        freeaddrinfo(found);
    if (fd < 0) {
        text_add(why, "cannot listen on ");
        endpoint_add(why, endpoint->host, endpoint->port);
        text_printf(why, ": %s. %s", failure ? gai_strerror(failure) : strerror(error),
                    error == EADDRINUSE || error == EACCES
                        ? "Choose another port, or :0 for any free one."
                        : "Give an address of this machine, or 0.0.0.0 for all of them.");
        return -1;
    }
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char port[sizeof endpoint->port] = "?";
    if (getsockname(fd, (struct sockaddr *)&address, &length) == 0)
        getnameinfo((struct sockaddr *)&address, length, NULL, 0, port, sizeof port,
                    NI_NUMERICSERV);
    endpoint_add(bound, endpoint->host, port);
    return fd;
}

/* What is in the way, if anything still is. */
static const char *clear_path(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0)
        return NULL;
    if (!S_ISSOCK(status.st_mode))
        return "something that is not a socket has that name. Choose another path.";
    struct reply reply = {0};
    int error = relay_call(address, "GET /time", 0, &reply);
    text_free(&reply.bytes);
    if (error != ECONNREFUSED && error != EACCES)
        return "a server is listening there. Stop it, or choose another path.";
    if (error == EACCES || unlink(address->sun_path) != 0)
        return "another user's socket is there. Run as root, or choose another path.";
    return NULL;
}

static int bind_unix(const struct sockaddr_un *address)
{
    /* The mode is set at birth: chmod() would follow a link that someone put in its place. */
    mode_t mask = umask(0022);
    int error = output_make_directories(address->sun_path), fd = -1;
    umask(0117);
    if (!error && (fd = bind_socket((const struct sockaddr *)address, sizeof *address)) < 0)
        error = errno;
    umask(mask);
    errno = error;
    return fd;
}

int listen_unix(const char *path, gid_t group, struct text *why)
{
    struct sockaddr_un address;
    const char *obstacle =
        relay_address(path, &address) != 0
            ? "a socket's path has about 100 bytes at most. Choose a shorter one."
            : clear_path(&address);
    int fd = obstacle ? -1 : bind_unix(&address);
    if (obstacle) {
        text_printf(why, "cannot listen at %s: %s", path, obstacle);
    } else if (fd < 0) {
        text_printf(why, "cannot listen at %s: %s. Run as root, or choose another path.", path,
                    strerror(errno));
    } else if (lchown(path, (uid_t)-1, group) != 0 || listen(fd, SOMAXCONN) != 0) {
        text_printf(why, "cannot open %s to its group: %s. Run as root, or choose another --group.",
                    path, strerror(errno));
        unlink(path);
        fd = give_up(fd);
    }
    return fd;
}
