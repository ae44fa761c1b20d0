/* Readings as compact text, a few letters each. docs/reference/record.md gives the format. */
#ifndef JOULES_ACQUIRE_READING_TEXT_H
#define JOULES_ACQUIRE_READING_TEXT_H

#include "acquire/reading.h"
#include "base/text.h"

/* What the next reading is written relative to. It is zeroed at the start of each text. */
struct reading_context {
    struct reading_fields {
        uint64_t time, step, took, value, stamp;
    } kinds[READING_KINDS];
};

void reading_write(struct reading_context *context, const struct reading *reading,
                   struct text *text);

/*
 * Moves *letters past one reading. False if they are not one, or its times are beyond any clock's.
 */
bool reading_parse(struct reading_context *context, const char **letters, struct reading *reading);

#endif
