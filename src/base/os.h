/* What the library needs of the operating system beyond POSIX, from os_linux.c or os_darwin.c. */
#ifndef JOULES_BASE_OS_H
#define JOULES_BASE_OS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Time enters the meter only through one of these. */
struct clock {
    int64_t (*now_ns)(void);
    int64_t (*wall_ns)(void);
};

extern const struct clock system_clock;

/*
 * Wakes threads without a lock, so that a workload's thread never waits for one of ours. A waiter
 * reads the count, checks its condition, then waits for the count to move.
 */
struct wakeup {
    atomic_uint count;
};

unsigned wakeup_count(struct wakeup *wakeup);
void wakeup_signal(struct wakeup *wakeup);
/* Returns once the count has left `seen` or the system clock has reached the deadline, or early. */
void wakeup_wait(struct wakeup *wakeup, unsigned seen, int64_t deadline_ns);
/* Waits until `flag` is set, or until the deadline. Returns the flag. */
bool wakeup_wait_for(struct wakeup *wakeup, const atomic_bool *flag, int64_t deadline_ns);

/* Returns once the system clock has reached the deadline. */
void sleep_until_ns(int64_t deadline_ns);

/* Starts a thread with every signal blocked: the host program's signals are not ours to take. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
bool thread_start_unnamed(pthread_t *thread, void *(*run)(void *), void *argument);
/* As thread_start(), for a thread that nobody joins. */
bool thread_start_detached(const char *name, void *(*run)(void *), void *argument);

/* write(), except that a closed pipe or a file size limit is only an error, never a signal. */
ssize_t write_without_signal(int fd, const void *bytes, size_t length);

/* A stream socket that never blocks, and that no child inherits. -1 with errno set. */
int socket_open(int domain);

/* Makes a library's socket like ours: no child inherits it, and it signals no other thread. */
void socket_adopt(int fd);

/* The user at the other end of a Unix socket. */
bool socket_peer(int fd, uid_t *uid);

/* -1 if the process cannot be seen. */
pid_t process_parent(pid_t pid);

enum kinship { KIN_OURS, KIN_OTHER, KIN_UNKNOWN };

/* Ours are this process, its descendants, and orphans that are left in its process group. */
enum kinship process_kinship(pid_t pid);

/* The same for another process's. Orphans count only if it leads their group. */
enum kinship process_kinship_to(pid_t root, pid_t pid);

/* Counts the fork() calls that led to this process, once fork_watch() has been called. */
extern atomic_uint fork_generation;
void fork_watch(void);

#endif
