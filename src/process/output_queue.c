#include "process/output_queue.h"

#include "render/message.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

enum { WRITE_BYTES = 64 << 10 };

/* Whole lines where possible, since other processes may be writing to the same place. */
static size_t piece_length(const char *bytes, size_t length)
{
    if (length <= WRITE_BYTES)
        return length;
    const char *newline = memrchr(bytes, '\n', WRITE_BYTES);
    return newline ? (size_t)(newline + 1 - bytes) : WRITE_BYTES;
}

static void write_buffer(struct outlet *outlet, size_t length)
{
    for (size_t done = 0, piece; done < length; done += piece) {
        piece = piece_length(outlet->sending + done, length - done);
        /* Noted first, since a kill lets a write finish unless it has to wait. */
        atomic_store(&outlet->handed_bytes, done + piece);
        if (!write_all(outlet->fd, outlet->sending + done, piece))
            atomic_store(&outlet->error, errno);
        atomic_store(&outlet->progress_ns, joules_now_ns());
    }
}

static void *write_forever(void *argument)
{
    struct outlet *outlet = argument;

    /* Blocked, it would let a background job write to a terminal that is set to stop such jobs. */
    sigset_t background_write;
    sigemptyset(&background_write);
    sigaddset(&background_write, SIGTTOU);
    pthread_sigmask(SIG_UNBLOCK, &background_write, NULL);

    for (;;) {
        unsigned seen = wakeup_count(&outlet->work);
        size_t length = atomic_load(&outlet->sending_bytes);
        if (length == 0) {
            wakeup_wait(&outlet->work, seen, JOULES_FOREVER);
            continue;
        }
        write_buffer(outlet, length);
        atomic_store(&outlet->sending_bytes, 0);
        bell_ring(outlet->bell);
    }
    return NULL;
}

struct outlet *outlets_map(size_t count)
{
    void *outlets = mmap(NULL, count * sizeof(struct outlet), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANON, -1, 0);
    return outlets == MAP_FAILED ? NULL : outlets;
}

bool outlet_open(struct outlet *outlet, int fd, const struct bell *bell)
{
    outlet->fd = fd;
    outlet->bell = bell;
    outlet->queue = outlet->buffers[0];
    outlet->sending = outlet->buffers[1];
    pthread_t thread;
    return thread_start(&thread, "joules-output", write_forever, outlet);
}

void outlet_salvage(const struct outlet *outlet, int fd)
{
    if (outlet->handed_bytes < outlet->sending_bytes)
        write_all(fd, outlet->sending + outlet->handed_bytes,
                  outlet->sending_bytes - outlet->handed_bytes);
    if (!outlet->rearranging)
        write_all(fd, outlet->queue, outlet->queued_bytes);
}

size_t outlet_room(const struct outlet *outlet)
{
    return outlet->queued_bytes < OUTLET_QUEUE_BYTES ? OUTLET_QUEUE_BYTES - outlet->queued_bytes
                                                     : 0;
}

static void insert_at(struct outlet *outlet, size_t position, const char *bytes, size_t length)
{
    char *place = outlet->queue + position;
    atomic_store(&outlet->rearranging, true);
    memmove(place + length, place, outlet->queued_bytes - position);
    memcpy(place, bytes, length);
    outlet->queued_bytes += length;
    outlet->inserted_bytes += length;
    atomic_store(&outlet->rearranging, false);
}

void outlet_insert(struct outlet *outlet, uint64_t offset, const char *text)
{
    uint64_t position = offset + outlet->inserted_bytes - outlet->queue_offset;
    size_t length = strlen(text);
    if (position <= outlet->queued_bytes && outlet->queued_bytes + length <= OUTLET_BUFFER_BYTES)
        insert_at(outlet, position, text, length);
}

bool outlet_interject(struct outlet *outlet, const char *lines)
{
    size_t length = strlen(lines);
    if (outlet->queued_bytes + length >= OUTLET_BUFFER_BYTES)
        return false;
    insert_at(outlet, 0, lines, length);
    if (outlet->mid_line)
        insert_at(outlet, 0, "\n", 1);
    return true;
}

static size_t sendable_bytes(const struct outlet *outlet, uint64_t offset)
{
    if (offset == UINT64_MAX)
        return outlet->queued_bytes;
    uint64_t position = offset + outlet->inserted_bytes - outlet->queue_offset;
    if (position > outlet->queued_bytes)
        return outlet->queued_bytes;
    const char *newline = memrchr(outlet->queue, '\n', position);
    return newline ? (size_t)(newline + 1 - outlet->queue) : 0;
}

void outlet_send(struct outlet *outlet, uint64_t offset)
{
    size_t length = outlet_is_busy(outlet) ? 0 : sendable_bytes(outlet, offset);
    if (length == 0)
        return;
    char *full = outlet->queue;
    atomic_store(&outlet->rearranging, true);
    outlet->queue = outlet->sending;
    outlet->sending = full;
    outlet->queued_bytes -= length;
    outlet->queue_offset += length;
    outlet->mid_line = full[length - 1] != '\n';
    memcpy(outlet->queue, full + length, outlet->queued_bytes);

    atomic_store(&outlet->progress_ns, joules_now_ns());
    atomic_store(&outlet->handed_bytes, 0);
    atomic_store(&outlet->sending_bytes, length);
    atomic_store(&outlet->rearranging, false);
    wakeup_signal(&outlet->work);
}

bool outlet_has_sent(const struct outlet *outlet, uint64_t offset)
{
    return offset != UINT64_MAX && offset + outlet->inserted_bytes < outlet->queue_offset;
}

bool outlet_is_busy(const struct outlet *outlet)
{
    return atomic_load(&outlet->sending_bytes) > 0;
}

bool outlet_is_empty(const struct outlet *outlet)
{
    return outlet->queued_bytes == 0 && !outlet_is_busy(outlet);
}
