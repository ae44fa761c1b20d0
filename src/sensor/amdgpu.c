/*
 * AMD GPUs, through the kernel driver's sysfs files. AMD SMI reads the same files, so it would add
 * no figure, only a library whose layouts change between releases.
 *
 * Energy is only in the gpu_metrics table, and on many chips it is missing or wrong, so the counter
 * is on trial. Power is hwmon's, or else the table's whole watts.
 */
#include "sensor/amdgpu_cards.h"

#include "sensor/hip_visible.h"
#include "sensor/shortage.h"

#include <stdlib.h>

static enum read_status read_metric(const struct amd_card *card, enum metric metric,
                                    uint64_t *value)
{
    struct gpu_metrics metrics;
    enum read_status status = amd_read_table(card, &metrics);
    if (status != READ_OK)
        return status;
    if (metrics.values[metric] == METRIC_ABSENT)
        return card->first.values[metric] == METRIC_ABSENT ? READ_UNSUPPORTED : READ_FAILED;
    *value = metrics.values[metric];
    return READ_OK;
}

static enum read_status amd_read_power(void *state, size_t handle, enum power_domain domain,
                                       double *power_w)
{
    struct amd_card *card = &((struct amd_driver *)state)->cards[handle];
    if (domain == POWER_MEMORY)
        return READ_UNSUPPORTED;
    bool instant = domain == POWER_INSTANT;
    int64_t power_uw = 0;
    enum read_status status =
        number_file_read(instant ? &card->instant : &card->average, NULL, &power_uw);
    *power_w = (double)power_uw / 1e6;
    bool has_files = card->instant.path || card->average.path;
    if (has_files && status != READ_FAILED)
        return status;

    uint64_t whole_w = 0;
    status = read_metric(card, instant ? METRIC_CURRENT_W : METRIC_AVERAGE_W, &whole_w);
    *power_w = (double)whole_w;
    return has_files && status == READ_UNSUPPORTED ? READ_FAILED : status;
}

/* MI100's counter overflows in its firmware, and can pass a trial on its way to being wrong. */
static bool is_mi100(const struct amd_card *card)
{
    return card->model == 0x7388 || card->model == 0x738c || card->model == 0x738e ||
           card->model == 0x7390;
}

static enum read_status amd_read_counter(void *state, size_t handle, size_t route, uint64_t *ticks)
{
    const struct amd_card *card = &((struct amd_driver *)state)->cards[handle];
    if (route > 0 || is_mi100(card))
        return READ_UNSUPPORTED;
    enum read_status status = read_metric(card, METRIC_ENERGY, ticks);
    /* RDNA3 and RDNA4 leave it at 0. One that had counted before has only wrapped or been reset. */
    uint64_t first = card->first.values[METRIC_ENERGY];
    bool has_counted = first != 0 && first != METRIC_ABSENT;
    return status == READ_OK && *ticks == 0 && !has_counted ? READ_UNSUPPORTED : status;
}

static bool amd_asleep(void *state, size_t handle)
{
    return sysfs_is_suspended(((struct amd_driver *)state)->cards[handle].directory);
}

static void amd_close(void *state)
{
    struct amd_driver *driver = state;
    for (struct amd_card *card = driver->cards; card && card < driver->cards + driver->card_count;
         card++) {
        free(card->directory);
        free(card->hwmon);
        free(card->table);
        free(card->instant.path);
        free(card->average.path);
    }
    free(driver->cards);
    free(driver->sysfs_root);
    free(driver);
}

static void *amd_open(struct discovery *found)
{
    struct amd_driver *driver = shortage_check(calloc(1, sizeof *driver));
    if (!driver)
        return NULL;
    driver->sysfs_root = sysfs_resolve("%s", found->sysfs_root);
    if (driver->sysfs_root)
        amd_find_gpus(driver, found);
    if (found->channel_count > 0)
        return driver;
    amd_close(driver);
    return NULL;
}

const struct sensor amdgpu_sensor = {
    .name = "amdgpu",
    .kinds = 1U << JOULES_KIND_GPU,
    .may_hang = true, /* A read waits for the card's firmware. */
    .visibility_variables = hip_variables,
    .plausible = amd_has_cards,
    .open = amd_open,
    .close = amd_close,
    .read_power = amd_read_power,
    .read_counter = amd_read_counter,
    .asleep = amd_asleep,
    .read_telemetry = amd_read_telemetry,
    .read_processes = amd_read_processes,
    .controls = &amd_controls,
};
