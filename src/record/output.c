#include "record/output.h"

#include "base/os.h"
#include "record/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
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

int output_make_directories(const char *path)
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

enum { START_BYTES = 4096 };

bool output_names(const char *path, int fd)
{
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(fd, &opened) == 0 && !S_ISCHR(named.st_mode) &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

int output_stream_named(const char *path)
{
    return output_names(path, STDOUT_FILENO)   ? STDOUT_FILENO
           : output_names(path, STDERR_FILENO) ? STDERR_FILENO
                                               : 0;
}

/*
 * False if there is nothing to lose. Only a regular file is read, since reading a pipe would take
 * its bytes.
 */
static bool read_start(const char *path, char start[START_BYTES])
{
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t count = fd < 0 ? 0 : read(fd, start, START_BYTES - 1);
    start[count > 0 ? count : 0] = '\0';
    if (fd >= 0)
        close(fd);
    return count > (ssize_t)strspn(start, " \t\r\n");
}

/* A record's first row may have been cut short, or follow a job's own output. */
static bool is_record(const char *start)
{
    static const char opening[] = "{\"type\":\"session_start\"";
    size_t length = strcspn(start, "\n");
    if (length > 0 &&
        strncmp(start, opening, length < strlen(opening) ? length : strlen(opening)) == 0 &&
        (length > 1 || !start[length]))
        return true;
    for (const char *line = start; *line; line += length) {
        line += strspn(line, "\r\n\xEF\xBB\xBF");
        length = strcspn(line, "\n");
        if (*line == '{' && memmem(line, length, "\"type\"", strlen("\"type\"")) &&
            memmem(line, length, "\"run_id\"", strlen("\"run_id\"")))
            return strncmp(start, "{\"traceEvents\"", strlen("{\"traceEvents\"")) != 0;
    }
    return false;
}

bool output_may_replace(const char *path, struct file_kind kind, struct text *why)
{
    char start[START_BYTES];
    if (!read_start(path, start))
        return true;
    const char *suffix = strrchr(path, '.');
    bool holds_record = is_record(start);
    if (!holds_record && ((suffix && strcasecmp(suffix, kind.suffix) == 0) ||
                          strncmp(start, kind.start, strlen(kind.start)) == 0))
        return true;
    text_printf(why, "'%s' is %s, and would be lost; name a new file after the option", path,
                holds_record ? "a record" : "another kind of file");
    return false;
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

/* Opened anew, a stream that is a file would be written over, and a socket would be refused. */
static int share_stream(const char *path)
{
    int fd = strcmp(path, "/dev/stderr") == 0   ? STDERR_FILENO
             : strcmp(path, "/dev/stdout") == 0 ? STDOUT_FILENO
                                                : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode)))
        return -1;
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int output_open(const char *path)
{
    int shared = share_stream(path);
    if (shared >= 0)
        return shared;
    /* As in `--output train.py`, where the record's name was forgotten. */
    char start[START_BYTES];
    if (read_start(path, start) && !is_record(start) && !output_stream_named(path)) {
        errno = EEXIST;
        return -1;
    }
    /* Without O_NONBLOCK, a FIFO with no reader would hold up the job. */
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int fd = open(path, flags, 0666);
    if (fd < 0 && errno == ENOENT && (errno = output_make_directories(path)) == 0)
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

int output_draft(const char *path, mode_t mode, struct text *draft)
{
    text_printf(draft, "%s.XXXXXX", path);
    int fd = draft->failed ? -1 : mkostemp(draft->bytes, O_CLOEXEC);
    if (fd >= 0)
        (void)fchmod(fd, mode);
    return fd;
}

int output_finish_draft(const struct text *draft, const char *path, int error)
{
    if (!error && rename(text_string(draft), path) != 0)
        error = errno;
    if (error)
        unlink(text_string(draft));
    return error;
}

int output_replace(const char *path, mode_t mode, int (*fill)(int fd, const void *context),
                   const void *context)
{
    struct text draft = {0};
    int fd = output_draft(path, mode, &draft);
    int error = fd < 0 ? errno : fill(fd, context);
    if (fd >= 0) {
        if (!error && fsync(fd) != 0)
            error = errno;
        error = output_finish_draft(&draft, path, error);
        close(fd);
    }
    text_free(&draft);
    return error;
}
