/*
 * An AMD GPU's power cap and clock limits.
 *
 * A clock is limited by setting the performance level to "manual", giving pp_od_clk_voltage each
 * end, and committing. The only reset is the level "auto", which frees both clocks.
 *
 * MI200 and MI300 refuse a range whose ends are equal. MI200 has no limits on the memory clock, and
 * MI300 only the upper one (the kernel's aldebaran_ppt.c and smu_v13_0_6_ppt.c).
 */
#include "sensor/amdgpu_cards.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEVEL_FILE "power_dpm_force_performance_level"
#define LIMITS_FILE "pp_od_clk_voltage"

enum { TEXT_SIZE = 4096 };

static const struct domain {
    char letter;
    const char *limits_heading, *range_heading, *levels_file;
} domains[] = {
    {'s', "OD_SCLK:", "\nSCLK:", "pp_dpm_sclk"},
    {'m', "OD_MCLK:", "\nMCLK:", "pp_dpm_mclk"},
};

static int outcome(int error, const struct amd_card *card, const char *file, struct text *why)
{
    if (!error)
        return 0;
    text_printf(why, "%s: %s", file, strerror(error));
    if (error == ENODEV || !sysfs_exists("%s", card->directory))
        return JOULES_ELOST;
    if (error == ENOENT || error == EOPNOTSUPP || error == ENOSYS)
        return JOULES_ENOTSUP;
    if (error == EACCES || error == EPERM || error == EROFS)
        return JOULES_EPERM;
    return error == EINVAL || error == ERANGE ? JOULES_ERANGE : JOULES_EDRIVER;
}

/* ---- The power cap ---- */

static int read_watts(const struct amd_card *card, const char *file, double *power_w,
                      struct text *why)
{
    uint64_t power_uw = 0;
    int error = card->hwmon ? sysfs_number(&power_uw, "%s/%s", card->hwmon, file) : ENOENT;
    *power_w = (double)power_uw / 1e6;
    /* Anyone may read these, so EPERM means that the card is being reset. */
    return outcome(error == EINVAL || error == EPERM ? EIO : error, card, file, why);
}

static int read_control(void *state, size_t handle, joules_control control,
                        enum control_aspect aspect, joules_range *value, struct text *why)
{
    const struct amd_card *card = &((const struct amd_driver *)state)->cards[handle];
    if (control != JOULES_CONTROL_POWER_LIMIT)
        return JOULES_ENOTSUP;
    static const char *const files[] = {[CONTROL_VALUE] = "power1_cap",
                                        [CONTROL_RANGE] = "power1_cap_max",
                                        [CONTROL_DEFAULT] = "power1_cap_default"};
    int error = read_watts(card, files[aspect], &value->high, why);
    value->low = value->high;
    if (error || aspect != CONTROL_RANGE)
        return error;
    error = read_watts(card, "power1_cap_min", &value->low, why);
    value->low = fmax(value->low, 1); /* The driver takes 0 to mean the default. */
    return error;
}

static int write_cap(const struct amd_card *card, double power_w, struct text *why)
{
    char command[32];
    /* The driver would truncate to whole watts. */
    snprintf(command, sizeof command, "%.0f\n", round(power_w) * 1e6);
    int error = card->hwmon ? sysfs_write(command, "%s/power1_cap", card->hwmon) : ENOENT;
    /* The value is in range, so that is how a virtual machine's share of a card refuses. */
    return outcome(error == EINVAL ? EOPNOTSUPP : error, card, "power1_cap", why);
}

/* ---- Clocks ---- */

/* Stores each number that has "MHz" after it, up to a line that begins with a heading. */
static size_t scan_mhz(const char *text, double *clocks_mhz, size_t capacity)
{
    size_t count = 0;
    while (count < capacity) {
        /* "S:" is the level of deep sleep, which cannot be chosen. */
        if (strncmp(text, "S:", 2) == 0)
            text += strcspn(text, "\n");
        if (!*text || (text[0] == '\n' && text[1] >= 'A' && text[2] != ':'))
            break;
        char *end = (char *)text;
        double mhz = *text >= '0' && *text <= '9' ? (double)strtol(text, &end, 10) : 0;
        if (mhz > 0 && (strncmp(end, "Mhz", 3) == 0 || strncmp(end, "MHz", 3) == 0))
            clocks_mhz[count++] = mhz;
        text = end == text ? text + 1 : end;
    }
    return count;
}

/* The two numbers under a heading; zeros if there are not two. */
static joules_range read_pair(const struct amd_card *die, const char *heading)
{
    char text[TEXT_SIZE];
    double pair_mhz[2];
    sysfs_text(text, sizeof text, "%s/" LIMITS_FILE, die->directory);
    const char *section = strstr(text, heading);
    return section && scan_mhz(section + strlen(heading), pair_mhz, 2) == 2
               ? (joules_range){pair_mhz[0], pair_mhz[1]}
               : (joules_range){0};
}

static int list_clocks(void *state, size_t handle, joules_control control, double memory_clock_mhz,
                       double *clocks_mhz, size_t *count, struct text *why)
{
    (void)memory_clock_mhz;
    struct amd_card *die = ((struct amd_driver *)state)->cards[handle].dies[0];
    size_t which = control == JOULES_CONTROL_MEMORY_CLOCKS;
    joules_range *range = &die->clocks[which].range_mhz;
    joules_range stated = read_pair(die, domains[which].range_heading);
    char level[32], text[TEXT_SIZE];
    sysfs_line(level, sizeof level, "%s/" LEVEL_FILE, die->directory);
    if (stated.high > 0) {
        *range = stated;
    } else if (strcmp(level, "manual") != 0) { /* Under a lock, the levels show only the lock. */
        int error =
            sysfs_text(text, sizeof text, "%s/%s", die->directory, domains[which].levels_file);
        if (error)
            return outcome(error, die, domains[which].levels_file, why);
        size_t levels = scan_mhz(text, clocks_mhz, CLOCK_CAPACITY);
        *range = (joules_range){INFINITY, 0};
        for (size_t i = 0; i < levels; i++)
            *range =
                (joules_range){fmin(range->low, clocks_mhz[i]), fmax(range->high, clocks_mhz[i])};
    }
    /* Any clock between the two ends may be asked for. */
    clocks_mhz[0] = range->high;
    clocks_mhz[1] = range->low;
    *count = range->high == 0 ? 0 : range->high == range->low ? 1 : 2;
    return 0;
}

static bool has_only_a_cap(const struct amd_card *die, size_t which)
{
    return domains[which].letter == 'm' && amd_is_mi300(die);
}

/* Makes a lock into one that the driver takes. False, with the reason, if none is as good. */
static bool fit_lock(const struct amd_card *die, size_t which, joules_range *mhz, struct text *why)
{
    double lowest_mhz = die->clocks[which].range_mhz.low;
    if (lowest_mhz == 0)
        lowest_mhz = read_pair(die, domains[which].limits_heading).low;
    if (domains[which].letter == 'm' && amd_is_mi200(die)) {
        text_add(why, "the driver cannot limit an MI200's memory clock");
        return false;
    }
    if (has_only_a_cap(die, which) && round(mhz->low) > lowest_mhz) {
        text_printf(why, "the driver can only cap this clock, so give %.0f MHz as the lowest",
                    lowest_mhz);
        return false;
    }
    if ((amd_is_mi200(die) || amd_is_mi300(die)) && round(mhz->low) == round(mhz->high)) {
        if (round(mhz->low) > lowest_mhz)
            mhz->low = round(mhz->low) - 1;
        else
            mhz->high = round(mhz->high) + 1;
    }
    return true;
}

/* Returns an errno. The driver refuses a lowest clock above the highest in force. */
static int send_limits(const struct amd_card *die, size_t which, joules_range mhz)
{
    bool high_first = mhz.low > read_pair(die, domains[which].limits_heading).high;
    int error = 0;
    for (int i = 0; i < 2 && !error; i++) {
        int end = i ^ high_first;
        if (end == 0 && has_only_a_cap(die, which))
            continue;
        char command[48];
        snprintf(command, sizeof command, "%c %d %.0f\n", domains[which].letter, end,
                 fmin(end ? mhz.high : mhz.low, 1e6));
        error = sysfs_write(command, "%s/" LIMITS_FILE, die->directory);
    }
    return error ? error : sysfs_write("c\n", "%s/" LIMITS_FILE, die->directory);
}

static int set_level(const struct amd_card *die, const char *level, struct text *why)
{
    return outcome(sysfs_write(level, "%s/" LEVEL_FILE, die->directory), die, LEVEL_FILE, why);
}

static int lock_clock(struct amd_card *die, size_t which, joules_range mhz, struct text *why)
{
    if (!sysfs_exists("%s/" LIMITS_FILE, die->directory)) {
        text_add(why, "the driver's overdrive feature is off (amdgpu.ppfeaturemask)");
        return sysfs_exists("%s", die->directory) ? JOULES_ENOTSUP : JOULES_ELOST;
    }
    if (!fit_lock(die, which, &mhz, why))
        return JOULES_ENOTSUP;
    char level[32];
    sysfs_text(level, sizeof level, "%s/" LEVEL_FILE, die->directory);
    joules_range before = read_pair(die, domains[which].limits_heading);
    bool manual = strcmp(level, "manual\n") == 0;
    int error = manual ? 0 : set_level(die, "manual\n", why);
    if (error)
        return error;
    error = outcome(send_limits(die, which, mhz), die, LIMITS_FILE, why);
    if (error) {
        if (before.high > 0)
            send_limits(die, which, before);
        if (!manual)
            sysfs_write(*level ? level : "auto\n", "%s/" LEVEL_FILE, die->directory);
        return error;
    }
    struct amd_clock *clock = &die->clocks[which];
    if (clock->lock_mhz.high == 0)
        clock->limits_mhz = before;
    clock->lock_mhz = mhz;
    return 0;
}

static int unlock_clock(struct amd_card *die, size_t which, struct text *why)
{
    struct amd_clock *clock = &die->clocks[which];
    /* Radeons keep committed limits at any level. */
    if (clock->limits_mhz.high > 0)
        send_limits(die, which, clock->limits_mhz);
    int error = set_level(die, "auto\n", why);
    if (error)
        return error;
    clock->lock_mhz = clock->limits_mhz = (joules_range){0};
    joules_range other_mhz = die->clocks[!which].lock_mhz;
    return other_mhz.high > 0 ? lock_clock(die, !which, other_mhz, why) : 0;
}

static int change_clock(struct amd_card *die, size_t which, const joules_range *mhz,
                        struct text *why)
{
    return mhz && mhz->high > 0 ? lock_clock(die, which, *mhz, why) : unlock_clock(die, which, why);
}

static int write_control(void *state, size_t handle, joules_control control,
                         const joules_range *value, struct text *why)
{
    struct amd_card *card = &((struct amd_driver *)state)->cards[handle];
    if (control == JOULES_CONTROL_POWER_LIMIT)
        return write_cap(card, value->low, why);
    if (control == JOULES_CONTROL_PERSISTENCE)
        return JOULES_ENOTSUP;

    size_t which = control == JOULES_CONTROL_MEMORY_CLOCKS;
    joules_range before_mhz = card->dies[0]->clocks[which].lock_mhz;
    int error = change_clock(card->dies[0], which, value, why);
    if (!error && card->dies[1] && (error = change_clock(card->dies[1], which, value, why)))
        change_clock(card->dies[0], which, &before_mhz, why);
    return error;
}

const struct controls amd_controls = {read_control, write_control, list_clocks};
