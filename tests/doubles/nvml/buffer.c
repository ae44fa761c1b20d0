#include "buffer.h"

#include "random.h"

#include <math.h>

/* Each block of entries has at most one gap, so that gaps are some 200 ms apart. */
enum { BLOCK_ENTRIES = 10, GAP_PLACES = 3, LATE_ENTRIES = 3 };

/* In periods. With 20 ms entries, a gap of one lasts 42 to 49 ms. */
static const double least_delay = 0.1, most_delay = 0.42;

void buffer_range(const struct gpu *gpu, int64_t time_ns, int64_t *first, int64_t *end)
{
    *first = gpu->replay ? 0 : INT64_MIN;
    if (gpu->replay)
        *end = (int64_t)series_count_at(&gpu->replay->series[SOURCE_BUFFER],
                                        model_replay_ns(gpu, time_ns));
    else
        *end = grid_last_tick(&gpu->entries, time_ns) + 1;
}

static bool dozes_through(const struct gpu *gpu, int64_t entry, int64_t time_ns)
{
    const struct board *board = gpu->board;
    int64_t stride = llround((double)board->buffer_doze_ns / board->buffer_period_ns);
    if (stride <= 1 || entry % stride == 0)
        return false;
    struct moment moment = history_at(&gpu->state->history, time_ns);
    return time_ns >= moment.dozes_ns || time_ns < moment.woke_ns + board->buffer_wake_ns;
}

/* How late an entry is because of a gap before it, or NEVER_NS if it is in the gap. */
static int64_t delay_ns(const struct gpu *gpu, int64_t entry)
{
    const struct board *board = gpu->board;
    int64_t block = (int64_t)floor((double)entry / BLOCK_ENTRIES);
    uint64_t key = random_bits(random_bits(gpu->key, STREAM_GAPS), block);
    int64_t first = block * BLOCK_ENTRIES + (int64_t)(random_bits(key, 0) % GAP_PLACES);
    int64_t end = first + (int64_t)(board->buffer_missing * BLOCK_ENTRIES + random_share(key, 1));
    if (first == end || entry < first || entry >= end + LATE_ENTRIES ||
        !model_busy(gpu, grid_tick_ns(&gpu->entries, first)))
        return 0;
    if (entry < end)
        return NEVER_NS;
    double periods = least_delay + (most_delay - least_delay) * random_share(key, 2);
    return (int64_t)(periods * board->buffer_period_ns) * (end + LATE_ENTRIES - entry) /
           LATE_ENTRIES;
}

int64_t buffer_entry_ns(const struct gpu *gpu, int64_t entry)
{
    if (gpu->replay)
        return gpu->state->replay_zero_ns +
               gpu->replay->series[SOURCE_BUFFER].points[entry].time_ns;
    int64_t due_ns = grid_tick_ns(&gpu->entries, entry), late_ns = delay_ns(gpu, entry);
    return late_ns == NEVER_NS || dozes_through(gpu, entry, due_ns) ? NEVER_NS : due_ns + late_ns;
}

double buffer_entry_w(const struct gpu *gpu, int64_t entry, int64_t time_ns)
{
    if (model_stuck(gpu, time_ns))
        return gpu->state->stuck_w[SOURCE_BUFFER];
    if (gpu->replay)
        return gpu->replay->series[SOURCE_BUFFER].points[entry].value;

    const struct board *board = gpu->board;
    int64_t seen_ns = time_ns - board->buffer_late_ns;
    double power_w = board->buffer_repeats ? model_power_w(gpu, SOURCE_INSTANT, seen_ns)
                                           : model_sense_w(gpu, FILTER_BUFFER, entry, seen_ns);
    return board->buffer_gain * power_w + board->buffer_bias_w;
}

double buffer_newest_w(const struct gpu *gpu, int64_t time_ns)
{
    int64_t first, entry;
    buffer_range(gpu, time_ns, &first, &entry);
    while (entry-- > first) {
        int64_t entry_ns = buffer_entry_ns(gpu, entry);
        if (entry_ns != NEVER_NS && entry_ns <= time_ns)
            return buffer_entry_w(gpu, entry, entry_ns);
    }
    return 0;
}
