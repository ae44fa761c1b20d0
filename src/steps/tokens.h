/* Cuts a line's skeleton (see block_scan.h) into names, numbers and bars, without punctuation. */
#ifndef JOULES_STEPS_TOKENS_H
#define JOULES_STEPS_TOKENS_H

#include "steps/event.h"
#include "steps/words.h"

enum token_kind {
    TOKEN_EDGE, /* Before the first token and after the last. */
    TOKEN_NAME,
    TOKEN_INTEGER,
    TOKEN_FRACTION, /* "10/500" or "10 of 500" */
    TOKEN_DECIMAL,
    TOKEN_PERCENT,
    TOKEN_STAMP, /* A date, time, version or address. */
    TOKEN_BAR,
};

struct token {
    uint16_t at;
    uint16_t end;
    uint16_t total_at;      /* Fractions only. */
    struct meaning meaning; /* Names only. */
    uint8_t kind;
};

/* A reader may look this many tokens to either side of any token without checking. */
#define TOKEN_MARGIN 4
#define TOKEN_CAPACITY (STEP_LINE_MAX_BYTES + 2 * TOKEN_MARGIN)

/* Stores the tokens from tokens[TOKEN_MARGIN] on, and returns their count. */
size_t tokens_cut(const struct vocabulary *vocabulary, const char *skeleton, size_t text_bytes,
                  struct token tokens[TOKEN_CAPACITY]);

#endif
