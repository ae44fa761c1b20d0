/* Feeds any bytes to the gpu_metrics parser. */
#include "sensor/amdgpu_metrics.h"

#include <stdlib.h>
#include <string.h>

static void check(const uint8_t *bytes, size_t length)
{
    struct gpu_metrics metrics, again;
    enum metrics_verdict verdict = metrics_parse(bytes, length, &metrics);
    for (enum metric metric = 0; verdict != METRICS_READ && metric < METRIC_COUNT; metric++)
        if (metrics.values[metric] != METRIC_ABSENT)
            abort();
    if (verdict == METRICS_DAMAGED)
        return;
    /* A table is exactly as long as it says: more bytes change nothing, and fewer are a fault. */
    size_t size = bytes[0] | (size_t)bytes[1] << 8;
    if (metrics_parse(bytes, size, &again) != verdict ||
        memcmp(metrics.values, again.values, sizeof again.values) != 0 ||
        metrics_parse(bytes, size - 1, &again) != METRICS_DAMAGED)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    check(bytes, length);
    /* Again with a true header, which chance would seldom make. */
    uint8_t *table = length >= 4 ? malloc(length) : NULL;
    if (table) {
        memcpy(table, bytes, length);
        memcpy(table, (uint8_t[]){(uint8_t)length, (uint8_t)(length >> 8), 1, bytes[3] % 10}, 4);
        check(table, length);
    }
    free(table);
    return 0;
}
