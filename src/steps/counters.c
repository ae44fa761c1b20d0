#include "steps/counters.h"

#include "base/ascii.h"

#include <string.h>

bool line_joins(const struct token_line *line, const struct token *token, const char *allowed)
{
    for (size_t at = token[-1].end; at < token->at; at++) {
        if (line->skeleton[at] == '0')
            break; /* The lower end of a range, which belongs to the token. */
        const char *match = allowed;
        while (*match && *match != line->skeleton[at])
            match++;
        if (!*match)
            return false;
    }
    return true;
}

static bool opens_bracket(const struct token_line *line, const struct token *token)
{
    size_t at = token->at;
    while (at > 0 && line->skeleton[at - 1] == ' ')
        at--;
    return at > 0 && (line->skeleton[at - 1] == '[' || line->skeleton[at - 1] == '(');
}

static bool is_ordinal_ending(const char *at)
{
    return strncmp(at, "th ", 3) == 0 || strncmp(at, "st ", 3) == 0 || strncmp(at, "nd ", 3) == 0 ||
           strncmp(at, "rd ", 3) == 0;
}

/* The name that says what a number counts: "step: 10", "Iter(train) [10/50]", "2/7 batches". */
static const struct token *find_word(const struct token_line *line, const struct token *number)
{
    bool has_suffix = number[1].kind == TOKEN_NAME && number[1].at == number->end;
    if (has_suffix && number[1].meaning.unit)
        return number + 1;
    if (has_suffix && number[2].meaning.unit && line_joins(line, number + 2, " ") &&
        is_ordinal_ending(line->skeleton + number->end))
        return number + 2;
    if (has_suffix && number->kind == TOKEN_INTEGER)
        return NULL; /* "10ms" */

    bool is_table_cell = line->skeleton[0] == '|' && line->end - line->first == 2;
    if (number[-1].meaning.unit && !token_has(number - 2, SENSE_SETTING) &&
        line_joins(line, number, is_table_cell ? " |" : " \t:=#[(\"'"))
        return number - 1;
    if (number[-1].meaning.unit && line_joins(line, number, " \t:=#[(\"'") &&
        !line_joins(line, number - 1, " -"))
        return number - 1; /* The setting word before it belongs to another phrase. */
    if (number[-2].meaning.unit && token_has(number - 1, SENSE_TRAIN | SENSE_FILLER) &&
        line_joins(line, number - 1, " (") && line_joins(line, number, " .:=)["))
        return number - 2;
    if (number->kind == TOKEN_FRACTION && number[1].meaning.unit &&
        line_joins(line, number + 1, " ") && !token_is_count(number + 2))
        return number + 1;
    return NULL;
}

static enum unit unit_of_word(const struct token_line *line, const struct token *word,
                              const struct token *number)
{
    enum unit unit = word->meaning.unit;
    if (!token_has(word, SENSE_PLURAL) || number->kind == TOKEN_FRACTION || unit == UNIT_UPDATE)
        return unit;
    /* "No Iterations 12" is how many a solver needed. */
    bool is_amount = token_has(word - 1, SENSE_FILLER) && line_joins(line, word, " ") &&
                     line_joins(line, number, " ");
    return unit == UNIT_EPOCH || is_amount ? UNIT_NONE : UNIT_PLURAL;
}

/* What a number counts when no word says. */
static enum unit unit_of_position(const struct token_line *line, const struct token *number,
                                  bool follows_measure)
{
    const char *after = line->skeleton + number->end;
    bool is_bracketed = opens_bracket(line, number);

    if (number->kind == TOKEN_FRACTION) {
        if (token_has(number - 1, SENSE_SETTING | SENSE_RANK | SENSE_DATA) &&
            line_joins(line, number, " :=["))
            return UNIT_NONE;
        /* After the measures it is a score: "loss 0.3 correct 671/1000". */
        return is_bracketed || !follows_measure ? UNIT_FRACTION : UNIT_NONE;
    }
    if (follows_measure)
        return UNIT_NONE;
    if (*after == ']' &&
        (is_bracketed ? !is_letter(line->skeleton[number[-1].at]) ||
                            number[-1].end + 1 < number->at || number == line->first
                      : opens_bracket(line, number - 1)))
        return UNIT_INDEX; /* "[10]" or "[1, 2000]", but not "python[4711]" */
    if (number - 1 == line->first && number[-1].kind == TOKEN_NAME && !number[-1].meaning.senses &&
        line_joins(line, number, " :="))
        return UNIT_INDEX; /* A word of the user's own: "i=10", "cycle 10" */
    if (number != line->first || !line_joins(line, number, " \t|"))
        return UNIT_NONE;
    if (*after == ':' || *after == '/')
        return UNIT_INDEX;
    return is_blank(*after) ? UNIT_ROW : UNIT_NONE;
}

/* In "[1/10][20/500]", "[1, 2000]" and "Train: 1 [20/500]", the first number is the epoch. */
static bool follows_epoch(const struct token_line *line, const struct token *number)
{
    const struct token *before = number - 1;
    return token_is_count(before) && line_joins(line, number, " ,[]") &&
           (opens_bracket(line, before) || token_has(before - 1, SENSE_TRAIN));
}

/* tqdm follows its counter with the time taken: "5/10 [00:01", "5/? [00:01", "5it [00:01". */
static const struct token *find_timer(const struct token_line *line, const struct token *number)
{
    const struct token *timer = number + (number[1].kind == TOKEN_NAME ? 2 : 1);
    if (timer->kind != TOKEN_STAMP || timer->end - timer->at > 8 ||
        line->skeleton[timer->at - 1] != '[')
        return NULL;
    return line->skeleton[timer->end] == '<' || line->skeleton[timer->end] == ',' ? timer : NULL;
}

/* The bar that a counter belongs to, or the counter itself when only a timer shows that. */
static const struct token *find_bar(const struct token_line *line, const struct token *number)
{
    if (number[-1].kind == TOKEN_BAR && number->kind == TOKEN_FRACTION)
        return number - 1;
    if (number[-2].kind == TOKEN_BAR && number[-1].kind == TOKEN_PERCENT)
        return number->kind == TOKEN_FRACTION ? number - 2 : NULL;
    if (number[1].kind == TOKEN_BAR && number->kind == TOKEN_FRACTION)
        return number + 1;
    return find_timer(line, number) ? number : NULL;
}

struct line_counter counters_find(const struct token_line *line)
{
    struct line_counter best = {0};
    bool follows_measure = false;

    for (const struct token *number = line->first; number < line->end; number++) {
        follows_measure |= number->kind == TOKEN_DECIMAL && token_has(number - 1, SENSE_LOSS);
        if (!token_is_count(number))
            continue;

        const struct token *word = find_word(line, number);
        const struct token *bar = find_bar(line, number);
        enum unit unit = word ? unit_of_word(line, word, number)
                              : unit_of_position(line, number, follows_measure);
        bool is_inner = !word && unit && follows_epoch(line, number);
        if (!best.epoch && (unit == UNIT_EPOCH || is_inner))
            best.epoch = is_inner ? number - 1 : number;
        if (bar && unit != UNIT_EPOCH)
            unit = UNIT_BAR;

        if (unit > best.unit || (unit == best.unit && (is_inner || unit == UNIT_INDEX))) {
            best.number = number;
            best.word = word;
            best.bar = bar;
            best.unit = unit;
            best.timer = bar ? find_timer(line, number) : NULL;
        }
    }
    return best;
}
