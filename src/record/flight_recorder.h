/*
 * Holds the newest entries of a recording, and says when its file is due to be written. What an
 * entry is, and how the file is laid out, is up to the owner, which also does any locking.
 */
#ifndef JOULES_RECORD_FLIGHT_RECORDER_H
#define JOULES_RECORD_FLIGHT_RECORDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of an entry, which is a block from malloc(). */
struct flight_entry {
    struct flight_entry *next;
    size_t bytes; /* In the file; needed only if `batch` is 0. */
};

/* The owner sets the first four members, and zeroes the rest. */
struct flight_recorder {
    uint64_t capacity;
    uint64_t batch; /* Entries between writes; 0 for as often as is cheap. */
    void (*before_drop)(void *context, struct flight_entry *entry); /* Or NULL. */
    void *context;

    struct flight_entry *oldest, *newest;
    uint64_t count, unwritten;
    size_t bytes;
    int64_t written_ns;
};

/* Takes the entry over, and drops the oldest if there are then too many. */
void flight_recorder_add(struct flight_recorder *recorder, struct flight_entry *entry);

void flight_recorder_drop_oldest(struct flight_recorder *recorder);

/* If true, the owner writes the file now. `other_bytes` is what it holds besides the entries. */
bool flight_recorder_take_due(struct flight_recorder *recorder, size_t other_bytes, int64_t now_ns);

#endif
