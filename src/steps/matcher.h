/*
 * Matches a regular expression at a cost for each byte that no pattern or text can raise. The C
 * library's matcher cannot promise that, and the job's output waits while a line is matched.
 *
 * Each character, class or anchor of the pattern is a place, and a set of places is a few words.
 */
#ifndef JOULES_STEPS_MATCHER_H
#define JOULES_STEPS_MATCHER_H

#include "steps/event.h"

enum { PLACE_WORDS = 4, PLACE_CAPACITY = 64 * PLACE_WORDS, END_PLACE = PLACE_CAPACITY - 1 };

struct places {
    uint64_t words[PLACE_WORDS];
};

/* What lies on one side of an anchor. */
enum side { SIDE_EDGE, SIDE_WORD, SIDE_OTHER, SIDE_COUNT };

/* Starts zeroed. Places are numbered from the left of the pattern. */
struct matcher {
    struct places first;
    struct places after[PLACE_CAPACITY];
    struct places taking[256];                     /* By byte. */
    struct places holding[SIDE_COUNT][SIDE_COUNT]; /* Anchors, by their left and right. */
    struct places anchors;
    struct places captured; /* The group that holds the number. */
    struct places renewing; /* Where that group begins, if it is repeated: its last turn counts. */

    struct places before[PLACE_CAPACITY / 8][256]; /* For each byte of a set. */
    struct places live[STEP_LINE_MAX_BYTES + 1];   /* From which the text's rest can match. */
};

static inline bool places_has(const struct places *places, size_t place)
{
    return places->words[place / 64] >> place % 64 & 1;
}

static inline void places_add(struct places *places, size_t place)
{
    places->words[place / 64] |= UINT64_C(1) << place % 64;
}

static inline void places_join(struct places *places, const struct places *others)
{
    for (size_t i = 0; i < PLACE_WORDS; i++)
        places->words[i] |= others->words[i];
}

/* Call it once the members above `before` are filled in. */
void matcher_prepare(struct matcher *matcher);

/* Whether the text matches with a digit in the group. Stores where that digit's number starts. */
bool matcher_find_number(struct matcher *matcher, const char *text, size_t text_bytes,
                         size_t *number_at);

#endif
