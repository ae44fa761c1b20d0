#include "record/read/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An open file stays the same file when a flight recorder replaces it. macOS allows 256. */
enum { KEPT_OPEN = 128, FIRST_BYTES = 4 << 10, CHUNK_BYTES = 64 << 10, DEEPEST = 16 };

struct search {
    struct sources *sources;
    struct records *records;
    struct text *why;
};

/* Returns a descriptor of the copy, or -1 and errno. */
static int copy_stream(int fd)
{
    FILE *copy = tmpfile();
    if (!copy)
        return -1;
    char bytes[CHUNK_BYTES];
    ssize_t count;
    size_t line_bytes = 0;
    /* An endless line ends the copy, and is refused when it is read. */
    while (line_bytes <= RECORD_LINE_MIB << 20 && (count = read(fd, bytes, sizeof bytes)) > 0 &&
           fwrite(bytes, 1, (size_t)count, copy) == (size_t)count)
        line_bytes = memchr(bytes, '\n', (size_t)count) ? 0 : line_bytes + (size_t)count;
    int kept = count >= 0 && fflush(copy) == 0 && !ferror(copy) ? dup(fileno(copy)) : -1;
    int error = errno;
    fclose(copy);
    errno = error;
    return kept;
}

static bool refuse(struct search *search, const char *path)
{
    text_printf(search->why, "cannot read %s: %s", path, strerror(errno));
    return false;
}

static bool add_file(struct search *search, const char *path, bool named)
{
    bool is_stdin = named && strcmp(path, "-") == 0;
    path = is_stdin ? "standard input" : path;
    int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool is_stream = fd >= 0 && (is_stdin || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode));
    if (is_stream) {
        int stream = fd;
        fd = copy_stream(stream);
        close(stream);
    }
    if (fd < 0 || fstat(fd, &status) != 0)
        return refuse(search, path);

    struct sources *sources = search->sources;
    bool known = false;
    for (size_t i = 0; i < sources->count; i++)
        known |=
            sources->items[i]->inode == status.st_ino && sources->items[i]->device == status.st_dev;
    if (known || (sources->count >= KEPT_OPEN && !is_stream)) {
        close(fd);
        fd = -1;
    }
    if (known)
        return true;
    struct pool *pool = &search->records->pool;
    struct source_file *source = pool_array(pool, 1, sizeof *source);
    *source = (struct source_file){search->records, pool_string(pool, path), named,         fd,
                                   status.st_dev,   status.st_ino,           status.st_size};
    *POOL_ADD(pool, sources->items, sources->count) = source;
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Links to files are followed. Links to directories are not, since they may form a loop. */
static bool add_directory(struct search *search, const char *path, int depth)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        return refuse(search, path);
    bool good = true;
    for (int i = 0; i < count; i++) {
        const char *child =
            pool_printf(&search->records->pool, "%s%s%s", path,
                        path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
        struct stat status;
        if (good && lstat(child, &status) == 0 && S_ISDIR(status.st_mode))
            good = depth == DEEPEST || add_directory(search, child, depth + 1);
        else if (good && stat(child, &status) == 0 && S_ISREG(status.st_mode))
            good = add_file(search, child, false);
        free(entries[i]);
    }
    free((void *)entries);
    return good;
}

bool sources_find(struct sources *sources, struct records *records, char *const *paths,
                  struct text *why)
{
    struct search search = {sources, records, why};
    for (; *paths; paths++) {
        struct stat status;
        bool is_directory = stat(*paths, &status) == 0 && S_ISDIR(status.st_mode);
        if (!(is_directory ? add_directory(&search, *paths, 0) : add_file(&search, *paths, true)))
            return false;
    }
    return true;
}

void sources_close(struct sources *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        if (sources->items[i]->fd >= 0 && sources->items[i]->first == 0)
            close(sources->items[i]->fd);
}

/* Reads from the next line on. Returns 0 or an errno. Buffers start small, as there may be
 * thousands. */
static int fill(struct lines *lines, size_t capacity)
{
    const struct source_file *source = lines->source;
    if (lines->capacity < CHUNK_BYTES && capacity < 2 * lines->capacity + FIRST_BYTES)
        capacity = 2 * lines->capacity + FIRST_BYTES;
    if (capacity > lines->capacity) {
        lines->buffer = must_resize(lines->buffer, capacity + 1, 1);
        lines->capacity = capacity;
    }
    size_t left = (size_t)(source->size - lines->next.offset);
    size_t wanted = left < lines->capacity ? left : lines->capacity;
    int fd = source->fd >= 0 ? source->fd : open(source->path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : pread(fd, lines->buffer, wanted, lines->next.offset);
    int error = count < 0 ? errno : 0;
    struct stat status;
    if (!error &&
        ((size_t)count < wanted || fstat(fd, &status) != 0 || status.st_ino != source->inode))
        error = ESTALE;
    if (fd >= 0 && source->fd < 0)
        close(fd);
    lines->length = error ? 0 : wanted;
    lines->buffer[lines->length] = '\0';
    lines->buffer_offset = lines->next.offset;
    lines->buffered = source;
    return error;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static void trim(struct line *line)
{
    if (line->length >= 3 && memcmp(line->bytes, "\xEF\xBB\xBF", 3) == 0) {
        line->bytes += 3;
        line->length -= 3;
    }
    for (; line->length > 0 && is_blank(line->bytes[0]); line->length--)
        line->bytes++;
    while (line->length > 0 && is_blank(line->bytes[line->length - 1]))
        line->length--;
}

static bool has_too_many_marks(const char *bytes, size_t length)
{
    size_t marks = 0;
    for (size_t i = 0; length > RECORD_LINE_MARKS && i < length; i++)
        marks += bytes[i] == ',' || bytes[i] == '[' || bytes[i] == '{';
    return marks > RECORD_LINE_MARKS;
}

bool lines_next(struct lines *lines, struct line *line)
{
    while (!lines->error && lines->next.offset < lines->source->size) {
        off_t skipped = lines->next.offset - lines->buffer_offset;
        if (lines->buffered != lines->source || skipped < 0 || skipped >= (off_t)lines->length) {
            lines->error = fill(lines, 0);
            continue;
        }
        const char *start = lines->buffer + skipped;
        size_t left = lines->length - (size_t)skipped;
        const char *newline = memchr(start, '\n', left);
        size_t length = newline ? (size_t)(newline - start) : left;
        if (length > RECORD_LINE_MIB << 20) {
            lines->error = E2BIG;
        } else if (!newline && lines->next.offset + (off_t)left < lines->source->size) {
            lines->error = fill(lines, 2 * left);
        } else if (has_too_many_marks(start, length)) {
            lines->error = EMSGSIZE;
        } else {
            *line = (struct line){start, length, lines->next, newline != NULL};
            lines->next.offset += (off_t)length + 1;
            lines->next.line++;
            trim(line);
            if (line->length > 0)
                return true;
        }
    }
    return false;
}

void lines_free(struct lines *lines)
{
    free(lines->buffer);
    lines->buffer = NULL;
}

void source_skip(struct source_file *source, const struct line *line, const char *problem)
{
    if (source->damaged_count > DAMAGE_NAMED)
        return;
    for (size_t i = 0; i < source->damaged_count; i++)
        if (source->damaged[i] == line->at.line)
            return;
    struct records *records = source->records;
    struct pool *pool = &records->pool;
    const char *what = line->finished ? pool_printf(pool, "skipped a damaged line (%s)", problem)
                                      : "skipped the last line, which was cut short";
    if (source->damaged_count == DAMAGE_NAMED)
        what = "skipped a damaged line; any others in this file are skipped without a word";
    else
        source->damaged[source->damaged_count] = line->at.line;
    source->damaged_count++;
    *POOL_ADD(pool, records->warnings.items, records->warnings.count) =
        pool_printf(pool, "%s:%" PRIu64 ": %s", source->path, line->at.line, what);
}
