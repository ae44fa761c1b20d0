#include "analysis/cover.h"

#include "base/array.h"
#include "base/duration.h"

#include <stdlib.h>
#include <string.h>

void cover_free(struct cover *cover)
{
    free(cover->stretches);
    *cover = (struct cover){0};
}

bool cover_copy(struct cover *copy, const struct cover *cover)
{
    *copy = (struct cover){.forgotten_ns = cover->forgotten_ns};
    for (size_t i = 0; i < cover->count; i++)
        if (!cover_add(copy, cover->stretches[i]))
            return false;
    return true;
}

size_t cover_find(const struct cover *cover, int64_t time_ns)
{
    size_t count = cover->count;
    if (count > 0 && cover->stretches[count - 1].end_ns < time_ns)
        return count;
    return COUNT_BEFORE(cover->stretches, count, end_ns, time_ns);
}

bool cover_add(struct cover *cover, struct stretch stretch)
{
    if (stretch.end_ns <= stretch.start_ns)
        return true;
    if (!ARRAY_RESERVE(cover->stretches, cover->capacity, cover->count + 1))
        return false;
    struct stretch *stretches = cover->stretches;
    size_t first = cover_find(cover, stretch.start_ns), after = first;
    for (; after < cover->count && stretches[after].start_ns <= stretch.end_ns; after++)
        stretch = (struct stretch){min_ns(stretch.start_ns, stretches[after].start_ns),
                                   max_ns(stretch.end_ns, stretches[after].end_ns)};
    memmove(stretches + first + 1, stretches + after, (cover->count - after) * sizeof *stretches);
    stretches[first] = stretch;
    cover->count = cover->count + 1 - (after - first);
    return true;
}

bool cover_next_gap(const struct cover *cover, struct stretch *rest, struct stretch *gap)
{
    int64_t start_ns = max_ns(rest->start_ns, cover->forgotten_ns);
    size_t next = cover_find(cover, start_ns);
    if (next < cover->count && cover->stretches[next].start_ns <= start_ns)
        start_ns = cover->stretches[next++].end_ns;
    rest->start_ns =
        next < cover->count ? min_ns(rest->end_ns, cover->stretches[next].start_ns) : rest->end_ns;
    *gap = (struct stretch){start_ns, rest->start_ns};
    return gap->start_ns < gap->end_ns;
}

void cover_forget(struct cover *cover, int64_t before_ns)
{
    size_t old = cover_find(cover, before_ns);
    if (old == 0)
        return;
    cover->forgotten_ns = max_ns(cover->forgotten_ns, cover->stretches[old - 1].end_ns);
    cover->count -= old;
    memmove(cover->stretches, cover->stretches + old, cover->count * sizeof *cover->stretches);
}
