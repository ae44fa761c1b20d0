#include "record/flight_recorder.h"

#include "base/duration.h"

#include <stdlib.h>

/* Without a batch, the file is rewritten at no more than this rate. */
#define REWRITTEN_BYTES_PER_S 1e6
#define LEAST_REWRITE_GAP_NS (900 * NS_PER_MS)

void flight_recorder_add(struct flight_recorder *recorder, struct flight_entry *entry)
{
    entry->next = NULL;
    *(recorder->oldest ? &recorder->newest->next : &recorder->oldest) = entry;
    recorder->newest = entry;
    recorder->bytes += entry->bytes;
    recorder->unwritten++;
    if (++recorder->count > recorder->capacity)
        flight_recorder_drop_oldest(recorder);
}

void flight_recorder_drop_oldest(struct flight_recorder *recorder)
{
    struct flight_entry *entry = recorder->oldest;
    if (recorder->before_drop)
        recorder->before_drop(recorder->context, entry);
    recorder->oldest = entry->next;
    if (!recorder->oldest)
        recorder->newest = NULL;
    recorder->count--;
    recorder->bytes -= entry->bytes;
    free(entry);
}

bool flight_recorder_take_due(struct flight_recorder *recorder, size_t other_bytes, int64_t now_ns)
{
    double rewrite_s = (double)(other_bytes + recorder->bytes) / REWRITTEN_BYTES_PER_S;
    int64_t gap_ns = max_ns((int64_t)(rewrite_s * 1e9), LEAST_REWRITE_GAP_NS);
    if (recorder->batch ? recorder->unwritten < recorder->batch
                        : now_ns - recorder->written_ns < gap_ns)
        return false;
    recorder->unwritten = 0;
    recorder->written_ns = now_ns;
    return true;
}
