#include "meter/names.h"

#include <stdlib.h>
#include <string.h>

void names_init(struct names *names)
{
    names->step.text = "step";
    names->other.text = "(other)";
    names->other.next = &names->step;
    names->newest = &names->other;
}

void names_free(struct names *names)
{
    struct name *name = names->newest;
    while (name && name != &names->other) {
        struct name *next = name->next;
        free(name);
        name = next;
    }
    for (int i = 0; i < UNIT_LIMIT; i++)
        free(names->units[i]);
}

/* Returns whatever the slot holds afterwards, which may be another thread's name. */
static struct name *insert(struct names *names, struct name *_Atomic *slot, const char *text,
                           size_t length, uint32_t hash)
{
    if (names->count >= NAME_LIMIT ||
        (names->count >= NEW_NAME_LIMIT &&
         atomic_exchange(&names->refused[hash % NAME_SLOTS], hash) != hash))
        return NULL;
    struct name *name = calloc(1, sizeof *name + length + 1);
    if (!name)
        return NULL;
    name->text = memcpy(name + 1, text, length + 1);
    name->hash = hash;

    struct name *found = NULL;
    if (!atomic_compare_exchange_strong(slot, &found, name)) {
        free(name);
        return found;
    }
    names->count++;
    name->next = names->newest;
    while (!atomic_compare_exchange_weak(&names->newest, &name->next, name))
        ;
    return name;
}

static inline struct name *look_up(struct names *names, const char *text, bool inserts)
{
    uint32_t hash = 2166136261U; /* FNV-1a */
    size_t length = 0;
    for (; text[length]; length++) {
        if (length == NAME_LENGTH_LIMIT)
            return NULL;
        hash = (hash ^ (unsigned char)text[length]) * 16777619U;
    }

    for (uint32_t index = hash;; index++) {
        struct name *_Atomic *slot = &names->slots[index % NAME_SLOTS];
        struct name *name = atomic_load_explicit(slot, memory_order_acquire);
        if (!name && inserts)
            name = insert(names, slot, text, length, hash);
        if (!name)
            return inserts || strcmp(text, names->other.text) == 0 ? &names->other : NULL;
        if (name->hash == hash && strcmp(name->text, text) == 0)
            return name;
    }
}

struct name *names_intern(struct names *names, const char *text)
{
    return look_up(names, text, true);
}

struct name *names_find(struct names *names, const char *text)
{
    return look_up(names, text, false);
}

unsigned char names_intern_unit(struct names *names, const char *text)
{
    size_t length = strnlen(text, UNIT_LENGTH_LIMIT + 1);
    for (int i = 0; length > 0 && length <= UNIT_LENGTH_LIMIT && i < UNIT_LIMIT; i++) {
        char *found = names->units[i], *copy = found ? NULL : strdup(text);
        if (copy && atomic_compare_exchange_strong(&names->units[i], &found, copy))
            return (unsigned char)(i + 1);
        free(copy);
        if (found && strcmp(found, text) == 0)
            return (unsigned char)(i + 1);
    }
    return 0;
}
