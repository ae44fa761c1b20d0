/*
 * Finds AMD's cards, and makes one channel of each meter that the process's GPUs lie behind. The
 * two dies of an MI250 share a meter, and so do the partitions of an MI300.
 */
#include "sensor/amdgpu_cards.h"
#include "base/duration.h"
#include "sensor/hip_visible.h"
#include "sensor/shortage.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PCI_ADDRESS "*:??:??.[0-7]"
#define FUNCTION_BITS UINT64_C(7)
/* Well above what any such card draws. */
#define MAX_POWER_BEFORE_MI300_W 1500
#define MAX_POWER_W 3500

/* ---- Cards ---- */

static void list_directories(struct path_list *list, const char *sysfs_root)
{
    sysfs_list(list, PCI_ADDRESS, "%s/bus/pci/drivers/amdgpu", sysfs_root);
    /* A container may be shown only the DRM class. */
    DIR *drm = list->count == 0 ? sysfs_directory("%s/class/drm", sysfs_root) : NULL;
    for (struct dirent *entry; drm && (entry = readdir(drm));)
        if (strncmp(entry->d_name, "card", 4) == 0 && !strchr(entry->d_name, '-') &&
            sysfs_exists("%s/class/drm/%s/device/gpu_metrics", sysfs_root, entry->d_name))
            sysfs_list(list, "device", "%s/class/drm/%s", sysfs_root, entry->d_name);
    if (drm)
        closedir(drm);
}

bool amd_has_cards(const char *sysfs_root)
{
    if (sysfs_exists("%s/bus/pci/drivers/amdgpu", sysfs_root))
        return true;
    struct path_list list = {0};
    list_directories(&list, sysfs_root);
    bool any = list.count > 0;
    path_list_free(&list);
    return any;
}

/* From "domain:bus:device.function". */
static uint64_t location_of(const char *address)
{
    static const int widths[] = {0, 8, 5, 3};
    uint64_t location = 0;
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        char *end;
        location = location << widths[i] | strtoull(address, &end, 16);
        address = end + (*end != '\0');
    }
    return location;
}

static uint64_t read_hexadecimal(const struct amd_card *card, const char *file)
{
    char line[32];
    sysfs_line(line, sizeof line, "%s/%s", card->directory, file);
    return strtoull(line, NULL, 16);
}

static void examine(struct amd_card *card)
{
    card->meter = card;
    card->model = (unsigned long)read_hexadecimal(card, "device");
    card->table = sysfs_resolve("%s/gpu_metrics", card->directory);
    struct path_list hwmons = {0};
    sysfs_list(&hwmons, "hwmon*", "%s/hwmon", card->directory);
    card->hwmon = hwmons.count > 0 ? shortage_check(strdup(hwmons.paths[0])) : NULL;
    path_list_free(&hwmons);
    if (card->hwmon) {
        number_file_find(&card->instant, card->hwmon, "power1_input");
        number_file_find(&card->average, card->hwmon, "power1_average");
    }

    uint8_t bytes[METRICS_CAPACITY] = {0};
    size_t length = 0;
    if (card->table && !sysfs_is_suspended(card->directory))
        sysfs_bytes(bytes, sizeof bytes, &length, "%s", card->table);
    card->first_verdict = metrics_parse(bytes, length, &card->first);
}

static int by_location(const void *left, const void *right)
{
    uint64_t a = ((const struct amd_card *)left)->location;
    uint64_t b = ((const struct amd_card *)right)->location;
    return (a > b) - (a < b);
}

static void list_cards(struct amd_driver *driver, struct discovery *found)
{
    struct path_list list = {0};
    list_directories(&list, driver->sysfs_root);
    driver->cards = shortage_check(calloc(list.count + 1, sizeof *driver->cards));
    for (size_t i = 0; driver->cards && i < list.count; i++) {
        driver->cards[driver->card_count++] =
            (struct amd_card){list.paths[i], .location = location_of(base_name(list.paths[i]))};
        list.paths[i] = NULL;
    }
    path_list_free(&list);
    if (!driver->cards)
        return;
    qsort(driver->cards, driver->card_count, sizeof *driver->cards, by_location);
    for (size_t i = 0; i < driver->card_count; i++, found->progress++)
        examine(&driver->cards[i]);
}

/* The function's bits are ignored, since they hold a partition's number. */
static struct amd_card *card_at(const struct amd_driver *driver, uint64_t location)
{
    for (size_t i = 0; i < driver->card_count; i++)
        if ((driver->cards[i].location | FUNCTION_BITS) == (location | FUNCTION_BITS))
            return &driver->cards[i];
    return NULL;
}

/* ---- Reading a card's files ---- */

enum read_status amd_read_table(const struct amd_card *card, struct gpu_metrics *metrics)
{
    if (!card->table) {
        *metrics = card->first;
        return READ_UNSUPPORTED;
    }
    uint8_t bytes[METRICS_CAPACITY];
    size_t length = 0;
    int error = sysfs_bytes(bytes, sizeof bytes, &length, "%s", card->table);
    enum metrics_verdict verdict = metrics_parse(bytes, length, metrics);
    if (error)
        return read_status_of(error, card->table);
    /* A table that was of a known revision has not become another; it is garbled. */
    if (verdict == METRICS_UNKNOWN_REVISION && card->first_verdict != METRICS_READ)
        return READ_UNSUPPORTED;
    return verdict == METRICS_READ ? READ_OK : READ_FAILED;
}

double amd_file_value(const char *directory, const char *file, double scale)
{
    uint64_t value = 0;
    bool read = directory && sysfs_number(&value, "%s/%s", directory, file) == 0;
    return read ? (double)value * scale : NAN;
}

double amd_hwmon_value(const struct amd_card *card, const char *file, double scale)
{
    return amd_file_value(card->hwmon, file, scale);
}

/* ---- Dies ---- */

bool amd_is_mi200(const struct amd_card *card)
{
    return card->model == 0x7408 || card->model == 0x740c || card->model == 0x740f;
}

bool amd_is_mi300(const struct amd_card *card)
{
    return (card->model & ~0x11fUL) == 0x74a0;
}

/*
 * An MI250's second die has zeros in its table, where a missing figure would be all ones, and no
 * power in hwmon. A Radeon that idles below a watt looks the same, so the model counts too.
 */
static bool is_second_die(const struct amd_card *card)
{
    if (!amd_is_mi200(card) || card->instant.path || !card->table)
        return false;
    if (card->first_verdict != METRICS_READ)
        return !card->average.path;
    return card->first.values[METRIC_AVERAGE_W] == 0 && card->first.values[METRIC_ENERGY] == 0 &&
           (!card->average.path || amd_hwmon_value(card, "power1_average", 1) == 0);
}

static bool may_pair(const struct amd_card *die, const struct amd_card *first)
{
    return first->model == die->model && !first->has_parts && !is_second_die(first);
}

/*
 * The first die may come before or after its partner. They share the board's serial number; failing
 * that, modules follow one another in PCI order.
 */
static struct amd_card *find_partner(const struct amd_driver *driver, struct amd_card *die)
{
    char serial[64], other[64];
    sysfs_line(serial, sizeof serial, "%s/serial_number", die->directory);
    struct amd_card *cards = driver->cards, *end = cards + driver->card_count, *partner = NULL;
    size_t matches = 0;
    for (struct amd_card *card = cards; *serial && card < end; card++) {
        sysfs_line(other, sizeof other, "%s/serial_number", card->directory);
        if (may_pair(die, card) && strcmp(serial, other) == 0 && matches++ == 0)
            partner = card;
    }
    if (matches == 1)
        return partner;
    if (die > cards && may_pair(die, die - 1))
        return die - 1;
    return die + 1 < end && may_pair(die, die + 1) ? die + 1 : NULL;
}

static void pair_dies(const struct amd_driver *driver)
{
    for (size_t i = 0; i < driver->card_count; i++) {
        struct amd_card *die = &driver->cards[i];
        if (!is_second_die(die))
            continue;
        struct amd_card *first = find_partner(driver, die);
        if (first) {
            die->meter = first;
            first->has_parts = true;
        } else {
            free(die->table); /* Its zeros are no readings. */
            die->table = NULL;
        }
    }
}

/* ---- Channels ---- */

/* Only a Ryzen has a northbridge voltage, which identifies it even without a table. */
static bool is_ryzen(const struct amd_card *card)
{
    return card->first.format == 2 || card->first.format == 3 ||
           (card->hwmon && sysfs_exists("%s/in1_input", card->hwmon));
}

/* The id is the same for every process, whichever part of the module it sees. */
static void name_channel(const struct amd_card *card, const struct hip_device *device,
                         struct channel *channel)
{
    uint64_t unique_id = read_hexadecimal(card, "unique_id");
    if (unique_id == 0 && !card->has_parts)
        unique_id = device->unique_id;
    if (strchr(base_name(card->directory), ':'))
        snprintf(channel->pci_address, sizeof channel->pci_address, "%s",
                 base_name(card->directory));
    if (unique_id != 0)
        snprintf(channel->id, sizeof channel->id, "GPU-%016" PRIx64, unique_id);
    else
        snprintf(channel->id, sizeof channel->id, "amdgpu-%s", base_name(card->directory));
    sysfs_line(channel->name, sizeof channel->name, "%s/product_name", card->directory);
    if (!channel->name[0])
        snprintf(channel->name, sizeof channel->name, "AMD %s 0x%04lx",
                 is_ryzen(card) ? "APU" : "GPU", card->model);
}

/* A table of a later or an unknown revision may be that of a later, larger card. */
static double max_power_w(const struct amd_card *card)
{
    bool large = amd_is_mi300(card) || card->first_verdict == METRICS_UNKNOWN_REVISION ||
                 (card->first.format == 1 && card->first.revision >= 4);
    return large ? MAX_POWER_W : MAX_POWER_BEFORE_MI300_W;
}

static void add_channel(const struct amd_driver *driver, const struct amd_card *card,
                        const struct hip_device *device, int number, struct discovery *found)
{
    struct channel *channel = discovery_add(found);
    if (!channel)
        return;
    const struct gpu_metrics *table = &card->first;
    *channel = (struct channel){
        .kind = JOULES_KIND_GPU,
        .index = number,
        .physical_index = (int)(card - driver->cards), /* AMD SMI's order is PCI's. */
        .handle = (size_t)(card - driver->cards),
        .shared = card->has_parts,
        .spare = is_ryzen(card), /* Beside another GPU, its figure is really the CPU's. */
        .max_power_w = max_power_w(card),
        .period_ns = NS_PER_MS,
        .sample_ns = 20 * NS_PER_MS,
        .counter_unit_j = 0x1p-16,
        .counter_on_trial = true,
    };
    name_channel(card, device, channel);
    channel->with_cpu = channel->spare || device->has_cpu || card->model == 0x74a0 ||
                        strstr(channel->name, "MI300A");
    /* Before MI200, firmware counts in 32 bits. */
    if (table->revision < 4 && table->values[METRIC_ENERGY] <= UINT32_MAX && !amd_is_mi200(card))
        channel->counter_range = UINT64_C(1) << 32;
    if (!sysfs_is_suspended(card->directory))
        channel->power_limit_w = fmax(0, amd_hwmon_value(card, "power1_cap", 1e-6));
    sysfs_line(channel->driver_version, sizeof channel->driver_version, "%s/module/amdgpu/version",
               driver->sysfs_root);
    if (card->first_verdict == METRICS_UNKNOWN_REVISION && !channel->spare)
        notices_note(&found->notices, "amdgpu", "revision", "A newer joules may know it.",
                     "%s has gpu_metrics revision %u.%u, which is unknown, so its power is sampled "
                     "instead of its energy counted.",
                     channel->id, table->format, table->revision);
}

static void add_device(const struct amd_driver *driver, const struct hip_device *device, int number,
                       struct discovery *found)
{
    struct amd_card *die = card_at(driver, device->location);
    if (!die) {
        notices_warn(
            &found->notices, "amdgpu", "lost", "Look for amdgpu errors in dmesg.",
            "AMD GPU %d is not measured: the compute driver does not say which card it is.",
            number);
        return;
    }
    struct amd_card *card = die->meter;
    if (!card->dies[0])
        add_channel(driver, card, device, number, found);
    card->dies[card->dies[0] && card->dies[0] != die] = die;
    for (size_t i = 0; i < MOST_KFD_IDS; i++)
        if (card->kfd_ids[i] == 0) {
            card->kfd_ids[i] = device->kfd_id;
            break;
        }
    for (size_t i = 0; i < found->channel_count; i++) {
        struct channel *channel = &found->channels[i];
        if (&driver->cards[channel->handle] == card && number - channel->index < ALIAS_LIMIT)
            channel->aliases |= UINT64_C(1) << (number - channel->index);
    }
}

static void mark_partitions(const struct amd_driver *driver, const struct hip_devices *devices)
{
    for (size_t i = 0; i < devices->count; i++) {
        struct amd_card *card = card_at(driver, devices->items[i].location);
        if (card && card->location != devices->items[i].location)
            card->has_parts = true;
    }
    /* A process that is given only the first partition sees no other. */
    for (size_t i = 0; i < driver->card_count; i++) {
        char mode[16];
        struct amd_card *card = &driver->cards[i];
        if (!sysfs_is_suspended(card->directory) &&
            sysfs_line(mode, sizeof mode, "%s/current_compute_partition", card->directory) == 0)
            card->has_parts |= strstr(mode, "PX") && strcmp(mode, "SPX") != 0;
    }
}

void amd_find_gpus(struct amd_driver *driver, struct discovery *found)
{
    list_cards(driver, found);
    found->gpu_total = (int)driver->card_count;
    pair_dies(driver);
    struct hip_devices devices = {0};
    hip_devices_find(&devices, driver->sysfs_root);
    /* The power files need neither the compute driver nor a render node. */
    if (found->onlooker && devices.withheld > 0)
        devices.count = devices.withheld = 0;
    /* Cards draw power even if the compute driver lists none. */
    bool listed = devices.count > 0 || devices.withheld > 0, discrete = false;
    for (size_t i = 0; i < driver->card_count; i++) {
        discrete |= !is_ryzen(&driver->cards[i]);
        if (!listed)
            hip_devices_add(&devices, (struct hip_device){driver->cards[i].location});
    }
    mark_partitions(driver, &devices);

    struct notices missing = {0};
    if (devices.count == 0 && devices.withheld > 0)
        notices_note(&missing, "amdgpu", "denied",
                     "Ask for GPUs in the job or container (`--gres=gpu:N`, `--device /dev/kfd "
                     "--device /dev/dri`), or join the group of /dev/dri/renderD*.",
                     "This process may not use any of the machine's AMD GPUs.");
    if (!found->physical)
        hip_devices_filter(&devices, &missing);
    /* Few people compute on integrated graphics, so its absence needs no notice. */
    if (discrete)
        notices_move(&found->notices, &missing);
    notices_free(&missing);

    for (size_t i = 0; !found->physical && i < devices.count; i++, found->progress++)
        add_device(driver, &devices.items[i], (int)i, found);
    for (size_t place = 0; found->physical && place < driver->card_count;
         place++, found->progress++)
        for (size_t i = 0; i < devices.count; i++)
            if (card_at(driver, devices.items[i].location) == &driver->cards[place])
                add_device(driver, &devices.items[i], (int)place, found);
    free(devices.items);
}
