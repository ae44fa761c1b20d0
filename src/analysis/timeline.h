/* Which names were open when, on one device. Names are numbered from 0. */
#ifndef JOULES_ANALYSIS_TIMELINE_H
#define JOULES_ANALYSIS_TIMELINE_H

#include "analysis/cover.h"

/* Edges this close are one moment: a program needs that long to end a window and begin the next. */
#define INSTANT_NS INT64_C(500000)

struct name_edge {
    int64_t time_ns;
    uint32_t key; /* Breaks ties, so that the order in which names were numbered plays no part. */
    uint16_t name;
    signed char sign; /* 1 where the name opens, and -1 where it closes. */
    bool is_join;     /* The name closes and opens again within an instant, so power goes on. */
};

/* A zeroed timeline is empty. Once an allocation has failed, `failed` is set. */
struct timeline {
    struct name_edge *edges;
    size_t count;
    size_t capacity;
    int name_count;
    bool failed;
};

void timeline_free(struct timeline *timeline);

/* Ranges may come in any order, and overlap. */
void timeline_add(struct timeline *timeline, int name, uint32_t key, struct time_range range);

/* Sorts the edges, and leaves each name opening and closing in turn. False if it has failed. */
bool timeline_finish(struct timeline *timeline);

/* A timeline that is the same within `kept`, and has next to no edges outside it. */
struct timeline timeline_thin(const struct timeline *timeline, const struct cover *kept);

#endif
