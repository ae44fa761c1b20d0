#include "carbon/regions.h"

#include "carbon/region_lists.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { KEY_SIZE = 48, SUGGESTIONS = 6, FAR = 4 };

struct listed_region {
    const struct region_list *list;
    const struct region *region;
};

/* Steps through every list, from a zeroed entry. */
static bool advance(struct listed_region *entry)
{
    if (entry->list && (++entry->region)->code)
        return true;
    entry->list = entry->list ? entry->list + 1 : region_lists;
    entry->region = entry->list->regions;
    return entry->region != NULL;
}

/* Hyphens stay: us-east1 is Google's in South Carolina, and us-east-1 is AWS's in Virginia. */
static void make_key(const char *name, char key[KEY_SIZE])
{
    size_t length = 0;
    memset(key, 0, KEY_SIZE);
    for (; name && *name && length < KEY_SIZE - 1; name++)
        if (*name != ' ')
            key[length++] = (char)(*name == '_'                   ? '-'
                                   : *name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a'
                                                                  : *name);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* 1 for a state without "US-", or a part of a name; more for typing errors. */
static size_t distance(const char *key, const char *known)
{
    char other[KEY_SIZE];
    make_key(known, other);
    size_t length = strlen(key);
    if (!other[0])
        return FAR;
    if ((length == 2 && strncmp(other, "us-", 3) == 0 && strcmp(other + 3, key) == 0) ||
        (length > 3 && strstr(other, key)))
        return 1;
    if (strlen(other) == 2 && strncmp(key, other, 2) == 0 && key[2] == '-')
        return FAR - 1; /* A province, whose country is known. */
    size_t edits = edit_distance(key, other);
    return 3 * edits <= length ? least(edits + 1, FAR) : FAR;
}

static size_t mismatch(const char *key, const char *known)
{
    char other[KEY_SIZE];
    make_key(known, other);
    return !other[0] || strcmp(key, other) != 0;
}

/* The least over an entry's code, alias and name. */
static size_t compare(const char *key, const struct listed_region *entry,
                      size_t (*measure)(const char *, const char *))
{
    const struct region *region = entry->region;
    return least(least(measure(key, region->code), measure(key, region->alias)),
                 measure(key, entry->list->cloud ? NULL : region->name));
}

static bool find(const char *name, struct listed_region *entry)
{
    char key[KEY_SIZE];
    make_key(name, key);
    if (strcmp(key, "uk") == 0)
        make_key("GB", key);
    for (*entry = (struct listed_region){0}; advance(entry);)
        if (compare(key, entry, mismatch) == 0)
            return true;
    return false;
}

static void suggest(const char *name, struct text *why)
{
    char key[KEY_SIZE];
    make_key(name, key);
    text_printf(why, "there is no region '%.200s'", name);
    size_t count = 0;
    for (size_t wanted = 1; wanted < FAR && count == 0; wanted++)
        for (struct listed_region entry = {0}; count < SUGGESTIONS && advance(&entry);)
            if (compare(key, &entry, distance) == wanted)
                text_printf(why, "%s%s (%s)", count++ ? ", " : "; near ones are ",
                            entry.region->code,
                            entry.list->cloud ? entry.list->cloud : entry.region->name);
    text_add(why, "; give a country (DE), a US state (US-CA), a cloud region (us-east-1) or "
                  "'world', or else your grid's own intensity");
}

const char *region_find(const char *name, struct grid *grid, struct text *why)
{
    struct listed_region entry, place;
    if (!find(name, &entry) || !find(entry.list->cloud ? entry.region->name : name, &place)) {
        suggest(name, why);
        return NULL;
    }
    const struct listed_region *figure = entry.region->g_per_kwh > 0 ? &entry : &place;
    const struct publisher *publisher = &figure->list->publisher;
    *grid = (struct grid){figure->region->g_per_kwh, .year = figure->region->year};
    snprintf(grid->basis, sizeof grid->basis, "%s", publisher->basis);
    snprintf(grid->source, sizeof grid->source, "%s, for %s", publisher->name,
             figure->list->cloud ? figure->region->code : figure->region->name);
    return entry.region->code;
}
