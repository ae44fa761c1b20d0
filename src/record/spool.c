#include "record/spool.h"

#include "base/duration.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Unless told otherwise, a flight recorder rewrites no more than this each second. */
#define REWRITTEN_BYTES_PER_S 1e6
#define LEAST_REWRITE_GAP_NS (900 * NS_PER_MS)

struct spool {
    pthread_mutex_t lock;
    struct spool_settings settings;
    char *path; /* Absolute. */
    int fd;     /* For appending. */
    mode_t mode;
    bool finished;
    struct text head;

    char **lines; /* A ring of those that are held. */
    size_t capacity, first, count;
    size_t held_bytes;
    uint64_t unwritten;
    int64_t rewritten_ns;
};

static void drop_first(struct spool *spool)
{
    spool->held_bytes -= strlen(spool->lines[spool->first]);
    free(spool->lines[spool->first]);
    spool->first = (spool->first + 1) % spool->capacity;
    spool->count--;
}

static int write_held(const struct spool *spool, int fd, size_t index)
{
    char *line = spool->lines[(spool->first + index) % spool->capacity];
    return output_write(fd, &(struct text){line, strlen(line)});
}

struct contents {
    const struct spool *spool;
    const struct text *tail;
};

static int write_contents(int fd, const void *context)
{
    const struct contents *contents = context;
    int error = output_write(fd, &contents->spool->head);
    for (size_t i = 0; !error && i < contents->spool->count; i++)
        error = write_held(contents->spool, fd, i);
    return !error && contents->tail ? output_write(fd, contents->tail) : error;
}

static int rewrite(struct spool *spool, const struct text *tail)
{
    return output_replace(spool->path, spool->mode, write_contents,
                          &(struct contents){spool, tail});
}

/* Lines that cannot be appended stay held, for as long as there is room. */
static int flush(struct spool *spool, const struct text *tail)
{
    spool->unwritten = 0;
    if (spool->settings.kept_lines)
        return rewrite(spool, tail);
    for (; spool->count > 0; drop_first(spool)) {
        int error = write_held(spool, spool->fd, 0);
        if (error)
            return error;
    }
    return tail ? output_write(spool->fd, tail) : 0;
}

int spool_open(const char *path, struct spool_settings settings, const struct text *head,
               struct spool **out)
{
    struct spool *spool = *out = calloc(1, sizeof *spool);
    if (!spool)
        return ENOMEM;
    pthread_mutex_init(&spool->lock, NULL);
    spool->settings = settings;
    spool->capacity = settings.kept_lines ? settings.kept_lines : settings.batch_lines;
    spool->fd = output_open(path);
    struct stat status;
    if (spool->fd < 0 || fstat(spool->fd, &status) != 0)
        return errno;
    if (settings.kept_lines && !S_ISREG(status.st_mode))
        return ESPIPE;
    spool->mode = status.st_mode & 0777;
    spool->path = S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
    if (!spool->path)
        spool->path = strdup(path);
    spool->lines = (char **)calloc(spool->capacity + 1, sizeof *spool->lines);
    text_add_bytes(&spool->head, text_string(head), head->length);
    if (!spool->path || !spool->lines || head->failed)
        return ENOMEM;
    return settings.kept_lines ? rewrite(spool, NULL) : output_write(spool->fd, &spool->head);
}

static int hold(struct spool *spool, const struct text *line, int64_t now_ns)
{
    char *copy = line->failed ? NULL : strdup(text_string(line));
    if (!copy)
        return ENOMEM;
    if (spool->count == spool->capacity)
        drop_first(spool);
    spool->lines[(spool->first + spool->count++) % spool->capacity] = copy;
    spool->held_bytes += line->length;
    spool->unwritten++;

    int64_t gap_ns = (int64_t)((double)spool->held_bytes / REWRITTEN_BYTES_PER_S * 1e9);
    if (spool->settings.batch_lines
            ? spool->unwritten < spool->settings.batch_lines
            : now_ns - spool->rewritten_ns < max_ns(gap_ns, LEAST_REWRITE_GAP_NS))
        return 0;
    spool->rewritten_ns = now_ns;
    return flush(spool, NULL);
}

int spool_add(struct spool *spool, const struct text *line, int64_t now_ns)
{
    pthread_mutex_lock(&spool->lock);
    int error = spool->capacity ? hold(spool, line, now_ns) : output_write(spool->fd, line);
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

/* On failure the old file stays in use. */
static int switch_file(struct spool *spool)
{
    int fd = output_open(spool->path);
    if (fd < 0)
        return errno;
    close(spool->fd);
    spool->fd = fd;
    return lseek(fd, 0, SEEK_END) == 0 ? output_write(fd, &spool->head) : 0;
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
    close(spool->fd);
    spool->fd = -1;
    pthread_mutex_unlock(&spool->lock);
    return error;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    while (spool->count > 0)
        drop_first(spool);
    pthread_mutex_destroy(&spool->lock);
    text_free(&spool->head);
    free((void *)spool->lines);
    free(spool->path);
    free(spool);
}
