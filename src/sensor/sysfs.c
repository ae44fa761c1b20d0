#include "sensor/sysfs.h"

#include "base/os.h"
#include "sensor/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *sysfs_location(void)
{
    const char *root = secure_getenv("JOULES_SYSFS_ROOT");
    return root && *root ? root : "/sys";
}

/* A path that does not fit becomes empty, which names no file. */
__attribute__((format(printf, 2, 0))) static void format_path(char path[PATH_MAX],
                                                              const char *format, va_list arguments)
{
    if (vsnprintf(path, PATH_MAX, format, arguments) >= PATH_MAX)
        path[0] = '\0';
}

/* Declares `path`, from the arguments that follow `format`. */
#define PATH_FROM(format)                                                                          \
    char path[PATH_MAX];                                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    format_path(path, format, arguments);                                                          \
    va_end(arguments)

int sysfs_bytes(void *bytes, size_t size, size_t *length, const char *format, ...)
{
    PATH_FROM(format);
    *length = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return shortage_note(errno);
    ssize_t count = read(fd, bytes, size);
    int error = errno;
    close(fd);
    if (count <= 0)
        return count < 0 ? error : ENODATA;
    *length = (size_t)count;
    return 0;
}

int sysfs_text(char *text, size_t size, const char *format, ...)
{
    PATH_FROM(format);
    size_t length;
    int error = sysfs_bytes(text, size - 1, &length, "%s", path);
    text[length] = '\0';
    return error;
}

int sysfs_line(char *line, size_t size, const char *format, ...)
{
    PATH_FROM(format);
    int error = sysfs_text(line, size, "%s", path);
    line[strcspn(line, "\n")] = '\0';
    return error;
}

int sysfs_write(const char *command, const char *format, ...)
{
    PATH_FROM(format);
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = write(fd, command, strlen(command)) < 0 ? errno : 0;
    close(fd);
    return error;
}

int sysfs_number(uint64_t *value, const char *format, ...)
{
    PATH_FROM(format);
    char line[32];
    int error = sysfs_line(line, sizeof line, "%s", path);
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
    PATH_FROM(format);
    return access(path, F_OK) == 0;
}

DIR *sysfs_directory(const char *format, ...)
{
    PATH_FROM(format);
    return shortage_check(opendir(path));
}

char *sysfs_resolve(const char *format, ...)
{
    PATH_FROM(format);
    return shortage_check(realpath(path, NULL));
}

/* Takes `path`. */
static void insert(struct path_list *list, char *path)
{
    size_t place = 0;
    while (place < list->count && strverscmp(list->paths[place], path) < 0)
        place++;
    bool listed = place < list->count && strcmp(list->paths[place], path) == 0;
    if (listed || !RESERVE_OR_NOTE(list->paths, list->capacity, list->count + 1)) {
        free(path);
        return;
    }
    for (size_t i = list->count++; i > place; i--)
        list->paths[i] = list->paths[i - 1];
    list->paths[place] = path;
}

void sysfs_list(struct path_list *list, const char *pattern, const char *format, ...)
{
    PATH_FROM(format);
    DIR *directory = shortage_check(opendir(path));
    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        char *resolved = fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0
                             ? sysfs_resolve("%s/%s", path, entry->d_name)
                             : NULL;
        if (resolved)
            insert(list, resolved);
    }
    closedir(directory);
}

void path_list_free(struct path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free((void *)list->paths);
    *list = (struct path_list){0};
}

bool sysfs_is_suspended(const char *device)
{
    char status[16];
    sysfs_line(status, sizeof status, "%s/power/runtime_status", device);
    return strcmp(status, "suspended") == 0 || strcmp(status, "suspending") == 0;
}

/* The node is not opened, since that would wake the card. */
bool sysfs_may_render(const char *sysfs_root, uint64_t minor)
{
    char *path = sysfs_resolve("%s/../dev/dri/renderD%" PRIu64, sysfs_root, minor);
    bool allowed =
        path ? access(path, R_OK | W_OK) == 0 : !sysfs_exists("%s/../dev/dri", sysfs_root);
    free(path);
    return allowed;
}
