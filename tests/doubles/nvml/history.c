#include "history.h"

#include <math.h>

static const struct change *change_at(const struct history *history, uint64_t index)
{
    return &history->changes[index % HISTORY_SLOTS];
}

static struct truth extend(const struct history *history, const struct change *change,
                           int64_t time_ns)
{
    struct truth start = {change->load_w, change->limit_w, change->excess_c, change->energy_j};
    return heat_advance(&history->heat, start, (time_ns - change->time_ns) * 1e-9);
}

void history_append(struct history *history, int64_t time_ns, double load_w, double limit_w)
{
    uint64_t count = history->count;
    struct truth before = {0};
    if (count > 0) {
        const struct change *last = change_at(history, count - 1);
        load_w = isnan(load_w) ? last->load_w : load_w;
        limit_w = isnan(limit_w) ? last->limit_w : limit_w;
        if (last->load_w == load_w && last->limit_w == limit_w)
            return;
        if (time_ns < last->time_ns)
            time_ns = last->time_ns; /* Another writer read the clock later but got here first. */
        before = extend(history, last, time_ns);
    }
    struct change *next = &history->changes[count % HISTORY_SLOTS];
    next->time_ns = time_ns;
    next->load_w = load_w;
    next->limit_w = limit_w;
    next->excess_c = before.excess_c;
    next->energy_j = before.energy_j;
    history->count = count + 1;
}

/* The last change at or before a time, else the oldest. Most queries are recent: gallop back. */
static uint64_t search(const struct history *history, uint64_t oldest, uint64_t count,
                       int64_t time_ns)
{
    uint64_t low = count - 1, high = count;
    for (uint64_t step = 1; low > oldest && change_at(history, low)->time_ns > time_ns; step *= 2) {
        high = low;
        low = low - oldest > step ? low - step : oldest;
    }
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (change_at(history, middle)->time_ns > time_ns)
            high = middle;
        else
            low = middle;
    }
    return low;
}

struct truth history_at(const struct history *history, int64_t time_ns)
{
    for (;;) {
        uint64_t count = history->count;
        uint64_t oldest = count > HISTORY_KEPT ? count - HISTORY_KEPT : 0;
        const struct change *change = change_at(history, search(history, oldest, count, time_ns));
        struct truth truth = extend(history, change, time_ns);
        if (oldest > 0 && time_ns < change->time_ns)
            truth = (struct truth){NAN, NAN, NAN, NAN};
        if (history->count - oldest < HISTORY_SLOTS) /* Else a writer lapped the search. */
            return truth;
    }
}
