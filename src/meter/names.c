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
}

/* Returns whatever the slot holds afterwards, which may be another thread's name. */
static struct name *insert(struct names *names, struct name *_Atomic *slot, const char *text,
                           size_t length, uint32_t hash)
{
    struct name *name = names->count < NAME_LIMIT ? calloc(1, sizeof *name + length + 1) : NULL;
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

struct name *names_intern(struct names *names, const char *text)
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
        if (!name)
            name = insert(names, slot, text, length, hash);
        if (!name)
            return &names->other;
        if (name->hash == hash && strcmp(name->text, text) == 0)
            return name;
    }
}
