#include "record/spool.h"

#include "base/descriptor.h"
#include "record/flight_recorder.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_EARLIER_BYTES = 1000000 };

struct spool {
    pthread_mutex_t lock;
    struct spool_settings settings;
    char *path;                    /* Absolute. */
    bool is_named;                 /* The path is a regular file's, not one such as /dev/fd/3. */
    struct descriptor file;        /* For appending. */
    struct text earlier, moved_to; /* What a flight recorder found in its file. */
    bool finished;
    struct text head;
    struct flight_recorder held; /* Of struct held_line. Its capacity is 0 if none are held. */
};

struct held_line {
    struct flight_entry entry;
    char bytes[];
};

static struct text text_of(struct flight_entry *entry)
{
    return (struct text){((struct held_line *)entry)->bytes, entry->bytes};
}

/*
 * Runs that append share a file, but a flight recorder would drop their rows, so it must be alone.
 * Where the file system has no locks, all are let in.
 */
static int claim(const struct spool *spool, int fd)
{
    int kind = spool->settings.kept_lines ? LOCK_EX : LOCK_SH;
    return spool->is_named && flock(fd, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK ? EBUSY : 0;
}

static int write_contents(const struct spool *spool, int fd, const struct text *tail)
{
    int error = output_write(fd, &spool->earlier);
    if (!error)
        error = output_write(fd, &spool->head);
    for (struct flight_entry *entry = spool->held.oldest; !error && entry; entry = entry->next) {
        struct text line = text_of(entry);
        error = output_write(fd, &line);
    }
    if (!error && tail)
        error = output_write(fd, tail);
    return error || fsync(fd) == 0 ? error : errno;
}

/* A lock outlives its descriptor in a forked child, unless it is given up. */
static void close_file(struct descriptor *file)
{
    if (descriptor_is_ours(file))
        flock(file->fd, LOCK_UN);
    descriptor_close(file);
}

static int rewrite(struct spool *spool, const struct text *tail)
{
    struct stat status;
    if (stat(spool->path, &status) == 0 ? status.st_size == 0 : errno == ENOENT)
        text_free(&spool->earlier); /* The file was rotated, and its earlier rows went with it. */
    struct text draft = {0};
    struct descriptor file =
        descriptor_keep(output_draft(spool->path, spool->file.mode & 0777, &draft));
    int error = file.fd < 0 ? errno : 0;
    if (file.fd >= 0) {
        claim(spool, file.fd);
        error = output_finish_draft(&draft, spool->path, write_contents(spool, file.fd, tail));
        close_file(error ? &file : &spool->file);
        if (!error)
            spool->file = file;
    }
    text_free(&draft);
    return error;
}

/* On failure the old file stays in use. */
static int switch_file(struct spool *spool)
{
    struct descriptor file = descriptor_keep(output_open(spool->path));
    if (file.fd < 0)
        return errno;
    bool is_same = file.device == spool->file.device && file.inode == spool->file.inode;
    if (!is_same && !spool->is_named && !descriptor_is_ours(&spool->file)) {
        descriptor_close(&file);
        return EBADF;
    }
    if (file.fd != spool->file.fd)
        close_file(&spool->file);
    spool->file = file;
    claim(spool, file.fd);
    return lseek(file.fd, 0, SEEK_END) == 0 ? output_write(file.fd, &spool->head) : 0;
}

static int append(struct spool *spool, const struct text *line)
{
    int error = spool->finished ? EBADF : descriptor_is_ours(&spool->file) ? 0 : switch_file(spool);
    return error ? error : output_write(spool->file.fd, line);
}

/* Lines that cannot be appended stay held, for as long as there is room. */
static int flush(struct spool *spool, const struct text *tail)
{
    spool->held.unwritten = 0;
    if (spool->settings.kept_lines)
        return rewrite(spool, tail);
    for (; spool->held.oldest; flight_recorder_drop_oldest(&spool->held)) {
        struct text line = text_of(spool->held.oldest);
        int error = append(spool, &line);
        if (error)
            return error;
    }
    return tail ? append(spool, tail) : 0;
}

/* From run.jsonl to run.1.jsonl, or the next such name that is free. */
static int move_earlier(struct spool *spool)
{
    const char *path = spool->path, *dot = strrchr(strrchr(path, '/'), '.');
    int stem = (int)(dot ? (size_t)(dot - path) : strlen(path)), fd = -1;
    for (unsigned number = 1; fd < 0; number++) {
        text_clear(&spool->moved_to);
        text_printf(&spool->moved_to, "%.*s.%u%s", stem, path, number, path + stem);
        fd = open(text_string(&spool->moved_to), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 && errno != EEXIST)
            return errno;
    }
    close(fd);
    return rename(path, text_string(&spool->moved_to)) == 0 ? 0 : errno;
}

static int keep_earlier(struct spool *spool)
{
    FILE *file = fopen(spool->path, "re");
    if (!file)
        return errno;
    char block[4096];
    while (spool->earlier.length <= MOST_EARLIER_BYTES && !feof(file) && !ferror(file))
        text_add_bytes(&spool->earlier, block, fread(block, 1, sizeof block, file));
    int error = ferror(file) ? EIO : spool->earlier.failed ? ENOMEM : 0;
    fclose(file);
    if (error || spool->earlier.length <= MOST_EARLIER_BYTES)
        return error;
    text_free(&spool->earlier);
    return move_earlier(spool);
}

int spool_open(const char *path, struct spool_settings settings, const struct text *head,
               struct spool **out)
{
    struct spool *spool = *out = calloc(1, sizeof *spool);
    if (!spool)
        return ENOMEM;
    pthread_mutex_init(&spool->lock, NULL);
    spool->settings = settings;
    spool->held.capacity = settings.kept_lines ? settings.kept_lines : settings.batch_lines;
    spool->held.batch = settings.batch_lines;
    spool->file = descriptor_keep(output_open(path));
    if (spool->file.fd < 0)
        return errno;
    spool->path = S_ISREG(spool->file.mode) ? realpath(path, NULL) : NULL;
    spool->is_named = spool->path != NULL;
    if (settings.kept_lines && (!spool->is_named || output_stream_named(path)))
        return ESPIPE;
    /* A file that has lost its name already was replaced by a flight recorder. */
    if (claim(spool, spool->file.fd) != 0 ||
        (spool->is_named && !output_names(spool->path, spool->file.fd)))
        return EBUSY;
    if (!spool->path)
        spool->path = strdup(path);
    text_add_bytes(&spool->head, text_string(head), head->length);
    if (!spool->path || head->failed)
        return ENOMEM;
    if (!settings.kept_lines)
        return append(spool, &spool->head);
    int error = keep_earlier(spool);
    return error ? error : rewrite(spool, NULL);
}

const char *spool_moved_to(const struct spool *spool)
{
    return spool->moved_to.bytes;
}

const char *spool_path(const struct spool *spool)
{
    return spool->path;
}

static int hold(struct spool *spool, const struct text *line, int64_t now_ns)
{
    struct held_line *copy = line->failed ? NULL : malloc(sizeof *copy + line->length);
    if (!copy)
        return ENOMEM;
    memcpy(copy->bytes, text_string(line), line->length);
    copy->entry.bytes = line->length;
    flight_recorder_add(&spool->held, &copy->entry);
    return flight_recorder_take_due(&spool->held, spool->earlier.length, now_ns)
               ? flush(spool, NULL)
               : 0;
}

int spool_add(struct spool *spool, const struct text *line, int64_t now_ns)
{
    pthread_mutex_lock(&spool->lock);
    int error = spool->held.capacity ? hold(spool, line, now_ns) : append(spool, line);
    pthread_mutex_unlock(&spool->lock);
    return error;
}

int spool_flush(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    int error = flush(spool, NULL);
    pthread_mutex_unlock(&spool->lock);
    return error;
}

int spool_reopen(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    int error = spool->finished ? 0 : flush(spool, NULL);
    if (!spool->finished && !spool->settings.kept_lines)
        error = switch_file(spool);
    pthread_mutex_unlock(&spool->lock);
    return error;
}

int spool_finish(struct spool *spool, const struct text *tail)
{
    pthread_mutex_lock(&spool->lock);
    int error = flush(spool, tail);
    spool->finished = true;
    close_file(&spool->file);
    pthread_mutex_unlock(&spool->lock);
    return error;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    close_file(&spool->file);
    while (spool->held.oldest)
        flight_recorder_drop_oldest(&spool->held);
    pthread_mutex_destroy(&spool->lock);
    text_free(&spool->head);
    text_free(&spool->earlier);
    text_free(&spool->moved_to);
    free(spool->path);
    free(spool);
}
