#include "render/destination.h"

#include "base/status.h"
#include "render/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool destination_may_replace(const char *name, struct file_kind kind)
{
    struct text why = {0};
    bool may = output_may_replace(name, kind, &why);
    if (!may)
        say("%s", text_string(&why));
    text_free(&why);
    return may;
}

int destination_open(struct destination *destination, const char *name, struct file_kind kind)
{
    *destination = (struct destination){name};
    destination->fd = strcmp(name, "-") == 0 ? STDOUT_FILENO : output_stream_named(name);
    if (destination->fd)
        return 0;
    if (!destination_may_replace(name, kind))
        return STATUS_USAGE;
    bool is_new = access(name, F_OK) != 0;
    int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        say("cannot write to %s: %s", name, strerror(errno));
        return STATUS_FAILED;
    }
    destination->mode = status.st_mode & 0777;
    destination->path = S_ISREG(status.st_mode) ? realpath(name, NULL) : NULL;
    if (!destination->path) {
        destination->fd = fd;
        return 0;
    }
    close(fd);
    if (is_new)
        unlink(destination->path);
    return 0;
}

bool destination_is(const struct destination *destination, const char *name)
{
    if (destination->fd)
        return output_names(name, destination->fd);
    char *path = destination->path ? realpath(name, NULL) : NULL;
    bool same = destination->path && strcmp(path ? path : name, destination->path) == 0;
    free(path);
    return same;
}

static int overwrite(const char *path, file_filler *fill, const void *context)
{
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = fill(fd, context);
    return close(fd) != 0 ? errno : error;
}

bool destination_fill(const struct destination *destination, file_filler *fill, const void *context)
{
    const char *path = destination->path;
    int error = path ? output_replace(path, destination->mode, fill, context)
                     : fill(destination->fd, context);
    /* The directory is not ours to change, or the file is mounted into a container. */
    if (path && (error == EACCES || error == EPERM || error == EROFS || error == EBUSY))
        error = overwrite(path, fill, context);
    if (error)
        say("cannot write to %s: %s", destination->name, strerror(error));
    return !error;
}

static int fill_with_text(int fd, const void *text)
{
    const struct text *whole = text;
    return whole->failed ? ENOMEM : write_all(fd, whole->bytes, whole->length) ? 0 : errno;
}

bool destination_write(const struct destination *destination, const struct text *text)
{
    return destination_fill(destination, fill_with_text, text);
}

void destination_close(struct destination *destination)
{
    if (destination->fd > STDERR_FILENO)
        close(destination->fd);
    free(destination->path);
    *destination = (struct destination){0};
}
