/*
 * Memory for reading and merging records. Allocations never fail: if memory runs out, they call a
 * handler that does not return. So the callers need no error paths, and whoever jumps out of the
 * handler gets the memory back by freeing the outermost pools.
 */
#ifndef JOULES_RECORD_READ_POOL_H
#define JOULES_RECORD_READ_POOL_H

#include <stddef.h>

/* Sets the calling thread's handler, which must exit or longjmp(). Without one, abort() is used. */
void pool_set_handler(void (*handler)(void));
_Noreturn void pool_exhausted(void);

/* Allocations that are freed together. A zeroed pool is empty. */
struct pool {
    struct pool_block *last;
    struct pool *child, *sibling;
};

/* A pool for passing needs. It may be freed at any time, and otherwise goes with its parent. */
struct pool *pool_child(struct pool *parent);
void pool_free(struct pool *pool);

/* The items are zeroed. */
void *pool_array(struct pool *pool, size_t count, size_t size);
#define POOL_NEW(pool, type, count) ((__typeof__(type) *)pool_array(pool, count, sizeof(type)))

char *pool_string(struct pool *pool, const char *string);
__attribute__((format(printf, 2, 3))) char *pool_printf(struct pool *pool, const char *format, ...);
/* Both texts with `joint` between them, or else the one that is not empty. */
const char *pool_join(struct pool *pool, const char *first, const char *joint, const char *second);

/* Returns an array with room for one more item than `count`. It must only ever grow this way. */
void *pool_grow(struct pool *pool, void *items, size_t count, size_t size);

/* Adds an item to an array, and gives its address, which holds until the next is added. */
#define POOL_ADD(pool, items, count)                                                               \
    ((items) = pool_grow(pool, (void *)(items), count, sizeof(__typeof__(*(items)))),              \
     &(items)[(count)++])

struct texts {
    const char **items;
    size_t count;
};

/* Adds the text itself, which must last as long as the pool. */
void texts_add(struct texts *texts, struct pool *pool, const char *text);
/* Adds a copy, unless the text is there already. */
void texts_add_once(struct texts *texts, struct pool *pool, const char *text);

/* Gives names numbers from 0, in the order in which they come. A zeroed one is empty. */
struct name_index {
    struct texts names;
    size_t *sorted;
};

/* A new name is copied, unless there are `most` already. It then gets that number. */
size_t name_number(struct name_index *index, struct pool *pool, const char *name, size_t most);

#endif
