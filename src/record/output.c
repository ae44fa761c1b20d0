#include "record/output.h"

#include "base/os.h"
#include "record/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A reader that takes nothing from a pipe for this long loses the line. */
enum { PIPE_WAIT_MS = 500 };

/* A launcher's value is one part of a name, whatever it holds. */
static void add_part(struct text *path, const char *part)
{
    for (; *part; part++)
        text_add_bytes(path, *part == '/' ? "_" : part, 1);
}

bool output_expand(const char *pattern, struct text *path, struct text *why)
{
    struct identity identity = identity_find();
    for (const char *at = pattern; *at; at++) {
        if (*at != '%') {
            text_add_bytes(path, at, 1);
            continue;
        }
        at++;
        if (*at == 'j' && identity.job) {
            add_part(path, identity.job);
        } else if (*at == 'p' || *at == 'j') {
            text_printf(path, "%ld", (long)getpid());
        } else if (*at == 'h') {
            add_part(path, identity.host);
        } else if (*at == 'r') {
            text_printf(path, "%ld", identity.rank < 0 ? 0 : identity.rank);
        } else if (*at == '%') {
            text_add(path, "%");
        } else {
            text_printf(why,
                        "unknown escape '%%%.1s' in the output '%s'; use %%p (process), %%j (job), "
                        "%%h (host), %%r (rank) or %%%% for a percent sign",
                        at, pattern);
            return false;
        }
    }
    return true;
}

/* Returns 0, or the errno value of the first that could not be made. */
static int make_directories(const char *path)
{
    char *copy = strdup(path);
    int error = copy ? 0 : ENOMEM;
    for (char *slash = copy; !error && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(copy, F_OK) != 0 && mkdir(copy, 0777) != 0 && errno != EEXIST)
            error = errno;
    }
    free(copy);
    return error;
}

/* A line that an earlier writer left unfinished must not swallow our first. */
static void end_last_line(int fd, const char *path)
{
    struct stat status, again;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return;
    int reader = open(path, O_RDONLY | O_CLOEXEC);
    if (reader < 0)
        return;
    char last = '\n';
    /* The pause tells a cut line from one that another process is writing at this moment. */
    if (pread(reader, &last, 1, status.st_size - 1) == 1 && last != '\n' &&
        poll(NULL, 0, 20) == 0 && fstat(fd, &again) == 0 && again.st_size == status.st_size)
        write_without_signal(fd, "\n", 1);
    close(reader);
}

int output_open(const char *path)
{
    /* Without O_NONBLOCK, a FIFO with no reader would hold up the job. */
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int fd = open(path, flags, 0666);
    if (fd < 0 && errno == ENOENT && (errno = make_directories(path)) == 0)
        fd = open(path, flags, 0666);
    if (fd >= 0)
        end_last_line(fd, path);
    return fd;
}

/* Takes back the start of a line, unless another writer has added to the file since. */
static void unwrite(int fd, size_t length)
{
    struct stat status;
    off_t end = lseek(fd, 0, SEEK_CUR);
    if (fstat(fd, &status) != 0 || status.st_size != end || ftruncate(fd, end - (off_t)length) != 0)
        write_without_signal(fd, "\n", 1);
}

int output_write(int fd, const struct text *line)
{
    if (line->failed)
        return ENOMEM;
    for (size_t done = 0; done < line->length;) {
        ssize_t written = write_without_signal(fd, line->bytes + done, line->length - done);
        int error = written < 0 ? errno : written == 0 ? EIO : 0;
        if (!error) {
            done += (size_t)written;
        } else if (error != EINTR &&
                   (error != EAGAIN || poll(&(struct pollfd){fd, POLLOUT}, 1, PIPE_WAIT_MS) == 0)) {
            if (done > 0)
                unwrite(fd, done);
            return error;
        }
    }
    return 0;
}
