/* amdgpu's binary gpu_metrics table. Only revisions whose layout is known are read. */
#ifndef JOULES_SENSOR_AMDGPU_METRICS_H
#define JOULES_SENSOR_AMDGPU_METRICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { METRICS_CAPACITY = 4096 };

enum metric {
    METRIC_ENERGY, /* In 2^-16 J. */
    METRIC_CURRENT_W,
    METRIC_AVERAGE_W,
    METRIC_HOTSPOT_C,
    METRIC_BUSY_PCT,
    METRIC_THROTTLERS, /* The kernel's SMU_THROTTLER_ bits. */
    METRIC_COUNT,
};

#define METRIC_ABSENT UINT64_MAX

struct gpu_metrics {
    unsigned format, revision;
    uint64_t values[METRIC_COUNT]; /* METRIC_ABSENT for what the revision or the chip lacks. */
};

enum metrics_verdict { METRICS_READ, METRICS_UNKNOWN_REVISION, METRICS_DAMAGED };

/* Takes any bytes, and always fills in all of *metrics. */
enum metrics_verdict metrics_parse(const uint8_t *bytes, size_t length,
                                   struct gpu_metrics *metrics);

#endif
