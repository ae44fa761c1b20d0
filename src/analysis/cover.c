#include "analysis/cover.h"

#include "base/array.h"
#include "base/duration.h"

#include <stdlib.h>
#include <string.h>

void cover_free(struct cover *cover)
{
    free(cover->ranges);
    *cover = (struct cover){0};
}

bool cover_copy(struct cover *copy, const struct cover *cover)
{
    *copy = (struct cover){.forgotten_ns = cover->forgotten_ns};
    for (size_t i = 0; i < cover->count; i++)
        if (!cover_add(copy, cover->ranges[i]))
            return false;
    return true;
}

size_t cover_find(const struct cover *cover, int64_t time_ns)
{
    size_t count = cover->count;
    if (count > 0 && cover->ranges[count - 1].end_ns < time_ns)
        return count;
    return COUNT_BEFORE(cover->ranges, count, end_ns, time_ns);
}

bool cover_add(struct cover *cover, struct time_range range)
{
    if (range.end_ns <= range.start_ns)
        return true;
    if (!ARRAY_RESERVE(cover->ranges, cover->capacity, cover->count + 1))
        return false;
    struct time_range *ranges = cover->ranges;
    size_t first = cover_find(cover, range.start_ns), after = first;
    for (; after < cover->count && ranges[after].start_ns <= range.end_ns; after++)
        range = (struct time_range){min_ns(range.start_ns, ranges[after].start_ns),
                                    max_ns(range.end_ns, ranges[after].end_ns)};
    memmove(ranges + first + 1, ranges + after, (cover->count - after) * sizeof *ranges);
    ranges[first] = range;
    cover->count = cover->count + 1 - (after - first);
    return true;
}

bool cover_next_gap(const struct cover *cover, struct time_range *rest, struct time_range *gap)
{
    int64_t start_ns = max_ns(rest->start_ns, cover->forgotten_ns);
    size_t next = cover_find(cover, start_ns);
    if (next < cover->count && cover->ranges[next].start_ns <= start_ns)
        start_ns = cover->ranges[next++].end_ns;
    rest->start_ns =
        next < cover->count ? min_ns(rest->end_ns, cover->ranges[next].start_ns) : rest->end_ns;
    *gap = (struct time_range){start_ns, rest->start_ns};
    return gap->start_ns < gap->end_ns;
}

void cover_forget(struct cover *cover, int64_t before_ns)
{
    size_t old = cover_find(cover, before_ns);
    if (old == 0)
        return;
    cover->forgotten_ns = max_ns(cover->forgotten_ns, cover->ranges[old - 1].end_ns);
    cover->count -= old;
    memmove(cover->ranges, cover->ranges + old, cover->count * sizeof *cover->ranges);
}
