/*
 * CUDA documents indices, UUIDs and their unique prefixes, and that the first invalid entry ends
 * the list. The rest is observed behaviour: a repeated GPU hides them all, a switch between indices
 * and UUIDs ends the list, and text after an index's digits is dropped.
 */
#include "sensor/cuda_visible.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { NO_MATCH = -1, AMBIGUOUS = -2 };

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static long match_index(const struct cuda_gpus *gpus, const char *entry)
{
    char *end;
    long index = strtol(entry, &end, 10);
    return end != entry && index >= 0 && (size_t)index < gpus->count ? index : NO_MATCH;
}

static long match_uuid(const struct cuda_gpus *gpus, const char *entry, size_t length)
{
    if (starts_with(entry, "MIG-GPU-")) { /* MIG-<the board's UUID>/<instance>/<instance> */
        entry += strlen("MIG-");
        length = strcspn(entry, "/,");
    }
    bool slice = starts_with(entry, "MIG-");
    long match = NO_MATCH;
    for (size_t gpu = 0; gpu < gpus->count; gpu++) {
        if (slice ? gpus->has_slice(gpus->context, gpu, entry, length)
                  : strncasecmp(gpus->uuid(gpus->context, gpu), entry, length) == 0)
            match = match == NO_MATCH ? (long)gpu : AMBIGUOUS;
    }
    return match;
}

/* A UUID that no healthy GPU has may be a lost one's, and the entries after it still count. */
static long match_lost(const struct cuda_gpus *gpus, const int *numbers)
{
    for (size_t gpu = 0; gpu < gpus->count; gpu++)
        if (numbers[gpu] < 0 && !*gpus->uuid(gpus->context, gpu))
            return (long)gpu;
    return NO_MATCH;
}

static void hide_all(const struct cuda_gpus *gpus, int *numbers)
{
    for (size_t gpu = 0; gpu < gpus->count; gpu++)
        numbers[gpu] = -1;
}

/* Gives the entry's GPU its number. Returns NULL, or why the list ends here. */
static const char *take_entry(const struct cuda_gpus *gpus, const char *entry, int number,
                              bool *by_uuid, int *numbers)
{
    size_t length = strcspn(entry, ",");
    while (length > 0 && entry[length - 1] == ' ')
        length--;
    bool slice = starts_with(entry, "MIG-");
    bool uuid = slice || starts_with(entry, "GPU-");
    if (number == 0)
        *by_uuid = uuid;

    long gpu = uuid ? match_uuid(gpus, entry, length) : match_index(gpus, entry);
    if (gpu == NO_MATCH && uuid)
        gpu = match_lost(gpus, numbers);
    if (gpu < 0)
        return gpu == AMBIGUOUS ? "matches several GPUs" : "names no GPU";
    if (uuid != *by_uuid)
        return "mixes indices with UUIDs";
    if (numbers[gpu] < 0) {
        numbers[gpu] = number;
    } else if (!slice) {
        hide_all(gpus, numbers);
        return "repeats a GPU";
    }
    return NULL;
}

struct cuda_selection cuda_select(const char *variable, const struct cuda_gpus *gpus, int *numbers)
{
    struct cuda_selection selection = {0};
    if (!variable) {
        for (size_t gpu = 0; gpu < gpus->count; gpu++)
            numbers[gpu] = (int)gpu;
        return selection;
    }
    hide_all(gpus, numbers);
    const char *entry = variable;
    for (int number = 0; *(entry += strspn(entry, " ")); number++) {
        selection.fault = take_entry(gpus, entry, number, &selection.by_uuid, numbers);
        if (selection.fault) {
            selection.entry = entry;
            break;
        }
        entry += strcspn(entry, ",");
        entry += *entry == ',';
    }
    return selection;
}
