#include "sensor/sysfs_channel.h"

#include "sensor/shortage.h"

#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A current is signed, and that of a rail at rest can read a few steps below zero. */
enum { LEAST_CURRENT_MA = -100 };

bool number_file_find(struct number_file *file, const char *directory, const char *name)
{
    file->path = sysfs_resolve("%s/%s", directory, name);
    return file->path != NULL;
}

enum read_status read_status_of(int error, const char *path)
{
    if (!error)
        return READ_OK;
    bool gone = error == ENOENT && !sysfs_exists("%.*s", (int)(base_name(path) - path), path);
    return gone || error == ENODEV ? READ_LOST : READ_FAILED;
}

static bool has_unit(const char *rest, const char *unit)
{
    if (*rest++ != ' ')
        return false;
    return strcspn(rest, " \n") == strlen(unit) && strncmp(rest, unit, strlen(unit)) == 0;
}

enum read_status number_file_read(struct number_file *file, const char *unit, int64_t *value)
{
    if (!file->path)
        return READ_UNSUPPORTED;
    char text[64], *rest;
    int error = sysfs_text(text, sizeof text, "%s", file->path);
    if (error)
        return read_status_of(error, file->path);
    errno = 0;
    long long number = strtoll(text, &rest, 10);
    bool ends_line = strchr(rest, '\n') != NULL;
    if (errno || rest == text || !strchr(" \n", *rest) ||
        (!ends_line && rest - text < file->width) || (unit && !has_unit(rest, unit)))
        return READ_FAILED;
    if (ends_line)
        file->width = rest - text;
    *value = number;
    return READ_OK;
}

/* ---- Channels ---- */

static void channel_files_free(struct channel_files *files)
{
    free(files->value.path);
    free(files->factor.path);
    free(files->stand_in.path);
    free(files->device);
}

/* This does not read the file, which can be slow or wake the device. */
static bool is_denied(const struct sysfs_channels *channels, const char *path)
{
    struct notices *notices = &channels->found->notices;
    if (!path || access(path, R_OK) == 0)
        return false;
    struct text shown = {0};
    text_add_printable(&shown, path);
    if (!notices_at(notices, 0))
        notices_note(
            notices, channels->sensor, "denied",
            "Open that file and its like to one group, with `sudo chgrp joules` and "
            "`sudo chmod g+r`. `sudo chmod a+r` works too, but shows every local user what the "
            "others are doing.",
            "Some energy is not measured: this user may not read %s.", text_string(&shown));
    text_free(&shown);
    return true;
}

struct channel *sysfs_channels_add(struct sysfs_channels *channels, struct channel_files *files,
                                   joules_kind kind)
{
    struct discovery *found = channels->found;
    bool usable = files->value.path && !is_denied(channels, files->value.path) &&
                  !is_denied(channels, files->factor.path) &&
                  RESERVE_OR_NOTE(channels->files, channels->capacity, channels->count + 1);
    struct channel *channel = usable ? discovery_add(found) : NULL;
    if (!channel) {
        channel_files_free(files);
        return NULL;
    }
    for (const struct channel *earlier = found->channels; earlier < channel; earlier++)
        channel->index += earlier->kind == kind;
    channel->physical_index = channel->index;
    channel->kind = kind;
    channel->handle = channels->count;
    memcpy(&channels->files[channels->count++], files, sizeof *files);
    return channel;
}

static void sysfs_channels_clear(struct sysfs_channels *channels)
{
    for (size_t i = 0; i < channels->count; i++)
        channel_files_free(&channels->files[i]);
    free(channels->files);
}

void *sysfs_channels_finish(struct sysfs_channels *channels)
{
    struct sysfs_channels *state =
        channels->found->channel_count > 0 ? shortage_check(malloc(sizeof *state)) : NULL;
    if (state)
        *state = *channels;
    else
        sysfs_channels_clear(channels);
    return state;
}

void sysfs_channels_close(void *state)
{
    sysfs_channels_clear(state);
    free(state);
}

static enum read_status read_power(struct channel_files *files, enum power_domain domain,
                                   double *power_w)
{
    if (files->unit_w == 0 || domain != files->domain)
        return READ_UNSUPPORTED;
    int64_t value = 0, factor = 1;
    enum read_status status = number_file_read(&files->value, files->unit, &value);
    if (status == READ_OK && files->factor.path)
        status = number_file_read(&files->factor, NULL, &factor);
    *power_w = (double)value * fmax(0, (double)factor) * files->unit_w;
    return status == READ_OK && (value < 0 || factor < LEAST_CURRENT_MA) ? READ_FAILED : status;
}

enum read_status sysfs_channels_read_power(void *state, size_t handle, enum power_domain domain,
                                           double *power_w)
{
    struct sysfs_channels *channels = state;
    if (handle != SUM_HANDLE)
        return read_power(&channels->files[handle], domain, power_w);
    enum read_status status = READ_OK;
    *power_w = 0;
    for (size_t i = 0; i < channels->count && status == READ_OK; i++) {
        double term_w = 0;
        if (channels->files[i].summed)
            status = read_power(&channels->files[i], domain, &term_w);
        *power_w += term_w;
    }
    return status;
}

enum read_status sysfs_channels_read_counter(void *state, size_t handle, size_t route,
                                             uint64_t *ticks)
{
    struct channel_files *files = &((struct sysfs_channels *)state)->files[handle];
    if (route > 0)
        return READ_UNSUPPORTED;
    int64_t value = 0;
    enum read_status status = number_file_read(&files->value, files->unit, &value);
    if (status == READ_OK && files->stand_in.path) {
        if (value == 0) {
            free(files->value.path);
            files->value.path = files->stand_in.path;
            status = number_file_read(&files->value, files->unit, &value);
        } else {
            free(files->stand_in.path);
        }
        files->stand_in.path = NULL;
    }
    if (status == READ_OK && value >= 0)
        *ticks = (uint64_t)value;
    return value < 0 ? READ_FAILED : status;
}

bool sysfs_channels_asleep(void *state, size_t handle)
{
    const char *device = ((struct sysfs_channels *)state)->files[handle].device;
    return device && sysfs_is_suspended(device);
}

void hwmon_list(struct path_list *list, const char *sysfs_root, const char *pattern)
{
    DIR *directory = sysfs_directory("%s/class/hwmon", sysfs_root);
    if (!directory)
        return;
    /* Every machine comes this way, so only a match has its path resolved. */
    for (struct dirent *entry; (entry = readdir(directory));) {
        const char *hwmon = entry->d_name;
        char name[64];
        if (hwmon[0] != '.' &&
            (sysfs_line(name, sizeof name, "%s/class/hwmon/%s/name", sysfs_root, hwmon) == 0 ||
             sysfs_line(name, sizeof name, "%s/class/hwmon/%s/device/name", sysfs_root, hwmon) ==
                 0) &&
            fnmatch(pattern, name, 0) == 0)
            sysfs_list(list, hwmon, "%s/class/hwmon", sysfs_root);
    }
    closedir(directory);
}
