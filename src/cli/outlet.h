/*
 * A bounded queue of bytes on their way to one of our streams.
 *
 * A write may block for as long as the reader likes, and the descriptor is shared with other
 * processes, so it cannot be made non-blocking. A thread therefore writes one buffer while the
 * caller fills and edits the other; they swap when the thread is idle.
 */
#ifndef JOULES_CLI_OUTLET_H
#define JOULES_CLI_OUTLET_H

#include "base/os.h"

struct outlet {
    int fd;
    int wake_fd; /* An eventfd, raised each time the thread has finished a buffer. */
    char *queue;
    size_t queued_bytes;
    uint64_t queue_offset; /* Of queue[0] among all the bytes so far, insertions included. */
    uint64_t inserted_bytes;
    bool mid_line; /* The bytes sent so far do not end with a newline. */

    char *sending;
    atomic_size_t sending_bytes; /* 0 while the thread is idle. */
    struct event work;
    atomic_int error;            /* The errno of the last write that failed; its bytes are lost. */
    _Atomic int64_t progress_ns; /* When the reader last took something. */
};

/* Starts the thread, which lasts as long as the process. False if memory or threads are short. */
bool outlet_open(struct outlet *outlet, int fd, int wake_fd);

/* How many bytes may be added at queue + queued_bytes. */
size_t outlet_room(const struct outlet *outlet);

/*
 * Offsets count the bytes that were added, without insertions. These must come in order of offset.
 * An insertion is dropped if its place has been sent.
 */
void outlet_insert(struct outlet *outlet, uint64_t offset, const char *text);

/* Inserts whole lines ahead of the queue, on a new line. False if there is no room for them yet. */
bool outlet_interject(struct outlet *outlet, const char *lines);

/* If the thread is idle, sends all that precedes the line at `offset`; UINT64_MAX sends it all. */
void outlet_send(struct outlet *outlet, uint64_t offset);

bool outlet_has_sent(const struct outlet *outlet, uint64_t offset);
bool outlet_is_busy(const struct outlet *outlet);
bool outlet_is_empty(const struct outlet *outlet);

#endif
