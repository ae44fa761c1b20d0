#include "history.h"

#include <math.h>
#include <stdbool.h>

/* How long a board must be idle before it dozes. */
static const int64_t rest_ns = 1000000000;

union packed {
    struct moment moment;
    uint64_t words[MOMENT_WORDS];
};

static const struct change *change_at(const struct history *history, uint64_t index)
{
    return &history->changes[index % HISTORY_SLOTS];
}

static struct moment extend(const struct history *history, const struct change *change,
                            int64_t time_ns)
{
    union packed packed;
    for (int word = 0; word < MOMENT_WORDS; word++)
        packed.words[word] = change->moment[word];
    struct moment moment = packed.moment;
    double duration_s = (time_ns - change->time_ns) * 1e-9;
    moment.steady = heat_advance(&history->heat, moment.steady, duration_s);
    transient_advance(&history->dynamics, &moment.transient, duration_s);
    return moment;
}

/* Returns false if nothing changes. */
static bool step(const struct history *history, struct moment *moment, int64_t time_ns,
                 double load_w, double limit_w)
{
    struct truth before = moment->steady, *after = &moment->steady;
    after->load_w = isnan(load_w) ? before.load_w : load_w;
    after->limit_w = isnan(limit_w) ? before.limit_w : limit_w;
    if (after->load_w == before.load_w && after->limit_w == before.limit_w)
        return false;
    transient_step(&history->dynamics, &moment->transient, heat_power_w(&history->heat, &before),
                   heat_power_w(&history->heat, after));

    if (after->load_w > history->heat.idle_w) {
        if (time_ns >= moment->dozes_ns)
            moment->woke_ns = time_ns;
        moment->dozes_ns = INT64_MAX;
    } else if (before.load_w > history->heat.idle_w) {
        moment->dozes_ns = time_ns + rest_ns;
    }
    return true;
}

void history_append(struct history *history, int64_t time_ns, double load_w, double limit_w)
{
    uint64_t count = history->count;
    union packed packed = {{.steady = {load_w, limit_w}, .dozes_ns = INT64_MIN}};
    if (count > 0) {
        const struct change *last = change_at(history, count - 1);
        if (time_ns < last->time_ns)
            time_ns = last->time_ns; /* Another writer read the clock later but got here first. */
        packed.moment = extend(history, last, time_ns);
        if (!step(history, &packed.moment, time_ns, load_w, limit_w))
            return;
    }
    struct change *next = &history->changes[count % HISTORY_SLOTS];
    next->time_ns = time_ns;
    for (int word = 0; word < MOMENT_WORDS; word++)
        next->moment[word] = packed.words[word];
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

struct moment history_at(const struct history *history, int64_t time_ns)
{
    for (;;) {
        uint64_t count = history->count;
        uint64_t oldest = count > HISTORY_KEPT ? count - HISTORY_KEPT : 0;
        const struct change *change = change_at(history, search(history, oldest, count, time_ns));
        struct moment moment = extend(history, change, time_ns);
        if (oldest > 0 && time_ns < change->time_ns)
            moment = (struct moment){{NAN, NAN, NAN, NAN}, .dozes_ns = INT64_MAX};
        if (history->count - oldest < HISTORY_SLOTS) /* Else a writer lapped the search. */
            return moment;
    }
}
