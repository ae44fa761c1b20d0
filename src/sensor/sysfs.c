#include "sensor/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A path that does not fit becomes empty, which names no file. */
__attribute__((format(printf, 2, 0))) static void format_path(char path[PATH_MAX],
                                                              const char *format, va_list arguments)
{
    if (vsnprintf(path, PATH_MAX, format, arguments) >= PATH_MAX)
        path[0] = '\0';
}

static int read_line(const char *path, char *line, size_t size)
{
    line[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    ssize_t length = read(fd, line, size - 1);
    int error = errno;
    close(fd);
    if (length <= 0)
        return length < 0 ? error : ENODATA;
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return 0;
}

int sysfs_line(char *line, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    format_path(path, format, arguments);
    va_end(arguments);
    return read_line(path, line, size);
}

int sysfs_number(uint64_t *value, const char *format, ...)
{
    char path[PATH_MAX], line[32];
    va_list arguments;
    va_start(arguments, format);
    format_path(path, format, arguments);
    va_end(arguments);

    int error = read_line(path, line, sizeof line);
    if (error)
        return error;
    if (!line[0] || line[strspn(line, "0123456789")])
        return EINVAL;
    errno = 0;
    uint64_t number = strtoull(line, NULL, 10);
    if (errno)
        return EINVAL;
    *value = number;
    return 0;
}

bool sysfs_exists(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    format_path(path, format, arguments);
    va_end(arguments);
    return access(path, F_OK) == 0;
}

DIR *sysfs_directory(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    format_path(path, format, arguments);
    va_end(arguments);
    return opendir(path);
}
