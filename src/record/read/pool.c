#include "record/read/pool.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pool_block {
    struct pool_block *previous;
    max_align_t items[];
};

static _Thread_local void (*on_exhausted)(void);

void pool_set_handler(void (*handler)(void))
{
    on_exhausted = handler;
}

void pool_exhausted(void)
{
    if (on_exhausted)
        on_exhausted();
    abort();
}

struct pool *pool_child(struct pool *parent)
{
    struct pool *child = POOL_NEW(parent, struct pool, 1);
    child->sibling = parent->child;
    return parent->child = child;
}

void pool_free(struct pool *pool)
{
    for (; pool->child; pool->child = pool->child->sibling)
        pool_free(pool->child);
    while (pool->last) {
        struct pool_block *block = pool->last;
        pool->last = block->previous;
        free(block);
    }
}

void *pool_array(struct pool *pool, size_t count, size_t size)
{
    struct pool_block *block =
        count < SIZE_MAX / 2 / size ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block)
        pool_exhausted();
    block->previous = pool->last;
    pool->last = block;
    return block->items;
}

char *pool_string(struct pool *pool, const char *string)
{
    size_t size = strlen(string) + 1;
    return memcpy(pool_array(pool, size, 1), string, size);
}

char *pool_printf(struct pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = pool_array(pool, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *pool_join(struct pool *pool, const char *first, const char *joint, const char *second)
{
    return pool_printf(pool, "%s%s%s", first, *first && *second ? joint : "", second);
}

/* The capacity is the count's next power of two, so it need not be stored. */
void *pool_grow(struct pool *pool, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *larger = pool_array(pool, count ? 2 * count : 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

void texts_add(struct texts *texts, struct pool *pool, const char *text)
{
    *POOL_ADD(pool, texts->items, texts->count) = text;
}

void texts_add_once(struct texts *texts, struct pool *pool, const char *text)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->items[i], text) == 0)
            return;
    texts_add(texts, pool, pool_string(pool, text));
}

size_t name_number(struct name_index *index, struct pool *pool, const char *name, size_t most)
{
    size_t count = index->names.count, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        int sign = strcmp(name, index->names.items[index->sorted[middle]]);
        if (sign == 0)
            return index->sorted[middle];
        if (sign > 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (count >= most)
        return most;
    index->sorted = pool_grow(pool, index->sorted, count, sizeof count);
    memmove(index->sorted + low + 1, index->sorted + low, (count - low) * sizeof count);
    texts_add(&index->names, pool, pool_string(pool, name));
    return index->sorted[low] = count;
}
