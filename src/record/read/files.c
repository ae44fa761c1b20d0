#include "record/read/files.h"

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
    while (line_bytes <= LINE_LIMIT_MIB << 20 && (count = read(fd, bytes, sizeof bytes)) > 0 &&
           fwrite(bytes, 1, (size_t)count, copy) == (size_t)count)
        line_bytes = memchr(bytes, '\n', (size_t)count) ? 0 : line_bytes + (size_t)count;
    int kept = count >= 0 && fflush(copy) == 0 && !ferror(copy) ? dup(fileno(copy)) : -1;
    int error = errno;
    fclose(copy);
    errno = error;
    return kept;
}

static bool refuse(const char *path, struct text *why)
{
    text_printf(why, "cannot read %s: %s", path, strerror(errno));
    return false;
}

static bool add_file(struct records *records, const char *path, bool named, struct text *why)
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
        return refuse(path, why);

    bool known = false;
    for (size_t i = 0; i < records->found_count; i++)
        known |=
            records->found[i]->inode == status.st_ino && records->found[i]->device == status.st_dev;
    if (known || (records->found_count >= KEPT_OPEN && !is_stream)) {
        close(fd);
        fd = -1;
    }
    if (known)
        return true;
    struct pool *pool = &records->pool;
    struct record_file *file = pool_array(pool, 1, sizeof *file);
    *file = (struct record_file){records,       pool_string(pool, path), named,         fd,
                                 status.st_dev, status.st_ino,           status.st_size};
    *POOL_ADD(pool, records->found, records->found_count) = file;
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Links to files are followed. Links to directories are not, since they may form a loop. */
static bool add_directory(struct records *records, const char *path, int depth, struct text *why)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        return refuse(path, why);
    bool good = true;
    for (int i = 0; i < count; i++) {
        const char *child =
            pool_printf(&records->pool, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                        entries[i]->d_name);
        struct stat status;
        if (good && lstat(child, &status) == 0 && S_ISDIR(status.st_mode))
            good = depth == DEEPEST || add_directory(records, child, depth + 1, why);
        else if (good && stat(child, &status) == 0 && S_ISREG(status.st_mode))
            good = add_file(records, child, false, why);
        free(entries[i]);
    }
    free((void *)entries);
    return good;
}

bool files_find(struct records *records, char *const *paths, struct text *why)
{
    for (; *paths; paths++) {
        struct stat status;
        bool is_directory = stat(*paths, &status) == 0 && S_ISDIR(status.st_mode);
        if (!(is_directory ? add_directory(records, *paths, 0, why)
                           : add_file(records, *paths, true, why)))
            return false;
    }
    return true;
}

void files_close(struct records *records)
{
    for (size_t i = 0; i < records->found_count; i++)
        if (records->found[i]->fd >= 0 && records->found[i]->first == 0)
            close(records->found[i]->fd);
}

/* Reads on from the next line, and returns 0 or an errno. Buffers start small, as they are many. */
static int fill(struct file_lines *lines, size_t capacity)
{
    const struct record_file *file = lines->file;
    if (lines->capacity < CHUNK_BYTES && capacity < 2 * lines->capacity + FIRST_BYTES)
        capacity = 2 * lines->capacity + FIRST_BYTES;
    if (capacity > lines->capacity) {
        lines->buffer = pool_array(lines->pool, capacity + 1, 1);
        lines->capacity = capacity;
    }
    size_t left = (size_t)(file->size - lines->next.offset);
    size_t wanted = left < lines->capacity ? left : lines->capacity;
    int fd = file->fd >= 0 ? file->fd : open(file->path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : pread(fd, lines->buffer, wanted, lines->next.offset);
    int error = count < 0 ? errno : 0;
    struct stat status;
    if (!error &&
        ((size_t)count < wanted || fstat(fd, &status) != 0 || status.st_ino != file->inode))
        error = ESTALE;
    if (fd >= 0 && file->fd < 0)
        close(fd);
    lines->length = error ? 0 : wanted;
    lines->buffer[lines->length] = '\0';
    lines->buffer_offset = lines->next.offset;
    lines->buffered = file;
    return error;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static void trim(struct file_line *line)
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

static bool has_too_many_values(const char *bytes, size_t length)
{
    size_t values = 0;
    for (size_t i = 0; length > LINE_LIMIT_VALUES && i < length; i++)
        values += bytes[i] == ',' || bytes[i] == '[' || bytes[i] == '{';
    return values > LINE_LIMIT_VALUES;
}

bool lines_next(struct file_lines *lines, struct file_line *line)
{
    while (!lines->error && lines->next.offset < lines->file->size) {
        off_t skipped = lines->next.offset - lines->buffer_offset;
        if (lines->buffered != lines->file || skipped < 0 || skipped >= (off_t)lines->length) {
            lines->error = fill(lines, 0);
            continue;
        }
        const char *start = lines->buffer + skipped;
        size_t left = lines->length - (size_t)skipped;
        const char *newline = memchr(start, '\n', left);
        size_t length = newline ? (size_t)(newline - start) : left;
        if (length > LINE_LIMIT_MIB << 20) {
            lines->error = E2BIG;
        } else if (!newline && lines->next.offset + (off_t)left < lines->file->size) {
            lines->error =
                fill(lines, left < LINE_LIMIT_MIB << 19 ? 2 * left : (LINE_LIMIT_MIB << 20) + 1);
        } else if (has_too_many_values(start, length)) {
            lines->error = EMSGSIZE;
        } else {
            *line = (struct file_line){start, length, lines->file, lines->next, newline != NULL};
            lines->next.offset += (off_t)length + 1;
            lines->next.line++;
            trim(line);
            if (line->length > 0)
                return true;
        }
    }
    return false;
}

void file_skip_line(const struct file_line *line, const char *problem)
{
    struct record_file *file = line->file;
    for (size_t i = 0; i < file->damaged_count; i++)
        if (file->damaged_lines[i] == line->at.line || i == DAMAGE_NAMED)
            return;
    struct pool *pool = &file->records->pool;
    const char *what = line->finished ? pool_printf(pool, "a damaged line (%s)", problem)
                                      : "the last line, which was cut short";
    if (file->damaged_count == DAMAGE_NAMED)
        what = "a damaged line; any others in this file are skipped without a word";
    file->damaged_lines[file->damaged_count++] = line->at.line;
    texts_add(&file->records->warnings, pool,
              pool_printf(pool, "%s:%" PRIu64 ": skipped %s", file->path, line->at.line, what));
}
