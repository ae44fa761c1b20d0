#include "process/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns 0, or an errno. */
static int read_entry(pid_t pid, const char *name, struct text *out)
{
    char bytes[4096];
    snprintf(bytes, sizeof bytes, "/proc/%d/%s", (int)pid, name);
    int fd = open(bytes, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? ESRCH : errno;
    ssize_t count = 0;
    while ((count = read(fd, bytes, sizeof bytes)) > 0)
        text_add_bytes(out, bytes, (size_t)count);
    int error = count < 0 ? errno : out->failed ? ENOMEM : 0;
    close(fd);
    return error;
}

/* By its number in proc(5). The second field, the name, may hold anything. */
static const char *stat_field(const struct text *stat, int number)
{
    const char *at = strrchr(text_string(stat), ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

int inspect_start(pid_t pid, uint64_t *start_mark)
{
    enum { STATE = 3, THREADS = 20, START_TIME = 22 };
    struct text stat = {0};
    int error = read_entry(pid, "stat", &stat);
    *start_mark = strtoull(stat_field(&stat, START_TIME), NULL, 10);
    /* A process whose first thread has ended looks like a zombie while the others work on. */
    if (!error && strchr("ZX", *stat_field(&stat, STATE)) &&
        strtol(stat_field(&stat, THREADS), NULL, 10) <= 1)
        error = ESRCH;
    text_free(&stat);
    return error;
}

bool inspect_facts(pid_t pid, struct process_facts *facts)
{
    struct text status = {0};
    read_entry(pid, "status", &status);
    const char *uid = strstr(text_string(&status), "\nUid:");
    const char *leader = strstr(text_string(&status), "\nTgid:");
    if (uid && leader)
        *facts = (struct process_facts){(uid_t)strtoul(uid + strlen("\nUid:"), NULL, 10),
                                        (pid_t)strtol(leader + strlen("\nTgid:"), NULL, 10)};
    text_free(&status);
    return uid && leader;
}

void inspect_arguments(pid_t pid, struct text *out)
{
    read_entry(pid, "cmdline", out);
}
