/* Arrays that grow, and the search of those that are in order of time. */
#ifndef JOULES_BASE_ARRAY_H
#define JOULES_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The array, moved if it needed more room for `count` items. Short of memory, it is as it was. */
void *array_grow(void *items, size_t *capacity, size_t count, size_t size);

/* Makes room for `count` items. False if out of memory. */
#define ARRAY_RESERVE(items, capacity, count)                                                      \
    ((items) = (__typeof__(items))array_grow((void *)(items), &(capacity), count,                  \
                                             sizeof(__typeof__(*(items)))),                        \
     (capacity) >= (count))

static inline size_t array_search(const void *items, size_t count, size_t size, size_t offset,
                                  int64_t time_ns, bool inclusive)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        int64_t own_ns = *(const int64_t *)((const char *)items + middle * size + offset);
        if (own_ns < time_ns || (inclusive && own_ns == time_ns))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define ARRAY_SEARCH(items, count, member, time_ns, inclusive)                                     \
    array_search(items, count, sizeof *(items), offsetof(__typeof__(*(items)), member), time_ns,   \
                 inclusive)

/* How many items have a `member`, which ascends, before this time; or also at it. */
#define COUNT_BEFORE(items, count, member, time_ns)                                                \
    ARRAY_SEARCH(items, count, member, time_ns, false)
#define COUNT_UP_TO(items, count, member, time_ns) ARRAY_SEARCH(items, count, member, time_ns, true)

#endif
