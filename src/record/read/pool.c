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

static void *or_exit(void *memory)
{
    if (memory)
        return memory;
    fputs("joules: out of memory\n", stderr);
    exit(2);
}

void *must_resize(void *memory, size_t count, size_t size)
{
    return or_exit(count < SIZE_MAX / 2 / size ? realloc(memory, count * size + 1) : NULL);
}

void *pool_array(struct pool *pool, size_t count, size_t size)
{
    struct pool_block *block =
        or_exit(count < SIZE_MAX / 2 / size ? calloc(1, sizeof *block + count * size) : NULL);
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
    char *made = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&made, format, arguments);
    va_end(arguments);
    char *kept = pool_string(pool, or_exit(length < 0 ? NULL : made));
    free(made);
    return kept;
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

void pool_free(struct pool *pool)
{
    while (pool->last) {
        struct pool_block *block = pool->last;
        pool->last = block->previous;
        free(block);
    }
}

void texts_add_once(struct texts *texts, struct pool *pool, const char *text)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->items[i], text) == 0)
            return;
    *POOL_ADD(pool, texts->items, texts->count) = pool_string(pool, text);
}
