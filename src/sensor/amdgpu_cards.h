/* What the files of the amdgpu back end share. */
#ifndef JOULES_SENSOR_AMDGPU_CARDS_H
#define JOULES_SENSOR_AMDGPU_CARDS_H

#include "sensor/amdgpu_metrics.h"
#include "sensor/sysfs_channel.h"

enum { MOST_DIES = 2, MOST_KFD_IDS = 8 };

struct amd_clock {
    joules_range limits_mhz; /* As they were before our lock; 0 if there is none. */
    joules_range lock_mhz;
    joules_range range_mhz; /* As last seen unlocked; 0 if never. */
};

/* A PCI device. One with a meter of its own becomes a channel, whose handle is its place. */
struct amd_card {
    char *directory;
    char *hwmon; /* NULL if it has none. */
    char *table; /* The path of gpu_metrics; NULL likewise. */
    uint64_t location;
    unsigned long model;
    struct number_file instant, average;
    struct gpu_metrics first; /* At discovery; all absent if it could not be read then. */
    enum metrics_verdict first_verdict;

    struct amd_card *meter; /* The card whose readings cover this one: itself, as a rule. */
    bool has_parts;         /* Other dies, or partitions. */

    /* Of a meter: the parts behind it that the process sees. */
    struct amd_card *dies[MOST_DIES];
    uint64_t kfd_ids[MOST_KFD_IDS];

    struct amd_clock clocks[2]; /* Graphics, then memory. */
};

struct amd_driver {
    char *sysfs_root;
    struct amd_card *cards; /* In PCI order. */
    size_t card_count;
};

/* amdgpu_cards.c */
bool amd_is_mi200(const struct amd_card *card);
bool amd_is_mi300(const struct amd_card *card); /* Or MI325, MI350 or MI355. */
bool amd_has_cards(const char *sysfs_root);
void amd_find_gpus(struct amd_driver *driver, struct discovery *found);
/* READ_UNSUPPORTED if there is no table, or none of a known revision. */
enum read_status amd_read_table(const struct amd_card *card, struct gpu_metrics *metrics);
/* The number in a file of some directory, or of the card's hwmon, times `scale`; or NaN. */
double amd_file_value(const char *directory, const char *file, double scale);
double amd_hwmon_value(const struct amd_card *card, const char *file, double scale);

/* amdgpu_telemetry.c */
void amd_read_telemetry(void *state, size_t handle, unsigned groups, joules_telemetry *telemetry);
bool amd_read_processes(void *state, size_t handle, bool graphics, struct process_list *list);

/* amdgpu_controls.c */
extern const struct controls amd_controls;

#endif
