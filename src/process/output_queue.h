/*
 * A bounded queue of bytes on their way to one of our streams.
 *
 * A write may block for as long as the reader likes, and the descriptor is shared with other
 * processes, so it cannot be made non-blocking. A thread therefore writes one buffer while the
 * caller fills and edits the other; they swap when the thread is idle.
 *
 * Queues lie in memory that forked processes share, so that the guard can deliver what they hold
 * if joules is killed.
 */
#ifndef JOULES_PROCESS_OUTPUT_QUEUE_H
#define JOULES_PROCESS_OUTPUT_QUEUE_H

#include "base/os.h"
#include "process/wakeup_fd.h"

enum {
    OUTPUT_QUEUE_BYTES = 1 << 20,
    /* A full queue still has room for insertions. */
    OUTPUT_BUFFER_BYTES = OUTPUT_QUEUE_BYTES + (64 << 10),
};

struct output_queue {
    int fd;
    const struct wakeup_fd *wakeup; /* Signalled each time the thread has finished a buffer. */
    char *filling;
    size_t queued_bytes;
    uint64_t queue_offset; /* Of filling[0] among all the bytes so far, insertions included. */
    uint64_t inserted_bytes;
    bool mid_line;           /* The bytes sent so far do not end with a newline. */
    atomic_bool rearranging; /* The queue's bytes are being moved. */

    char *sending;
    atomic_size_t sending_bytes; /* 0 while the thread is idle. */
    atomic_size_t handed_bytes;  /* Those of them that a write has been given. */
    struct wakeup work;
    atomic_int error;            /* The errno of the last write that failed; its bytes are lost. */
    _Atomic int64_t progress_ns; /* When the reader last took something. */

    char buffers[2][OUTPUT_BUFFER_BYTES];
};

/* Empty queues, which last as long as the process. NULL with errno set if memory is short. */
struct output_queue *output_queues_map(size_t count);

/* Starts the thread, which lasts as long too. False if threads are short. */
bool output_queue_open(struct output_queue *queue, int fd, const struct wakeup_fd *wakeup);

/* For another process, once the owner has died: writes what it left, and nothing twice. */
void output_queue_salvage(const struct output_queue *queue, int fd);

/* How many bytes may be added at filling + queued_bytes. */
size_t output_queue_room(const struct output_queue *queue);

/*
 * Offsets count the bytes that were added, without insertions. These must come in order of offset.
 * An insertion is dropped if its place has been sent.
 */
void output_queue_insert(struct output_queue *queue, uint64_t offset, const char *text);

/* Inserts whole lines ahead of the queue, on a new line. False if there is no room for them yet. */
bool output_queue_interject(struct output_queue *queue, const char *lines);

/* If the thread is idle, sends all that precedes the line at `offset`; UINT64_MAX sends it all. */
void output_queue_send(struct output_queue *queue, uint64_t offset);

bool output_queue_has_sent(const struct output_queue *queue, uint64_t offset);
bool output_queue_is_busy(const struct output_queue *queue);
bool output_queue_is_empty(const struct output_queue *queue);

#endif
