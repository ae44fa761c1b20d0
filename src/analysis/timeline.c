#include "analysis/timeline.h"

#include "base/array.h"

#include <stdlib.h>

void timeline_free(struct timeline *timeline)
{
    free(timeline->edges);
    *timeline = (struct timeline){0};
}

static void add_edge(struct timeline *timeline, struct name_edge edge)
{
    if (edge.name >= timeline->name_count)
        timeline->name_count = edge.name + 1;
    if (ARRAY_RESERVE(timeline->edges, timeline->capacity, timeline->count + 1))
        timeline->edges[timeline->count++] = edge;
    else
        timeline->failed = true;
}

void timeline_add(struct timeline *timeline, int name, uint32_t key, struct time_range range)
{
    if (range.end_ns <= range.start_ns)
        return;
    add_edge(timeline, (struct name_edge){range.start_ns, key, (uint16_t)name, 1});
    add_edge(timeline, (struct name_edge){range.end_ns, key, (uint16_t)name, -1});
}

/* Openings come first, so that ranges that touch become one. */
static int by_time(const void *left, const void *right)
{
    const struct name_edge *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return a->sign != b->sign ? b->sign - a->sign : (a->key > b->key) - (a->key < b->key);
}

bool timeline_finish(struct timeline *timeline)
{
    struct {
        int depth;
        struct name_edge *closed;
    } *names = calloc((size_t)timeline->name_count + 1, sizeof *names);
    timeline->failed |= !names;
    if (!timeline->failed && timeline->count > 0) {
        qsort(timeline->edges, timeline->count, sizeof *timeline->edges, by_time);
        size_t kept = 0;
        for (size_t i = 0; i < timeline->count; i++) {
            struct name_edge edge = timeline->edges[i], *closed = names[edge.name].closed;
            if ((names[edge.name].depth += edge.sign) != (edge.sign > 0))
                continue;
            if (edge.sign < 0)
                names[edge.name].closed = &timeline->edges[kept];
            else if (closed && edge.time_ns - closed->time_ns < INSTANT_NS)
                edge.is_join = closed->is_join = true;
            timeline->edges[kept++] = edge;
        }
        timeline->count = kept;
    }
    free(names);
    return !timeline->failed;
}

static void add_open(struct timeline *thin, const struct name_edge *latest, int64_t time_ns,
                     int sign)
{
    for (const struct name_edge *edge = latest; edge < latest + thin->name_count; edge++)
        if (edge->sign > 0)
            add_edge(thin, (struct name_edge){time_ns, edge->key, edge->name, (signed char)sign});
}

struct timeline timeline_thin(const struct timeline *timeline, const struct cover *kept)
{
    struct name_edge *latest = calloc((size_t)timeline->name_count + 1, sizeof *latest);
    struct timeline thin = {.name_count = timeline->name_count, .failed = !latest};
    const struct name_edge *edge = timeline->edges, *end = edge + timeline->count;
    for (size_t i = 0; latest && i < kept->count; i++) {
        struct time_range range = kept->ranges[i];
        for (; edge < end && edge->time_ns <= range.start_ns; edge++)
            latest[edge->name] = *edge;
        add_open(&thin, latest, range.start_ns, 1);
        for (; edge < end && edge->time_ns < range.end_ns; edge++) {
            latest[edge->name] = *edge;
            add_edge(&thin, (struct name_edge){edge->time_ns, edge->key, edge->name, edge->sign});
        }
        add_open(&thin, latest, range.end_ns, -1);
    }
    free(latest);
    timeline_finish(&thin);
    return thin;
}
