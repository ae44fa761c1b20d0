/* Reading the kernel's small text files. Paths are printf formats. */
#ifndef JOULES_SENSOR_SYSFS_H
#define JOULES_SENSOR_SYSFS_H

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Stores the file's first line, without its newline. Returns 0 or an errno; ENODATA if empty. */
__attribute__((format(printf, 3, 4))) int sysfs_line(char *line, size_t size, const char *format,
                                                     ...);

/* Reads a file that holds one decimal number. Returns 0 or an errno; EINVAL if it holds else. */
__attribute__((format(printf, 2, 3))) int sysfs_number(uint64_t *value, const char *format, ...);

/* Follows links, so a dangling one does not exist. */
__attribute__((format(printf, 1, 2))) bool sysfs_exists(const char *format, ...);

/* NULL, with errno, on failure. */
__attribute__((format(printf, 1, 2))) DIR *sysfs_directory(const char *format, ...);

#endif
