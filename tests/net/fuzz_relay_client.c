/*
 * The input is a relay's replies, with a form feed between them. It stands in for the socket, and
 * the client goes through discovery, readings and a control.
 */
#include "base/duration.h"
#include "sensor/relay_call.h"
#include "sensor/relay_control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *unread, *end;

static void check(bool holds)
{
    if (!holds)
        abort();
}

const char *relay_named(void)
{
    return "/nonexistent/relay.sock";
}

int relay_address(const char *path, struct sockaddr_un *address)
{
    (void)path;
    *address = (struct sockaddr_un){0};
    return 0;
}

/* Each reply comes in two pieces. */
int relay_call(const struct sockaddr_un *address, const char *request, int64_t timeout_ns,
               struct reply *reply)
{
    (void)address, (void)timeout_ns;
    check(strcspn(request, "\r\n") == strlen(request));
    text_free(&reply->bytes);
    *reply = (struct reply){0};
    if (unread >= end)
        return ECONNREFUSED;
    const char *bytes = unread, *feed = memchr(bytes, '\f', (size_t)(end - bytes));
    size_t length = (size_t)((feed ? feed : end) - bytes);
    unread = feed ? feed + 1 : end;
    text_add_bytes(&reply->bytes, bytes, length / 2);
    int error = reply_parse(reply, false);
    if (error == EAGAIN) {
        text_add_bytes(&reply->bytes, bytes + length / 2, length - length / 2);
        error = reply_parse(reply, true);
    }
    check(error == 0 ? reply->body != NULL : error == EBADMSG && !reply->body);
    return error;
}

static void read_channels(void)
{
    struct discovery found = {.sysfs_root = "/nonexistent"};
    void *state = relay_sensor.open(&found);
    /* It has channels, or says why not. */
    check(state ? found.channel_count > 0 : !found.channel_count && notices_at(&found.notices, 0));
    for (size_t i = 0; i < found.channel_count; i++) {
        for (size_t other = 0; other < i; other++)
            check(strcmp(found.channels[i].id, found.channels[other].id) != 0);
        uint64_t ticks = 0;
        for (int round = 0; round < 2; round++)
            relay_sensor.read_counter(state, found.channels[i].handle, 0, &ticks);
    }
    relay_sensor.close(state);
    notices_free(&found.notices);
    free(found.channels);
}

static void set_control(size_t choice)
{
    struct channel gpu = {.pci_address = "0000:3b:00.0"};
    struct text why = {0};
    int error = relay_write_control(&gpu, choice % 4, &(joules_range){1, 1}, &why);
    check((error != 0) == (why.length > 0));
    check(!strchr(text_string(&why), '\033'));
    text_free(&why);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    end = (const char *)data + size;
    unread = (const char *)data;
    read_channels();
    unread = (const char *)data;
    set_control(size);
    return 0;
}
