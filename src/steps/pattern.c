/*
 * Compiles a pattern to the matcher's automaton, by Glushkov's construction. Each character, class
 * or anchor is a place. Each part of the pattern knows its first and last places, and joining two
 * parts lets the first places of one follow the last places of the other.
 */
#include "steps/pattern.h"

#include "base/ascii.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The refusals below, and docs/reference/steps.md, state these. */
enum { MOST_BYTES = 4096, MOST_DEPTH = 32, MOST_ANCHORS = 16, MOST_GROUPS = 1024 };

#define TOO_LARGE                                                                                  \
    "with its repeats written out, it is over the limit of 255 characters and classes or 1024 "    \
    "groups; use * or + in place of a large count"
#define UNBOUNDED SIZE_MAX

static const struct shorthand {
    char letter;
    const char *alone;
    const char *in_brackets; /* NULL where POSIX has no way to say it. */
} shorthands[] = {
    {'d', "[0-9]", "0-9"},
    {'s', "[[:space:]]", "[:space:]"},
    {'w', "[[:alnum:]_]", "[:alnum:]_"},
    {'t', "\t", "\t"},
    {'D', "[^0-9]", NULL},
    {'S', "[^[:space:]]", NULL},
    {'W', "[^[:alnum:]_]", NULL},
};

/* No shorthand grows by more than this factor. */
#define EXPANSION 7

struct pattern_parser {
    struct matcher *matcher;
    const char *from;
    const char *refusal;
    const char *capture; /* The "(" of the first group that captures. */
    struct places capture_first;
    size_t place_count, anchor_count, group_count, depth;
    char *to;
    char posix[MOST_BYTES * EXPANSION + 1]; /* One character or class, as regcomp() takes it. */
    char cause[128];
};

/* A part of the pattern, by the places at which it can begin and end. */
struct subpattern {
    struct places first, last;
    bool may_be_empty;
};

static const struct shorthand *find_shorthand(const char *at)
{
    for (size_t i = 0; at[0] == '\\' && i < sizeof shorthands / sizeof shorthands[0]; i++)
        if (shorthands[i].letter == at[1])
            return &shorthands[i];
    return NULL;
}

static void copy(struct pattern_parser *parser, size_t count)
{
    for (; count > 0 && *parser->from; count--)
        *parser->to++ = *parser->from++;
}

static void replace(struct pattern_parser *parser, size_t count, const char *replacement)
{
    parser->from += count;
    while (*replacement)
        *parser->to++ = *replacement++;
}

static void translate_brackets(struct pattern_parser *parser)
{
    copy(parser, parser->from[1] == '^' ? 2 : 1);
    if (*parser->from == ']')
        copy(parser, 1);
    while (*parser->from && *parser->from != ']') {
        const char *at = parser->from;
        const struct shorthand *shorthand = find_shorthand(at);
        const char *class_end = strncmp(at, "[:", 2) == 0 ? strstr(at, ":]") : NULL;
        if (shorthand && !shorthand->in_brackets) {
            parser->refusal = "\\D, \\S and \\W cannot be used inside [ ]";
            return;
        }
        if (shorthand)
            replace(parser, 2, shorthand->in_brackets);
        else
            copy(parser, class_end ? (size_t)(class_end + 2 - at) : 1);
    }
    copy(parser, 1);
}

/* The C library says which bytes a character or class stands for. */
static void read_class(struct pattern_parser *parser, size_t place)
{
    const struct shorthand *shorthand = find_shorthand(parser->from);
    parser->to = parser->posix;
    if (shorthand)
        replace(parser, 2, shorthand->alone);
    else if (*parser->from == '[')
        translate_brackets(parser);
    else
        copy(parser, *parser->from == '\\' ? 2 : 1);
    *parser->to = '\0';
    if (parser->refusal)
        return;

    regex_t regex;
    int error = regcomp(&regex, parser->posix, REG_EXTENDED | REG_NOSUB);
    if (error != 0) {
        regerror(error, &regex, parser->cause, sizeof parser->cause);
        parser->refusal = parser->cause;
        return;
    }
    for (int byte = 0; byte < 256; byte++)
        if (regexec(&regex, (char[]){(char)(byte ? byte : ' '), '\0'}, 0, NULL, 0) == 0)
            places_add(&parser->matcher->taking[byte], place);
    regfree(&regex);
}

static bool anchor_holds(char anchor, int left, int right)
{
    bool starts_word = left != SIDE_WORD && right == SIDE_WORD;
    bool ends_word = left == SIDE_WORD && right != SIDE_WORD;
    switch (anchor) {
    case '^':
        return left == SIDE_EDGE;
    case '$':
        return right == SIDE_EDGE;
    case '<':
        return starts_word;
    case '>':
        return ends_word;
    default:
        return (starts_word || ends_word) == (anchor == 'b');
    }
}

static void read_anchor(struct pattern_parser *parser, size_t place)
{
    parser->from += *parser->from == '\\';
    char anchor = *parser->from++;
    if (++parser->anchor_count > MOST_ANCHORS)
        parser->refusal = "it is over the limit of 16 anchors, such as ^ and \\b";
    places_add(&parser->matcher->anchors, place);
    for (int left = 0; left < SIDE_COUNT; left++)
        for (int right = 0; right < SIDE_COUNT; right++)
            if (anchor_holds(anchor, left, right))
                places_add(&parser->matcher->holding[left][right], place);
}

static void link_places(struct pattern_parser *parser, const struct places *from,
                        const struct places *to)
{
    for (size_t place = 0; place < parser->place_count; place++)
        if (places_has(from, place))
            places_join(&parser->matcher->after[place], to);
}

static void append(struct pattern_parser *parser, struct subpattern *whole, struct subpattern next)
{
    link_places(parser, &whole->last, &next.first);
    if (whole->may_be_empty)
        places_join(&whole->first, &next.first);
    if (next.may_be_empty)
        places_join(&next.last, &whole->last);
    whole->last = next.last;
    whole->may_be_empty &= next.may_be_empty;
}

static struct subpattern read_choices(struct pattern_parser *parser);

static struct subpattern read_group(struct pattern_parser *parser)
{
    const char *opening = parser->from;
    size_t first_place = parser->place_count;
    bool captures = opening[1] != '?';
    if (!captures && opening[2] != ':')
        parser->refusal = "look-arounds, named groups and flags are not supported";
    else if (++parser->depth > MOST_DEPTH)
        parser->refusal = "its parentheses are nested deeper than the limit of 32";
    else if (++parser->group_count > MOST_GROUPS)
        parser->refusal = TOO_LARGE;
    if (parser->refusal)
        return (struct subpattern){0};
    if (captures && !parser->capture)
        parser->capture = opening;

    parser->from += captures ? 1 : 3;
    struct subpattern part = read_choices(parser);
    parser->depth--;
    if (*parser->from == ')')
        parser->from++;
    else if (!parser->refusal)
        parser->refusal = "a ( is not closed; write \\( for the character itself";
    if (opening == parser->capture) {
        places_join(&parser->capture_first, &part.first);
        for (size_t place = first_place; place < parser->place_count; place++)
            places_add(&parser->matcher->captured, place);
    }
    return part;
}

static bool is_repeat(char c)
{
    return c && strchr("*+?{", c);
}

static struct subpattern read_atom(struct pattern_parser *parser)
{
    const char *at = parser->from;
    struct subpattern part = {0};
    if (*at == '(')
        return read_group(parser);
    if (is_repeat(*at))
        parser->refusal = "a *, +, ? or { follows nothing that it can repeat; put \\ before it for "
                          "the character itself";
    else if (at[0] == '\\' && at[1] != '0' && is_digit(at[1]))
        parser->refusal = "back-references such as \\1 are not supported; repeat the group's text";
    else if (parser->place_count == END_PLACE)
        parser->refusal = TOO_LARGE;
    if (parser->refusal)
        return part;

    size_t place = parser->place_count++;
    if (*at == '^' || *at == '$' || (at[0] == '\\' && at[1] && strchr("bB<>", at[1])))
        read_anchor(parser, place);
    else
        read_class(parser, place);
    places_add(&part.first, place);
    part.last = part.first;
    return part;
}

/* A count that is too large for any pattern stays so, without overflowing. */
static size_t read_count(struct pattern_parser *parser, size_t absent)
{
    size_t count = is_digit(*parser->from) ? 0 : absent;
    for (; is_digit(*parser->from); parser->from++)
        if (count <= MOST_GROUPS)
            count = count * 10 + (size_t)(*parser->from - '0');
    return count;
}

static void read_repeat(struct pattern_parser *parser, size_t *least, size_t *most)
{
    char sign = *parser->from++;
    *least = sign == '+';
    *most = sign == '?' ? 1 : UNBOUNDED;
    if (sign == '{') {
        *least = *most = read_count(parser, 0);
        if (*parser->from == ',') {
            parser->from++;
            *most = read_count(parser, UNBOUNDED);
        }
        if (*parser->from != '}' || parser->from[-1] == '{' || *most < *least) {
            parser->refusal = "a count is written {2} or {2,5}; write \\{ for the character itself";
            return;
        }
        parser->from++;
    }
    if (*parser->from == '?')
        parser->refusal = "lazy repeats such as *? are not supported";
}

/* Each turn of a counted repeat needs its own places, so the atom's text is read again. */
static struct subpattern read_piece(struct pattern_parser *parser)
{
    const char *atom = parser->from;
    struct subpattern turn = read_atom(parser), whole = {.may_be_empty = true};
    if (parser->refusal || !is_repeat(*parser->from))
        return turn;
    size_t least, most;
    read_repeat(parser, &least, &most);
    const char *end = parser->from;
    for (size_t count = 1; count <= most && !parser->refusal; count++) {
        if (count > 1) {
            parser->from = atom;
            turn = read_atom(parser);
        }
        bool loops = most == UNBOUNDED && count >= least;
        if (loops)
            link_places(parser, &turn.last, &turn.first);
        turn.may_be_empty |= count > least;
        append(parser, &whole, turn);
        if (loops)
            break;
    }
    if (most > 1 && parser->capture && parser->capture >= atom && parser->capture < end)
        parser->matcher->renewing = parser->capture_first;
    parser->from = end;
    return whole;
}

static struct subpattern read_choices(struct pattern_parser *parser)
{
    struct subpattern all = {0};
    for (;; parser->from++) {
        struct subpattern choice = {.may_be_empty = true};
        while (!parser->refusal && *parser->from && *parser->from != '|' &&
               (*parser->from != ')' || parser->depth == 0))
            append(parser, &choice, read_piece(parser));
        places_join(&all.first, &choice.first);
        places_join(&all.last, &choice.last);
        all.may_be_empty |= choice.may_be_empty;
        if (parser->refusal || *parser->from != '|')
            return all;
    }
}

static void read_pattern(struct pattern_parser *parser)
{
    struct matcher *matcher = parser->matcher;
    struct subpattern whole = read_choices(parser), end = {0};
    places_add(&end.first, END_PLACE);
    append(parser, &whole, end);
    matcher->first = whole.first;
    if (!parser->capture)
        memset(&matcher->captured, 0xff, sizeof matcher->captured);
    matcher_prepare(matcher);
}

struct matcher *pattern_compile(const char *source, char *why, size_t why_bytes)
{
    struct pattern_parser parser = {.matcher = calloc(1, sizeof *parser.matcher), .from = source};
    if (!parser.matcher) {
        snprintf(why, why_bytes, "out of memory");
        return NULL;
    }
    if (!*source)
        parser.refusal = "it is empty";
    else if (strlen(source) > MOST_BYTES)
        parser.refusal = "it is over the limit of 4096 bytes; describe only the step's number";
    else
        read_pattern(&parser);
    if (!parser.refusal)
        return parser.matcher;
    snprintf(why, why_bytes, "invalid step pattern: %s", parser.refusal);
    free(parser.matcher);
    return NULL;
}
