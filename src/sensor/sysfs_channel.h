/* Channels that are read from numbers in sysfs, and what the back ends made of them share. */
#ifndef JOULES_SENSOR_SYSFS_CHANNEL_H
#define JOULES_SENSOR_SYSFS_CHANNEL_H

#include "sensor/sensor.h"
#include "sensor/sysfs.h"

/* A file that holds an integer, and perhaps words after it. */
struct dial {
    char *path; /* NULL if there is no such file. */
    /* Of the latest number that ended a line. A narrower one without a newline was cut short. */
    atomic_long width;
};

/* False if there is no such file. */
bool dial_find(struct dial *dial, const char *directory, const char *name);

/* `unit`, unless NULL, must be the word after the number. */
enum read_status dial_read(struct dial *dial, const char *unit, int64_t *value);

/* What a failed read of a file means: a passing fault, unless its whole directory has gone. */
enum read_status read_status_of(int error, const char *path);

/* One channel's files. */
struct instrument {
    struct dial dial;
    struct dial factor;   /* A current. If it has a path, power is the product of the two. */
    struct dial stand_in; /* It takes a counter's place if that reads 0 at first. */
    double unit_w;        /* 0 for a counter. */
    enum power_domain domain;
    const char *unit; /* For dial_read(). */
    char *device;     /* The directory of a device that can be suspended; or NULL. */
    bool summed;      /* A term of the PANEL_SUM channel. */
};

/* A back end's state. A channel's handle is its instrument's place, or else PANEL_SUM. */
struct panel {
    struct instrument *instruments;
    size_t count;
};

#define PANEL_SUM SIZE_MAX

/*
 * Takes what the instrument owns, and adds a channel for it, numbered next in its kind. NULL, with
 * a notice, if the files may not be read; or if out of memory.
 */
struct channel *panel_add(struct panel *panel, struct discovery *found, const char *sensor,
                          struct instrument *instrument, joules_kind kind);

/* The state to return from open(): NULL if there is no channel. */
void *panel_finish(struct panel *panel, const struct discovery *found);

/* For a `struct sensor`. */
void panel_close(void *state);
enum read_status panel_read_power(void *state, size_t handle, enum power_domain domain,
                                  double *power_w);
enum read_status panel_read_counter(void *state, size_t handle, size_t route, uint64_t *ticks);
bool panel_asleep(void *state, size_t handle);

/* Adds the hwmon directories whose `name` matches a glob pattern. */
void hwmon_list(struct path_list *list, const char *sysfs_root, const char *pattern);

#endif
