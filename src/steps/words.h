/* The vocabulary of training logs. */
#ifndef JOULES_STEPS_WORDS_H
#define JOULES_STEPS_WORDS_H

#include <stddef.h>
#include <stdint.h>

/* What a counter counts. Of several in one line, the one latest in this list is the step. */
enum unit {
    UNIT_NONE,
    UNIT_ROW,      /* "10  0.53  0.21", under a heading */
    UNIT_INDEX,    /* "[10]" or "10:" */
    UNIT_EPOCH,    /* The step only when nothing finer is counted. */
    UNIT_PLURAL,   /* A plural, as in "steps: 10", which is more often a setting. */
    UNIT_FRACTION, /* "[10/1000]" */
    UNIT_ROUND,
    UNIT_BATCH,
    UNIT_ITERATION,
    UNIT_STEP,
    UNIT_UPDATE, /* Named as the optimiser's step. */
    UNIT_BAR,
};

enum sense {
    SENSE_PLURAL = 1 << 0,
    SENSE_TRAIN = 1 << 1,
    SENSE_EVAL = 1 << 2,
    SENSE_LOSS = 1 << 3,
    SENSE_NOTICE = 1 << 4,      /* Work other than training: loading, saving, warming up. */
    SENSE_SETTING = 1 << 5,     /* Makes a limit or another quantity of the word beside it. */
    SENSE_GLOBAL = 1 << 6,      /* Makes a step the optimiser's. */
    SENSE_FILLER = 1 << 7,      /* Changes nothing: "current", "idx", "done". */
    SENSE_PREPOSITION = 1 << 8, /* "at step 10" refers to a step without marking it. */
    SENSE_RANK = 1 << 9,        /* Followed by the number of the process that is writing. */
    SENSE_DATA = 1 << 10,       /* What a bar counts when it is not training. */
    SENSE_NOT_FINITE = 1 << 11,
    SENSE_COMPOUND = 1 << 12,   /* Several words joined, as in "val_loss". */
    SENSE_NEEDS_STOP = 1 << 13, /* A unit only as an abbreviation: "Up. 500". */
};

struct meaning {
    uint16_t senses;
    uint8_t unit;
};

#define VOCABULARY_SLOTS 1024

/* An index of the words, by their first eight letters. */
struct vocabulary {
    uint64_t keys[VOCABULARY_SLOTS];
    struct meaning meanings[VOCABULARY_SLOTS];
};

void vocabulary_init(struct vocabulary *vocabulary);

/* The meaning of a name, which may join words: "global_step", "train/loss", "valLoss". */
struct meaning vocabulary_look_up(const struct vocabulary *vocabulary, const char *name,
                                  size_t name_bytes);

#endif
