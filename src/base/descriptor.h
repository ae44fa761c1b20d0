/*
 * A file that the library keeps open. The host program may close every descriptor, as daemons do,
 * and its next file then takes the number; so the file is recognised before each use.
 */
#ifndef JOULES_BASE_DESCRIPTOR_H
#define JOULES_BASE_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/types.h>

struct descriptor {
    int fd; /* -1 if there is none. */
    dev_t device;
    ino_t inode;
    mode_t mode;
};

/* Takes `fd`, which may be -1, and may give it another number. */
struct descriptor descriptor_keep(int fd);

bool descriptor_is_ours(const struct descriptor *descriptor);

/* Leaves the number alone if it has become another file's. */
void descriptor_close(struct descriptor *descriptor);

#endif
