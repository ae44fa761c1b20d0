/* Reading the kernel's small text files. Paths are printf formats. */
#ifndef JOULES_SENSOR_SYSFS_H
#define JOULES_SENSOR_SYSFS_H

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* "/sys", or what JOULES_SYSFS_ROOT puts in its place. */
const char *sysfs_location(void);

/* Stores the file's first line, without its newline. Returns 0 or an errno; ENODATA if empty. */
__attribute__((format(printf, 3, 4))) int sysfs_line(char *line, size_t size, const char *format,
                                                     ...);

/* Stores up to `size` bytes with one read(), as binary files need. Returns 0 or an errno. */
__attribute__((format(printf, 4, 5))) int sysfs_bytes(void *bytes, size_t size, size_t *length,
                                                      const char *format, ...);

/* Stores as much of a file as fits, as a string. Returns 0 or an errno; ENODATA if empty. */
__attribute__((format(printf, 3, 4))) int sysfs_text(char *text, size_t size, const char *format,
                                                     ...);

/* Gives a setting's file one command. Returns 0 or an errno. */
__attribute__((format(printf, 2, 3))) int sysfs_write(const char *command, const char *format, ...);

/* Reads a file that holds one decimal number. Returns 0 or an errno; EINVAL if it holds else. */
__attribute__((format(printf, 2, 3))) int sysfs_number(uint64_t *value, const char *format, ...);

/* Follows links, so a dangling one does not exist. */
__attribute__((format(printf, 1, 2))) bool sysfs_exists(const char *format, ...);

/* NULL, with errno, on failure. */
__attribute__((format(printf, 1, 2))) DIR *sysfs_directory(const char *format, ...);

/* An absolute path without links, which the caller frees. NULL if there is no such file. */
__attribute__((format(printf, 1, 2))) char *sysfs_resolve(const char *format, ...);

struct path_list {
    char **paths;
    size_t count, capacity;
};

/*
 * Adds the entries of a directory whose names match a glob pattern. Paths are resolved, listed
 * once however many links lead to them, and kept in natural order.
 */
__attribute__((format(printf, 3, 4))) void sysfs_list(struct path_list *list, const char *pattern,
                                                      const char *format, ...);
void path_list_free(struct path_list *list);

/* Whether a device is powered down while idle. Reading most of its files would wake it. */
bool sysfs_is_suspended(const char *device);

/* Whether this process may use /dev/dri/renderD`minor`. True if there is no /dev/dri to go by. */
bool sysfs_may_render(const char *sysfs_root, uint64_t minor);

#endif
