/* What macOS's headers declare and Linux's do not. `make cross` checks against the real ones. */
#ifndef DARWIN_DOUBLE_LIBSYSTEM_H
#define DARWIN_DOUBLE_LIBSYSTEM_H

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define CLOCK_UPTIME_RAW CLOCK_MONOTONIC
#define pthread_setname_np(name) pthread_setname_np(pthread_self(), name)

/* Linux refuses these, and raises SIGPIPE on the writing thread, where the command blocks it. */
enum { F_SETNOSIGPIPE = 73, F_GETNOSIGPIPE = 74 };

enum { PROC_PIDTBSDINFO = 3, PROC_PIDT_SHORTBSDINFO = 13 };

struct proc_bsdshortinfo {
    uint32_t pbsi_ppid;
};

struct proc_bsdinfo {
    uid_t pbi_ruid;
    uint64_t pbi_start_tvsec, pbi_start_tvusec;
};

uint64_t clock_gettime_nsec_np(clockid_t clock);
int getpeereid(int fd, uid_t *uid, gid_t *gid);
int issetugid(void);
int proc_pidinfo(int pid, int flavor, uint64_t argument, void *buffer, int size);
int proc_pidpath(int pid, void *buffer, uint32_t size);
char ***_NSGetArgv(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

#endif
