/* What the command needs of the operating system, from system_linux.c or system_darwin.c. */
#ifndef JOULES_PROCESS_SYSTEM_H
#define JOULES_PROCESS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

/* Two joined stream sockets that no command inherits. Returns false with errno set. */
bool socket_pair(int ends[2]);

/* Opens the master and then the slave. Returns false with errno set. */
bool pty_open(int ends[2], struct winsize *size);

/* Asks that a pipe hold this much. */
void pipe_widen(int fd, int bytes);

/* Takes the lowest free descriptor with one that can be neither read nor written. */
void descriptor_reserve(void);

/* How long the main thread has run, or waited for a processor where the system counts that. */
int64_t main_thread_awake_ns(void);

/* Changes what ps shows of this process, and overwrites its arguments. */
void process_rename(const char *name);

/* Stores the path of the parent's executable. `path` has PATH_MAX bytes, all zero. */
bool parent_executable(char *path);

#endif
