#include "process/follow.h"

#include "base/duration.h"
#include "render/message.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long to read what is already written, once the job has ended. */
#define CATCH_UP_NS (100 * NS_PER_MS)
/* The log is polled, because inotify hears nothing of writes from other nodes. */
#define POLL_NS (5 * NS_PER_MS)

enum { READ_BYTES = 256 << 10, TAIL_BYTES = 64 };

struct log {
    const char *path;
    struct job *job;
    struct step_accounting *accounting;
    int fd; /* -1 until the file has appeared. */
    struct stat identity;
    bool is_stderr;
    off_t offset;
    int64_t written_after_ns; /* When we last read to the end. */
    bool at_end;
    /* The bytes before the offset. They change if the file is truncated, even if it has regrown. */
    char tail[TAIL_BYTES];
    size_t tail_bytes;
    bool mid_line; /* We joined in the middle of a line, whose rest could pass for anything. */
};

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void restart(struct log *log)
{
    if (log->offset > 0)
        accounting_feed(log->accounting, STEP_STDOUT, "\n", 1, log->written_after_ns);
    log->offset = 0;
    log->tail_bytes = 0;
    log->mid_line = false;
}

/* Returns 0, or an errno. */
static int open_file(struct log *log)
{
    int fd = open(log->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return errno;
    struct stat identity, errors;
    if (fstat(fd, &identity) != 0 || !S_ISREG(identity.st_mode)) {
        close(fd);
        return ESPIPE;
    }
    if (log->fd >= 0)
        close(log->fd);
    log->fd = fd;
    log->identity = identity;
    log->is_stderr = fstat(STDERR_FILENO, &errors) == 0 && same_file(&errors, &identity);
    restart(log);
    return 0;
}

/* What the log holds already was written at unknown times. */
static void skip_history(struct log *log)
{
    off_t size = log->identity.st_size;
    size_t length = size < TAIL_BYTES ? (size_t)size : TAIL_BYTES;
    if (length == 0 || pread(log->fd, log->tail, length, size - (off_t)length) != (ssize_t)length)
        return;
    log->offset = size;
    log->tail_bytes = length;
    log->mid_line = log->tail[length - 1] != '\n';
}

static void feed(struct log *log, const char *bytes, size_t length)
{
    size_t skipped = 0;
    while (log->mid_line && skipped < length && bytes[skipped] != '\n' && bytes[skipped] != '\r')
        skipped++;
    log->mid_line = skipped == length;
    accounting_feed(log->accounting, STEP_STDOUT, bytes + skipped, length - skipped,
                    log->written_after_ns);
}

/* True if there may be more at once. */
static bool read_file(struct log *log)
{
    static char bytes[READ_BYTES];
    size_t known = log->tail_bytes;
    ssize_t count = pread(log->fd, bytes, sizeof bytes, log->offset - (off_t)known);
    if (count < 0)
        return false;
    size_t length = (size_t)count;
    if (length < known || memcmp(bytes, log->tail, known) != 0) {
        restart(log);
        return true;
    }
    log->at_end = length < sizeof bytes;
    if (length == known)
        return false;
    feed(log, bytes + known, length - known);
    log->offset += (off_t)(length - known);
    log->tail_bytes = length < TAIL_BYTES ? length : TAIL_BYTES;
    memcpy(log->tail, bytes + length - log->tail_bytes, log->tail_bytes);
    return true;
}

/* A file that was rotated away is read to its end before its successor. */
static bool read_log(struct log *log)
{
    int64_t now_ns = joules_now_ns();
    struct stat current;
    bool replaced =
        stat(log->path, &current) == 0 && (log->fd < 0 || !same_file(&current, &log->identity));
    log->at_end = false;
    bool more = (log->fd >= 0 && read_file(log)) || (replaced && open_file(log) == 0);
    if (!more || (log->at_end && !replaced))
        log->written_after_ns = now_ns;
    return more;
}

static void show_step(void *context, const struct step_marker *marker, const char *suffix)
{
    struct log *log = context;
    struct text *messages = job_messages(log->job);
    /* These lines must not be read back from the log as steps, nor pile up if nobody reads them. */
    if (!log->is_stderr && messages->length < PIPE_BUF / 2)
        message_add(messages, "step %" PRId64 "%s", marker->number, suffix);
}

static void take_turn(void *context, struct job_turn *turn)
{
    struct log *log = context;
    bool more = read_log(log);
    accounting_update(log->accounting);
    turn->next_ns = more ? 0 : joules_now_ns() + POLL_NS;
}

bool follow_run(struct job *job, struct step_accounting *accounting, const char *path)
{
    /* The accounting's callback outlives this call. */
    static struct log log;
    log = (struct log){path, job, accounting, .fd = -1};
    int error = open_file(&log);
    if (error != 0 && error != ENOENT) {
        say("cannot follow %s: %s", path,
            error == ESPIPE ? "it is not a regular file" : strerror(error));
        return false;
    }
    if (!job_open(job, NULL))
        return false;
    if (error == 0 && fstat(log.fd, &log.identity) == 0)
        skip_history(&log);

    job_start_accounting(
        job, accounting,
        (struct step_display){show_step, &log,
                              .burst_fix = "make it flush the log after each line"});
    if (!job_has_command(job) && !job_is_quiet(job))
        message_add(job_messages(job), "%s %s; Ctrl-C ends the measurement",
                    error == 0 ? "following" : "waiting for", path);
    job_run(job, &(struct job_hooks){take_turn}, &log);

    int64_t deadline_ns = joules_now_ns() + CATCH_UP_NS;
    while (read_log(&log) && joules_now_ns() < deadline_ns)
        continue;
    accounting_finish(accounting);
    job_stop(job);
    if (log.fd < 0)
        message_add(job_messages(job), "warning: %s never appeared as a readable file", path);
    return true;
}
