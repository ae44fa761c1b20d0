#include "sensor/relay_call.h"

#include "base/duration.h"
#include "base/os.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

const char *relay_named(void)
{
    const char *path = secure_getenv("JOULES_SOCKET");
    if (!path || !*path)
        path = secure_getenv("ZEUSD_SOCK_PATH");
    return path && *path ? path : NULL;
}

int relay_address(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length >= sizeof address->sun_path)
        return ENAMETOOLONG;
    memcpy(address->sun_path, path, length);
    return 0;
}

static int receive(int fd, int64_t deadline_ns, struct reply *reply)
{
    for (int error = EAGAIN;;) {
        /* What has come is read even after the deadline, which may have passed during a Ctrl-Z. */
        int64_t left_ns = max_ns(0, deadline_ns - system_clock.now_ns());
        if (poll(&(struct pollfd){fd, POLLIN}, 1, (int)(left_ns / NS_PER_MS)) == 0)
            return ETIMEDOUT;
        char bytes[4096];
        ssize_t count = read(fd, bytes, sizeof bytes);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (count <= 0 && reply->bytes.length == 0)
            return ECONNRESET;
        if (count > 0)
            text_add_bytes(&reply->bytes, bytes, (size_t)count);
        error = reply->bytes.failed ? ENOMEM : reply_parse(reply, count <= 0);
        if (error != EAGAIN)
            return error;
    }
}

static int send_request(int fd, const char *request)
{
    struct text bytes = {0};
    text_printf(&bytes,
                "%s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
                request);
    /* A new connection always has room for so little. */
    int error = bytes.failed                                              ? ENOMEM
                : write_without_signal(fd, bytes.bytes, bytes.length) < 0 ? errno
                                                                          : 0;
    text_free(&bytes);
    return error;
}

int relay_call(const struct sockaddr_un *address, const char *request, int64_t timeout_ns,
               struct reply *reply)
{
    int64_t deadline_ns = system_clock.now_ns() + timeout_ns;
    text_clear(&reply->bytes);
    reply->status = 0;
    reply->body = NULL;
    int fd = socket_open(AF_UNIX);
    if (fd < 0)
        return errno;
    int error = 0;
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0)
        error = errno == EAGAIN ? ETIMEDOUT : errno; /* Its queue of connections is full. */
    if (!error)
        error = send_request(fd, request);
    if (!error)
        error = receive(fd, deadline_ns, reply);
    close(fd);
    return error;
}
