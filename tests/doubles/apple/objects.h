/* The objects of the fake CoreFoundation, which the fake IOReport makes too. */
#ifndef APPLE_DOUBLE_OBJECTS_H
#define APPLE_DOUBLE_OBJECTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum type { DEAD, STRING, DATA, ARRAY, DICTIONARY, MUTABLE_DICTIONARY, SUBSCRIPTION };

struct object {
    enum type type;
    bool owned;   /* By the caller, who must release it once. Otherwise by its container. */
    char key[24]; /* Its name in its dictionary. */
    char bytes[96];
    size_t length;
    int64_t value;
    struct object **members;
    size_t count;
};

/* With no container, the caller owns it. */
struct object *object_new(enum type type, struct object *container, const char *key);
struct object *object_string(const char *text, struct object *container, const char *key);

/* Aborts, as the real one would crash, unless the object is alive and of that type. */
struct object *object_check(struct object *object, enum type type);

struct object *object_member(struct object *dictionary, const char *key);

/* Opens a file in the simulation's directory, $APPLESIM. */
int sim_open(const char *name, int flags);

/* Whether this call is to return NULL: the directory then has a file of its name. */
bool sim_fails(const char *function);

_Noreturn void sim_abort(const char *why);

#endif
