/* Memory for reading records. Nothing is being measured here, so running out of it ends the
 * process. */
#ifndef JOULES_RECORD_READ_POOL_H
#define JOULES_RECORD_READ_POOL_H

#include <stddef.h>

/* Allocations that are freed together. A zeroed pool is empty. */
struct pool {
    struct pool_block *last;
};

/* Zeroed. */
void *pool_array(struct pool *pool, size_t count, size_t size);
char *pool_string(struct pool *pool, const char *string);
__attribute__((format(printf, 2, 3))) char *pool_printf(struct pool *pool, const char *format, ...);
/* Both texts with `joint` between them, or else the one that is not empty. */
const char *pool_join(struct pool *pool, const char *first, const char *joint, const char *second);
void pool_free(struct pool *pool);

/* Returns an array with room for one more item than `count`. It must only ever grow this way. */
void *pool_grow(struct pool *pool, void *items, size_t count, size_t size);

/* Adds an item to an array, and gives its address, which holds until the next. */
#define POOL_ADD(pool, items, count)                                                               \
    ((items) = pool_grow(pool, (void *)(items), count, sizeof(__typeof__(*(items)))),              \
     &(items)[(count)++])

/* realloc() that never fails. */
void *must_resize(void *memory, size_t count, size_t size);

struct texts {
    const char **items;
    size_t count;
};

/* Adds a copy, unless the text is there already. */
void texts_add_once(struct texts *texts, struct pool *pool, const char *text);

#endif
