/*
 * Channels that are read from numbers in sysfs. A back end of this sort only finds the files and
 * describes the channels: its `struct sensor` takes the functions below for all the rest.
 */
#ifndef JOULES_SENSOR_SYSFS_CHANNEL_H
#define JOULES_SENSOR_SYSFS_CHANNEL_H

#include "sensor/sensor.h"
#include "sensor/sysfs.h"

/* A file that holds an integer, and perhaps words after it. */
struct number_file {
    char *path; /* NULL if there is no such file. */
    /* The digits of the latest whole line. A read with fewer, and no newline, was cut short. */
    atomic_long width;
};

/* False if there is no such file. */
bool number_file_find(struct number_file *file, const char *directory, const char *name);

/* `unit`, unless NULL, must be the word after the number. */
enum read_status number_file_read(struct number_file *file, const char *unit, int64_t *value);

/* What a failed read of a file means: a passing fault, unless its whole directory has gone. */
enum read_status read_status_of(int error, const char *path);

/* One channel's files. */
struct channel_files {
    struct number_file value;
    struct number_file factor;   /* A current. If it has a path, power is the product of the two. */
    struct number_file stand_in; /* It takes a counter's place if that reads 0 at first. */
    double unit_w;               /* 0 for a counter. */
    enum power_domain domain;
    const char *unit; /* For number_file_read(). */
    char *device;     /* The directory of a device that can be suspended; or NULL. */
    bool summed;      /* A term of the SUM_HANDLE channel. */
};

/* A back end's state. A channel's handle is the place of its files, or else SUM_HANDLE. */
struct sysfs_channels {
    const char *sensor;
    struct discovery *found; /* Valid only during open(). */
    struct channel_files *files;
    size_t count, capacity;
};

#define SUM_HANDLE SIZE_MAX

/*
 * Takes over the files, and adds a channel for them, numbered next in its kind. NULL if there is no
 * value file, if memory is short, or, with a notice, if the files may not be read.
 */
struct channel *sysfs_channels_add(struct sysfs_channels *channels, struct channel_files *files,
                                   joules_kind kind);

/* The state to return from open(): NULL if there is no channel. */
void *sysfs_channels_finish(struct sysfs_channels *channels);

/* For a `struct sensor`. */
void sysfs_channels_close(void *state);
enum read_status sysfs_channels_read_power(void *state, size_t handle, enum power_domain domain,
                                           double *power_w);
enum read_status sysfs_channels_read_counter(void *state, size_t handle, size_t route,
                                             uint64_t *ticks);
bool sysfs_channels_asleep(void *state, size_t handle);

/* Adds the hwmon directories whose `name` matches a glob pattern. */
void hwmon_list(struct path_list *list, const char *sysfs_root, const char *pattern);

#endif
