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

bool dial_find(struct dial *dial, const char *directory, const char *name)
{
    dial->path = sysfs_resolve("%s/%s", directory, name);
    return dial->path != NULL;
}

enum read_status read_status_of(int error, const char *path)
{
    if (!error)
        return READ_OK;
    bool gone = error == ENOENT && !sysfs_exists("%.*s", (int)(path_name(path) - path), path);
    return gone || error == ENODEV ? READ_LOST : READ_FAILED;
}

static bool has_unit(const char *rest, const char *unit)
{
    if (*rest++ != ' ')
        return false;
    return strcspn(rest, " \n") == strlen(unit) && strncmp(rest, unit, strlen(unit)) == 0;
}

enum read_status dial_read(struct dial *dial, const char *unit, int64_t *value)
{
    if (!dial->path)
        return READ_UNSUPPORTED;
    char text[64], *rest;
    int error = sysfs_text(text, sizeof text, "%s", dial->path);
    if (error)
        return read_status_of(error, dial->path);
    errno = 0;
    long long number = strtoll(text, &rest, 10);
    bool ends_line = strchr(rest, '\n') != NULL;
    if (errno || rest == text || !strchr(" \n", *rest) ||
        (!ends_line && rest - text < dial->width) || (unit && !has_unit(rest, unit)))
        return READ_FAILED;
    if (ends_line)
        dial->width = rest - text;
    *value = number;
    return READ_OK;
}

/* ---- Panels ---- */

static void instrument_free(struct instrument *instrument)
{
    free(instrument->dial.path);
    free(instrument->factor.path);
    free(instrument->stand_in.path);
    free(instrument->device);
}

/* Without reading, which can be slow or wake the device. */
static bool is_denied(const char *path, const char *sensor, struct notices *notices)
{
    if (!path || access(path, R_OK) == 0)
        return false;
    struct text shown = {0};
    text_add_printable(&shown, path);
    if (!notices_at(notices, 0))
        notices_note(
            notices, sensor, "denied",
            "Open that file and its like to one group, with `sudo chgrp joules` and `sudo chmod "
            "g+r`. "
            "`sudo chmod a+r` works too, but shows every local user what the others are doing.",
            "Some energy is not measured: this user may not read %s.", text_string(&shown));
    text_free(&shown);
    return true;
}

struct channel *panel_add(struct panel *panel, struct discovery *found, const char *sensor,
                          struct instrument *instrument, joules_kind kind)
{
    bool denied = is_denied(instrument->dial.path, sensor, &found->notices) ||
                  is_denied(instrument->factor.path, sensor, &found->notices);
    struct instrument *grown =
        denied ? NULL
               : shortage_check(realloc(panel->instruments, (panel->count + 1) * sizeof *grown));
    if (grown)
        panel->instruments = grown;
    struct channel *channel = grown ? discovery_add(found) : NULL;
    if (!channel) {
        instrument_free(instrument);
        return NULL;
    }
    for (const struct channel *earlier = found->channels; earlier < channel; earlier++)
        channel->index += earlier->kind == kind;
    channel->physical_index = channel->index;
    channel->kind = kind;
    channel->handle = panel->count;
    memcpy(&grown[panel->count++], instrument, sizeof *grown);
    return channel;
}

static void panel_clear(struct panel *panel)
{
    for (size_t i = 0; i < panel->count; i++)
        instrument_free(&panel->instruments[i]);
    free(panel->instruments);
}

void *panel_finish(struct panel *panel, const struct discovery *found)
{
    struct panel *state = found->channel_count > 0 ? shortage_check(malloc(sizeof *state)) : NULL;
    if (state)
        *state = *panel;
    else
        panel_clear(panel);
    return state;
}

void panel_close(void *state)
{
    panel_clear(state);
    free(state);
}

static enum read_status read_power(struct instrument *instrument, enum power_domain domain,
                                   double *power_w)
{
    if (instrument->unit_w == 0 || domain != instrument->domain)
        return READ_UNSUPPORTED;
    int64_t value = 0, factor = 1;
    enum read_status status = dial_read(&instrument->dial, instrument->unit, &value);
    if (status == READ_OK && instrument->factor.path)
        status = dial_read(&instrument->factor, NULL, &factor);
    *power_w = (double)value * fmax(0, (double)factor) * instrument->unit_w;
    return status == READ_OK && (value < 0 || factor < LEAST_CURRENT_MA) ? READ_FAILED : status;
}

enum read_status panel_read_power(void *state, size_t handle, enum power_domain domain,
                                  double *power_w)
{
    struct panel *panel = state;
    if (handle != PANEL_SUM)
        return read_power(&panel->instruments[handle], domain, power_w);
    enum read_status status = READ_OK;
    *power_w = 0;
    for (size_t i = 0; i < panel->count && status == READ_OK; i++) {
        double term_w = 0;
        if (panel->instruments[i].summed)
            status = read_power(&panel->instruments[i], domain, &term_w);
        *power_w += term_w;
    }
    return status;
}

enum read_status panel_read_counter(void *state, size_t handle, size_t route, uint64_t *ticks)
{
    struct instrument *instrument = &((struct panel *)state)->instruments[handle];
    if (route > 0)
        return READ_UNSUPPORTED;
    int64_t value = 0;
    enum read_status status = dial_read(&instrument->dial, instrument->unit, &value);
    if (status == READ_OK && instrument->stand_in.path) {
        if (value == 0) {
            free(instrument->dial.path);
            instrument->dial.path = instrument->stand_in.path;
            status = dial_read(&instrument->dial, instrument->unit, &value);
        } else {
            free(instrument->stand_in.path);
        }
        instrument->stand_in.path = NULL;
    }
    if (status == READ_OK && value >= 0)
        *ticks = (uint64_t)value;
    return value < 0 ? READ_FAILED : status;
}

bool panel_asleep(void *state, size_t handle)
{
    const char *device = ((struct panel *)state)->instruments[handle].device;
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
