#ifndef JOULES_BASE_ARRAY_H
#define JOULES_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

/* The array, moved if it needed more room for `count` items. Short of memory, it is as it was. */
void *array_grow(void *items, size_t *capacity, size_t count, size_t size);

/* Makes room for `count` items. False if out of memory. */
#define ARRAY_RESERVE(items, capacity, count)                                                      \
    ((items) = (__typeof__(items))array_grow((void *)(items), &(capacity), count,                  \
                                             sizeof(__typeof__(*(items)))),                        \
     (capacity) >= (count))

#endif
