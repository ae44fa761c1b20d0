/* A CoreFoundation that counts references, and aborts on any use that the real one forbids. */
#include "objects.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GRAVES = 1 << 14 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long owned_count, most_owned;
/* The dead are kept for a while, so that a use of one is caught. */
static struct object *graves[GRAVES];
static size_t burials;

void sim_abort(const char *why)
{
    fprintf(stderr, "the Apple double was misused: %s\n", why);
    abort();
}

int sim_open(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("APPLESIM"), name);
    return open(path, flags | O_CLOEXEC, 0644);
}

bool sim_fails(const char *function)
{
    int fd = sim_open(function, O_RDONLY);
    return fd >= 0 && close(fd) == 0;
}

/* Written at every change, since a process may end without running its exit handlers. */
static void count_owned(long change)
{
    pthread_mutex_lock(&lock);
    owned_count += change;
    most_owned = owned_count > most_owned ? owned_count : most_owned;
    int fd = sim_open("references", O_WRONLY | O_CREAT);
    dprintf(fd, "%9ld %9ld\n", owned_count, most_owned);
    close(fd);
    pthread_mutex_unlock(&lock);
}

struct object *object_new(enum type type, struct object *container, const char *key)
{
    struct object *object = calloc(1, sizeof *object);
    if (!object)
        abort();
    *object = (struct object){type, .owned = !container};
    snprintf(object->key, sizeof object->key, "%s", key);
    if (!container) {
        count_owned(1);
        return object;
    }
    struct object **grown = (struct object **)reallocarray(
        (void *)container->members, container->count + 1, sizeof(struct object *));
    if (!grown)
        abort();
    container->members = grown;
    return grown[container->count++] = object;
}

struct object *object_string(const char *text, struct object *container, const char *key)
{
    struct object *string = object_new(STRING, container, key);
    string->length = (size_t)snprintf(string->bytes, sizeof string->bytes, "%s", text);
    return string;
}

struct object *object_check(struct object *object, enum type type)
{
    if (!object || object->type == DEAD)
        sim_abort(object ? "an object was used after its release" : "an object was NULL");
    if (object->type != type && !(type == DICTIONARY && object->type == MUTABLE_DICTIONARY))
        sim_abort("an object had the wrong type");
    return object;
}

struct object *object_member(struct object *dictionary, const char *key)
{
    object_check(dictionary, DICTIONARY);
    for (size_t i = 0; i < dictionary->count; i++)
        if (strcmp(dictionary->members[i]->key, key) == 0)
            return dictionary->members[i];
    return NULL;
}

static void bury(struct object *object) /* NOLINT(misc-no-recursion) */
{
    for (size_t i = 0; i < object->count; i++)
        bury(object->members[i]);
    free((void *)object->members);
    object->type = DEAD;
    free(graves[burials % GRAVES]);
    graves[burials++ % GRAVES] = object;
}

unsigned long CFGetTypeID(struct object *object)
{
    return object_check(object, object ? object->type : DEAD)->type;
}

void CFRelease(struct object *object)
{
    CFGetTypeID(object);
    if (!object->owned)
        sim_abort("a borrowed object was released");
    pthread_mutex_lock(&lock);
    bury(object);
    pthread_mutex_unlock(&lock);
    count_owned(-1);
}

static void check_encoding(uint32_t encoding)
{
    if (encoding != 0x08000100)
        sim_abort("the encoding was not UTF-8");
}

struct object *CFStringCreateWithCString(void *allocator, const char *text, uint32_t encoding)
{
    check_encoding(encoding);
    return allocator || sim_fails(__func__) ? NULL : object_string(text, NULL, "");
}

unsigned char CFStringGetCString(struct object *string, char *text, long size, uint32_t encoding)
{
    check_encoding(encoding);
    if ((long)object_check(string, STRING)->length >= size)
        return false;
    memcpy(text, string->bytes, string->length + 1);
    return true;
}

struct object *CFDictionaryCreateMutableCopy(void *allocator, long capacity, struct object *source)
{
    object_check(source, DICTIONARY);
    if (allocator || capacity < 0 || sim_fails(__func__))
        return NULL;
    return object_new(MUTABLE_DICTIONARY, NULL, "");
}

struct object *CFDictionaryGetValue(struct object *dictionary, struct object *key)
{
    struct object *value = object_member(dictionary, object_check(key, STRING)->bytes);
    return value && value->type == ARRAY && sim_fails(__func__) ? NULL : value;
}

long CFArrayGetCount(struct object *array)
{
    return (long)object_check(array, ARRAY)->count;
}

struct object *CFArrayGetValueAtIndex(struct object *array, long index)
{
    if (index < 0 || index >= CFArrayGetCount(array))
        sim_abort("an index was out of range");
    return array->members[index];
}

unsigned long CFDataGetTypeID(void)
{
    return DATA;
}

long CFDataGetLength(struct object *data)
{
    return (long)object_check(data, DATA)->length;
}

const char *CFDataGetBytePtr(struct object *data)
{
    return object_check(data, DATA)->bytes;
}
