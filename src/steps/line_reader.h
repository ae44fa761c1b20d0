/*
 * What one line says, taken alone: where its counter is, and how much it looks like a step.
 *
 * These facts depend only on the line's skeleton, which is the line with every digit turned to 0. A
 * program prints few skeletons, so nearly every line is read by hashing it and finding the answer
 * cached.
 */
#ifndef JOULES_STEPS_LINE_READER_H
#define JOULES_STEPS_LINE_READER_H

#include "steps/block_scan.h"
#include "steps/tokens.h"

enum grade {
    GRADE_NONE,
    GRADE_HINT,     /* "Processing batch 3", "step 100 val_loss 2.1" */
    GRADE_BARE_BAR, /* A bar with no label. */
    GRADE_LIKELY,   /* "step=10, lr=0.1", "[10] train-logloss:0.5" */
    GRADE_CLEAR,    /* "step 10", "[10/1000]", a bar labelled "Epoch 1" */
    GRADE_TRAINING, /* A counter beside a training loss. */
};

/* Which column of a table counts the steps, as its heading says. */
enum column {
    COLUMN_NONE,
    COLUMN_FIRST,  /* "Step  Training Loss" */
    COLUMN_SECOND, /* "epoch  iteration  loss" */
};

#define NOWHERE UINT16_MAX

struct line_facts {
    /* Offsets of numbers in the line, or NOWHERE. The epoch and rank are set at any grade. */
    uint16_t number_at;
    uint16_t total_at;
    uint16_t epoch_at;
    uint16_t rank_at;
    uint16_t second_at; /* In a row, a whole number that directly follows the first. */
    uint16_t timer_at;  /* The time that a bar has taken, as tqdm draws it. */
    uint32_t shape;     /* A hash of the words around the counter. */
    uint8_t unit;
    uint8_t grade;
    bool is_bar;
    bool is_title;     /* A counter with no measurement, which may come before its step. */
    bool has_loss;     /* A training loss, with its value. */
    bool stands_alone; /* Believable even as the only such line of a log. */
    uint8_t heading;   /* COLUMN_NONE unless the line heads a table of steps. */
};

#define READER_CACHE_SLOTS 4096

struct line_reader {
    struct cached_facts {
        uint64_t hash;
        uint16_t text_bytes;
        struct line_facts facts;
    } cache[READER_CACHE_SLOTS];
    struct vocabulary vocabulary;
    char skeleton[STEP_LINE_MAX_BYTES + SKELETON_PADDING_BYTES];
    struct token tokens[TOKEN_CAPACITY];
};

/* `reader` must be zeroed. */
void line_reader_init(struct line_reader *reader);

/* Takes 1 to STEP_LINE_MAX_BYTES of text. The result lasts until the next call. */
const struct line_facts *line_reader_read(struct line_reader *reader, const char *text,
                                          size_t text_bytes);

#endif
