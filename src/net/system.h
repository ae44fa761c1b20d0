/* From base/os.h, which cannot stand beside libevent's headers: each has a `struct event`. */
#ifndef JOULES_NET_SYSTEM_H
#define JOULES_NET_SYSTEM_H

#include <stdbool.h>

/* Starts a thread that nobody joins, with every signal blocked. */
bool thread_detach(const char *name, void *(*run)(void *), void *argument);

/* The user at the other end of a connection, as the kernel vouches; -1 if unknown. */
long caller_uid(int fd);

#endif
