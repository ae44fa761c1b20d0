#include "steps/pattern.h"

#include "steps/ascii.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GROUP_CAPACITY 32

struct pattern {
    regex_t regex;
    size_t number_group; /* 0 is the whole match. */
    char text[STEP_LINE_MAX_BYTES + 1];
};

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

struct translation {
    const char *from;
    char *to;
    const char *refusal;
};

static const struct shorthand *find_shorthand(const char *at)
{
    for (size_t i = 0; at[0] == '\\' && i < sizeof shorthands / sizeof shorthands[0]; i++)
        if (shorthands[i].letter == at[1])
            return &shorthands[i];
    return NULL;
}

static void copy(struct translation *translation, size_t count)
{
    for (; count > 0 && *translation->from; count--)
        *translation->to++ = *translation->from++;
}

static void replace(struct translation *translation, size_t count, const char *replacement)
{
    translation->from += count;
    while (*replacement)
        *translation->to++ = *replacement++;
}

static void translate_brackets(struct translation *translation)
{
    copy(translation, translation->from[1] == '^' ? 2 : 1);
    if (*translation->from == ']')
        copy(translation, 1);
    while (*translation->from && *translation->from != ']') {
        const char *at = translation->from;
        const struct shorthand *shorthand = find_shorthand(at);
        const char *class_end = strncmp(at, "[:", 2) == 0 ? strstr(at, ":]") : NULL;
        if (shorthand && !shorthand->in_brackets) {
            translation->refusal = "\\D, \\S and \\W cannot be used inside [ ]";
            return;
        }
        if (shorthand)
            replace(translation, 2, shorthand->in_brackets);
        else
            copy(translation, class_end ? (size_t)(class_end + 2 - at) : 1);
    }
    copy(translation, 1);
}

/* POSIX has no "(?:", so such groups capture too. Returns the user's first capturing group. */
static size_t translate(struct translation *translation)
{
    size_t group_count = 0;
    size_t number_group = 0;
    while (*translation->from && !translation->refusal) {
        const char *at = translation->from;
        const struct shorthand *shorthand = find_shorthand(at);
        if (shorthand) {
            replace(translation, 2, shorthand->alone);
        } else if (at[0] == '[') {
            translate_brackets(translation);
        } else if (strncmp(at, "(?:", 3) == 0) {
            replace(translation, 3, "(");
            group_count++;
        } else if (strncmp(at, "(?", 2) == 0) {
            translation->refusal = "look-arounds, named groups and flags are not supported";
        } else if (strchr("*+?", at[0]) && at[1] == '?') {
            /* regcomp() would accept it, and match greedily. */
            translation->refusal = "lazy repeats such as *? are not supported";
        } else {
            group_count += at[0] == '(';
            if (at[0] == '(' && number_group == 0)
                number_group = group_count;
            copy(translation, at[0] == '\\' ? 2 : 1);
        }
    }
    *translation->to = '\0';
    return number_group;
}

static bool compile(struct pattern *pattern, const char *source, char *posix, char *why,
                    size_t why_bytes)
{
    struct translation translation = {.from = source, .to = posix};
    pattern->number_group = translate(&translation);
    if (!*source)
        translation.refusal = "it is empty";
    if (pattern->number_group >= GROUP_CAPACITY)
        translation.refusal = "too many groups come before the one that captures";

    char cause[128];
    if (!translation.refusal) {
        int error = regcomp(&pattern->regex, posix, REG_EXTENDED);
        if (error == 0)
            return true;
        regerror(error, &pattern->regex, cause, sizeof cause);
        translation.refusal = cause;
    }
    snprintf(why, why_bytes, "invalid step pattern: %s", translation.refusal);
    return false;
}

struct pattern *pattern_new(const char *source, char *why, size_t why_bytes)
{
    struct pattern *pattern = malloc(sizeof *pattern);
    char *posix = malloc(strlen(source) * EXPANSION + 1);
    if (!pattern || !posix)
        snprintf(why, why_bytes, "out of memory");
    if (!pattern || !posix || !compile(pattern, source, posix, why, why_bytes)) {
        free(pattern);
        pattern = NULL;
    }
    free(posix);
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        regfree(&pattern->regex);
    free(pattern);
}

bool pattern_find_number(struct pattern *pattern, const char *text, size_t text_bytes,
                         size_t *number_at)
{
    for (size_t i = 0; i < text_bytes; i++)
        pattern->text[i] = text[i] ? text[i] : ' ';
    pattern->text[text_bytes] = '\0';

    regmatch_t groups[GROUP_CAPACITY];
    if (regexec(&pattern->regex, pattern->text, pattern->number_group + 1, groups, 0) != 0)
        return false;
    regmatch_t group = groups[pattern->number_group];
    for (regoff_t at = group.rm_so; at < group.rm_eo; at++) {
        if (is_digit(text[at])) {
            /* A greedy ".*" before the group leaves it only the number's last digit. */
            while (at > 0 && is_digit(text[at - 1]))
                at--;
            *number_at = (size_t)at;
            return true;
        }
    }
    return false;
}
