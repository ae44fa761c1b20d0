#include "sensor/amdgpu_metrics.h"

enum { HEADER_SIZE = 4, LISTED_REVISION = 9 };

/*
 * Offsets in format 1, by revision and in the order of `enum metric`; 0 for none. Revision 0's
 * counter has 32 bits and no stated unit. The APUs' formats have no counter, and powers whose unit
 * varies.
 */
static const uint8_t offsets[LISTED_REVISION][METRIC_COUNT] = {
    {0, 0, 34, 18, 28},      /* 1.0 */
    {24, 0, 22, 6, 16},      /* 1.1 */
    {24, 0, 22, 6, 16},      /* 1.2 */
    {24, 0, 22, 6, 16, 112}, /* 1.3 */
    {24, 10, 0, 4, 12},      /* 1.4 */
    {88, 10, 0, 4, 12},      /* 1.5 */
    {16, 10, 0, 4, 12},      /* 1.6 */
    {24, 10, 0, 4, 12},      /* 1.7 */
    {24, 10, 0, 4, 12},      /* 1.8 */
};

static size_t width_of(enum metric metric)
{
    return metric == METRIC_ENERGY || metric == METRIC_THROTTLERS ? 8 : 2;
}

static uint64_t little_endian(const uint8_t *bytes, size_t width)
{
    uint64_t value = 0;
    while (width-- > 0)
        value = value << 8 | bytes[width];
    return value;
}

/* A field that the chip lacks is all ones. */
static uint64_t field(const uint8_t *bytes, size_t width)
{
    uint64_t value = little_endian(bytes, width);
    return value == UINT64_MAX >> (64 - 8 * width) ? METRIC_ABSENT : value;
}

static bool parse_fixed(const uint8_t *bytes, size_t size, struct gpu_metrics *metrics)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        size_t offset = offsets[metrics->revision][metric];
        if (offset + width_of(metric) > size)
            return false;
        if (offset > 0)
            metrics->values[metric] = field(bytes + offset, width_of(metric));
    }
    return true;
}

/* A count, then packed entries: a tag (bits 0-9 number of values, 10-19 id, 20-23 type), values. */
static bool parse_listed(const uint8_t *bytes, size_t size, struct gpu_metrics *metrics)
{
    static const struct {
        unsigned id;
        enum metric metric;
    } wanted[] = {
        {0, METRIC_HOTSPOT_C}, {3, METRIC_CURRENT_W}, {4, METRIC_BUSY_PCT}, {7, METRIC_ENERGY}};
    size_t at = HEADER_SIZE + 4;
    if (size < at)
        return false;
    for (uint64_t left = little_endian(bytes + HEADER_SIZE, 4); left > 0; left--) {
        if (size - at < 8)
            return false;
        uint64_t tag = little_endian(bytes + at, 8), type = tag >> 20 & 0xf;
        size_t count = tag & 0x3ff, width = (size_t)1 << type / 2;
        at += 8;
        if (type > 7 || size - at < count * width)
            return false;
        for (size_t i = 0; count > 0 && i < sizeof wanted / sizeof *wanted; i++)
            if (wanted[i].id == (tag >> 10 & 0x3ff))
                metrics->values[wanted[i].metric] = field(bytes + at, width);
        at += count * width;
    }
    return true;
}

enum metrics_verdict metrics_parse(const uint8_t *bytes, size_t length, struct gpu_metrics *metrics)
{
    *metrics = (struct gpu_metrics){0};
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        metrics->values[metric] = METRIC_ABSENT;
    size_t size = length < HEADER_SIZE ? 0 : little_endian(bytes, 2);
    if (size < HEADER_SIZE || size > length)
        return METRICS_DAMAGED;
    metrics->format = bytes[2];
    metrics->revision = bytes[3];
    if (metrics->format != 1 || metrics->revision > LISTED_REVISION)
        return METRICS_UNKNOWN_REVISION;

    struct gpu_metrics read = *metrics;
    if (!(read.revision == LISTED_REVISION ? parse_listed : parse_fixed)(bytes, size, &read))
        return METRICS_DAMAGED;
    *metrics = read;
    return METRICS_READ;
}
