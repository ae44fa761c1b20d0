/* Chooses, among the numbers of a line, the one most likely to count steps. */
#ifndef JOULES_STEPS_COUNTERS_H
#define JOULES_STEPS_COUNTERS_H

#include "steps/tokens.h"

struct token_line {
    const char *skeleton;
    const struct token *first;
    const struct token *end;
};

/* Any of the tokens may be NULL. */
struct line_counter {
    const struct token *number;
    const struct token *word;  /* The name that says what `number` counts. */
    const struct token *bar;   /* Where the label of a bar ends. */
    const struct token *epoch; /* May be `number`. */
    const struct token *timer;
    enum unit unit;
};

struct line_counter counters_find(const struct token_line *line);

static inline bool token_has(const struct token *token, unsigned senses)
{
    return (token->meaning.senses & senses) != 0;
}

static inline bool token_is_count(const struct token *token)
{
    return token->kind == TOKEN_INTEGER || token->kind == TOKEN_FRACTION;
}

/* Whether the text between `token` and the one before it is made only of `allowed`. */
bool line_joins(const struct token_line *line, const struct token *token, const char *allowed);

#endif
