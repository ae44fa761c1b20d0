#include "libsystem.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*) */

int __ulock_wait(uint32_t operation, void *address, uint64_t value, uint32_t timeout_us)
{
    struct timespec timeout = {timeout_us / 1000000, timeout_us % 1000000 * 1000L};
    if (operation != 1)
        abort();
    return (int)syscall(SYS_futex, address, FUTEX_WAIT_PRIVATE, (uint32_t)value,
                        timeout_us ? &timeout : NULL);
}

int __ulock_wake(uint32_t operation, void *address, uint64_t value)
{
    if ((operation & 0xFF) != 1 || value != 0)
        abort();
    return (int)syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, operation & 0x100 ? INT_MAX : 1);
}

static char **arguments;

/* glibc gives constructors the arguments of main(). */
__attribute__((constructor)) static void keep_arguments(int argc, char **argv)
{
    arguments = argc > 0 ? argv : NULL;
}

char ***_NSGetArgv(void)
{
    return &arguments;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

uint64_t clock_gettime_nsec_np(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

int getpeereid(int fd, uid_t *uid, gid_t *gid)
{
    struct ucred peer = {0};
    int result = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    *uid = peer.uid;
    *gid = peer.gid;
    return result;
}

/* macOS does not find a zombie. */
static int read_bsdinfo(int pid, struct proc_bsdinfo *info)
{
    char line[1024] = {0};
    snprintf(line, sizeof line, "/proc/%d/stat", pid);
    struct stat owner;
    FILE *file = stat(line, &owner) == 0 ? fopen(line, "re") : NULL;
    const char *at = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    errno = ESRCH;
    if (!at || at[2] == 'Z')
        return 0;
    for (int field = 2; field < 22; field++)
        at += 1 + strcspn(at + 1, " ");
    *info = (struct proc_bsdinfo){owner.st_uid, strtoull(at, NULL, 10)};
    return sizeof *info;
}

int proc_pidinfo(int pid, int flavor, uint64_t argument, void *buffer, int size)
{
    if (flavor == PROC_PIDTBSDINFO)
        return read_bsdinfo(pid, buffer);
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = flavor == PROC_PIDT_SHORTBSDINFO && argument == 0 ? fopen(line, "re") : NULL;
    if (!status)
        return 0;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "PPid:", 5) == 0)
            ((struct proc_bsdshortinfo *)buffer)->pbsi_ppid = (uint32_t)strtoul(line + 5, NULL, 10);
    fclose(status);
    return size;
}

int proc_pidpath(int pid, void *buffer, uint32_t size)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t length = readlink(link, buffer, size - 1);
    return length > 0 ? (int)length : 0;
}
