/*
 * Level Zero lists the GPUs whose render nodes it may open, in PCI order, and as a rule an
 * integrated one last. Each tile of a card is a device, unless the hierarchy is COMPOSITE.
 * ZE_AFFINITY_MASK then picks among them. It never reorders cards, and skips what names nothing.
 * SYCL picks among those again, and numbers them afresh, by ONEAPI_DEVICE_SELECTOR=level_zero:LIST.
 */
#include "sensor/ze_visible.h"

#include <stdlib.h>
#include <string.h>

const char *const ze_variables[] = {"ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR", NULL};

static bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcmp(actual, value) == 0;
}

static bool may_use(const char *sysfs_root, const char *device)
{
    struct path_list nodes = {0};
    sysfs_list(&nodes, "renderD*", "%s/drm", device);
    const char *minor = nodes.count > 0 ? base_name(nodes.paths[0]) + strlen("renderD") : NULL;
    bool allowed = !minor || sysfs_may_render(sysfs_root, strtoull(minor, NULL, 10));
    path_list_free(&nodes);
    return allowed;
}

/* i915 has a hwmon for each tile, and xe a directory. */
static int count_tiles(const char *device)
{
    struct path_list tiles = {0}, hwmons = {0};
    sysfs_list(&tiles, "tile[0-9]", "%s", device);
    sysfs_list(&hwmons, "hwmon*", "%s/hwmon", device);
    int count = (int)tiles.count;
    for (size_t i = 0; tiles.count == 0 && i < hwmons.count; i++) {
        char name[32];
        sysfs_line(name, sizeof name, "%s/name", hwmons.paths[i]);
        count += strncmp(name, "i915_gt", strlen("i915_gt")) == 0;
    }
    path_list_free(&tiles);
    path_list_free(&hwmons);
    return count > 1 ? count : 1;
}

/* Whether the list has the entry "DEVICE", or "DEVICE.TILE" unless `tile` is negative. */
static bool lists(const char *entry, long device, long tile)
{
    for (; *entry; entry += *entry == ',') {
        char *end;
        if (strtol(entry, &end, 10) == device && end != entry &&
            (*end != '.' || (tile >= 0 && strtol(end + 1, NULL, 10) == tile)))
            return true;
        entry += strcspn(entry, ",");
    }
    return false;
}

static bool shows(long device, long tile)
{
    const char *mask = getenv(ze_variables[0]);
    return !mask || !*mask || strcmp(mask, "default") == 0 || lists(mask, device, tile);
}

/* A selector of any other form is taken to keep every GPU. */
static bool selects(long device)
{
    static const char prefix[] = "level_zero:";
    const char *selector = getenv(ze_variables[1]);
    if (!selector || strncmp(selector, prefix, strlen(prefix)) != 0)
        return true;
    const char *list = selector + strlen(prefix);
    return list[strspn(list, "0123456789,")] || lists(list, device, -1);
}

/* How many devices have been counted: before the mask, after it, and after the selector. */
struct numbering {
    int listed, offered, shown;
};

/* False if the card is hidden. */
static bool number_card(struct numbering *numbering, struct channel *channel, int tiles)
{
    bool flat = tiles > 1 && !variable_is("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    int seen = 0;
    for (int tile = 0; tile < tiles; tile++)
        seen += flat ? shows(numbering->listed + tile, -1) && selects(numbering->offered++)
                     : shows(numbering->listed, tile);
    if (!flat && seen > 0 && !selects(numbering->offered++))
        seen = 0;
    numbering->listed += flat ? tiles : 1;
    channel->index = numbering->shown;
    channel->aliases = flat && seen < ALIAS_LIMIT ? (UINT64_C(1) << seen) - 1 : 0;
    channel->shared = flat || seen < tiles;
    numbering->shown += flat ? seen : seen > 0;
    return seen > 0;
}

/* An integrated GPU has no meter, but takes the first number if PCI order is asked for. */
static struct numbering start_numbering(const char *sysfs_root)
{
    struct numbering numbering = {0};
    if (!variable_is("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1"))
        return numbering;
    char *device = sysfs_resolve("%s/bus/pci/drivers/i915/0000:00:02.0", sysfs_root);
    if (!device)
        device = sysfs_resolve("%s/bus/pci/drivers/xe/0000:00:02.0", sysfs_root);
    if (device && may_use(sysfs_root, device))
        numbering = (struct numbering){1, shows(0, 0), shows(0, 0) && selects(0)};
    free(device);
    return numbering;
}

void ze_keep_visible(const struct sysfs_channels *channels)
{
    struct discovery *found = channels->found;
    struct numbering numbering = start_numbering(found->sysfs_root);
    size_t kept = 0;
    bool visible = true, any_usable = false;
    for (size_t i = 0; i < found->channel_count; i++) {
        struct channel *channel = &found->channels[i];
        const char *device = channels->files[channel->handle].device;
        if (!channel->inside) {
            bool usable = !device || found->onlooker || may_use(found->sysfs_root, device);
            any_usable |= usable;
            visible = usable && number_card(&numbering, channel, device ? count_tiles(device) : 1);
        }
        if (visible)
            found->channels[kept++] = *channel;
    }
    if (kept == 0 && any_usable)
        notices_note(&found->notices, "intel", "hidden",
                     "List numbers from `sycl-ls` in it, or unset it.",
                     "ZE_AFFINITY_MASK or ONEAPI_DEVICE_SELECTOR hides every Intel GPU that has "
                     "a meter.");
    else if (kept == 0 && found->channel_count > 0)
        notices_note(&found->notices, "intel", "denied",
                     "Ask for GPUs in the job or container (`--gres=gpu:N`, `--device /dev/dri`), "
                     "or join the group of /dev/dri/renderD*.",
                     "This process may not use any of the machine's Intel GPUs.");
    found->channel_count = kept;
}
