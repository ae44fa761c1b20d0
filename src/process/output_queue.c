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

static void write_buffer(struct output_queue *queue, size_t length)
{
    for (size_t done = 0, piece; done < length; done += piece) {
        piece = piece_length(queue->sending + done, length - done);
        /* This is noted before the write, which a kill lets finish unless it has to wait. */
        atomic_store(&queue->handed_bytes, done + piece);
        if (!write_all(queue->fd, queue->sending + done, piece))
            atomic_store(&queue->error, errno);
        atomic_store(&queue->progress_ns, joules_now_ns());
    }
}

static void *write_forever(void *argument)
{
    struct output_queue *queue = argument;

    /* With SIGTTOU blocked, a background job could write to a terminal that should stop it. */
    sigset_t background_write;
    sigemptyset(&background_write);
    sigaddset(&background_write, SIGTTOU);
    pthread_sigmask(SIG_UNBLOCK, &background_write, NULL);

    for (;;) {
        unsigned seen = wakeup_count(&queue->work);
        size_t length = atomic_load(&queue->sending_bytes);
        if (length == 0) {
            wakeup_wait(&queue->work, seen, JOULES_FOREVER);
            continue;
        }
        write_buffer(queue, length);
        atomic_store(&queue->sending_bytes, 0);
        wakeup_fd_signal(queue->wakeup);
    }
    return NULL;
}

struct output_queue *output_queues_map(size_t count)
{
    void *queues = mmap(NULL, count * sizeof(struct output_queue), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANON, -1, 0);
    return queues == MAP_FAILED ? NULL : queues;
}

bool output_queue_open(struct output_queue *queue, int fd, const struct wakeup_fd *wakeup)
{
    queue->fd = fd;
    queue->wakeup = wakeup;
    queue->filling = queue->buffers[0];
    queue->sending = queue->buffers[1];
    pthread_t thread;
    return thread_start(&thread, "joules-output", write_forever, queue);
}

void output_queue_salvage(const struct output_queue *queue, int fd)
{
    if (queue->handed_bytes < queue->sending_bytes)
        write_all(fd, queue->sending + queue->handed_bytes,
                  queue->sending_bytes - queue->handed_bytes);
    if (!queue->rearranging)
        write_all(fd, queue->filling, queue->queued_bytes);
}

size_t output_queue_room(const struct output_queue *queue)
{
    return queue->queued_bytes < OUTPUT_QUEUE_BYTES ? OUTPUT_QUEUE_BYTES - queue->queued_bytes : 0;
}

static void insert_at(struct output_queue *queue, size_t position, const char *bytes, size_t length)
{
    char *place = queue->filling + position;
    atomic_store(&queue->rearranging, true);
    memmove(place + length, place, queue->queued_bytes - position);
    memcpy(place, bytes, length);
    queue->queued_bytes += length;
    queue->inserted_bytes += length;
    atomic_store(&queue->rearranging, false);
}

void output_queue_insert(struct output_queue *queue, uint64_t offset, const char *text)
{
    uint64_t position = offset + queue->inserted_bytes - queue->queue_offset;
    size_t length = strlen(text);
    if (position <= queue->queued_bytes && queue->queued_bytes + length <= OUTPUT_BUFFER_BYTES)
        insert_at(queue, position, text, length);
}

bool output_queue_interject(struct output_queue *queue, const char *lines)
{
    size_t length = strlen(lines);
    if (queue->queued_bytes + length >= OUTPUT_BUFFER_BYTES)
        return false;
    insert_at(queue, 0, lines, length);
    if (queue->mid_line)
        insert_at(queue, 0, "\n", 1);
    return true;
}

static size_t sendable_bytes(const struct output_queue *queue, uint64_t offset)
{
    if (offset == UINT64_MAX)
        return queue->queued_bytes;
    uint64_t position = offset + queue->inserted_bytes - queue->queue_offset;
    if (position > queue->queued_bytes)
        return queue->queued_bytes;
    const char *newline = memrchr(queue->filling, '\n', position);
    return newline ? (size_t)(newline + 1 - queue->filling) : 0;
}

void output_queue_send(struct output_queue *queue, uint64_t offset)
{
    size_t length = output_queue_is_busy(queue) ? 0 : sendable_bytes(queue, offset);
    if (length == 0)
        return;
    char *full = queue->filling;
    atomic_store(&queue->rearranging, true);
    queue->filling = queue->sending;
    queue->sending = full;
    queue->queued_bytes -= length;
    queue->queue_offset += length;
    queue->mid_line = full[length - 1] != '\n';
    memcpy(queue->filling, full + length, queue->queued_bytes);

    atomic_store(&queue->progress_ns, joules_now_ns());
    atomic_store(&queue->handed_bytes, 0);
    atomic_store(&queue->sending_bytes, length);
    atomic_store(&queue->rearranging, false);
    wakeup_signal(&queue->work);
}

bool output_queue_has_sent(const struct output_queue *queue, uint64_t offset)
{
    return offset != UINT64_MAX && offset + queue->inserted_bytes < queue->queue_offset;
}

bool output_queue_is_busy(const struct output_queue *queue)
{
    return atomic_load(&queue->sending_bytes) > 0;
}

bool output_queue_is_empty(const struct output_queue *queue)
{
    return queue->queued_bytes == 0 && !output_queue_is_busy(queue);
}
