#include "base/array.h"

#include <stdlib.h>

void *array_grow(void *items, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return items;
    size_t grown = count + count / 4 + 8;
    void *moved = realloc(items, grown * size);
    if (!moved)
        return items;
    *capacity = grown;
    return moved;
}
