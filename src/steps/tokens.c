#include "steps/tokens.h"

#include "base/ascii.h"

#include <string.h>

/* In a skeleton every digit is '0', so this also matches the forms of numbers. */
static bool starts_with(const char *at, const char *form)
{
    while (*form && *at == *form) {
        at++;
        form++;
    }
    return *form == '\0';
}

static const char *skip(const char *at, char repeated)
{
    while (*at == repeated)
        at++;
    return at;
}

/* Takes in thousands separators: "12,000". */
static const char *skip_integer(const char *at)
{
    const char *end = skip(at, '0');
    if (end - at <= 3)
        while (starts_with(end, ",000") && end[4] != '0')
            end += 4;
    return end;
}

static const char *skip_exponent(const char *at)
{
    if (to_lower(*at) != 'e' || (at[1] != '-' && at[1] != '+') || at[2] != '0')
        return at;
    return skip(at + 2, '0');
}

static const char *skip_stamp(const char *at)
{
    while (*at == '0' || (*at && strchr(":.,/-", *at) && at[1] == '0'))
        at++;
    return at;
}

/* Where the total starts, if one follows the integer that ends at `end`; otherwise `end`. */
static const char *find_total(const char *end)
{
    if (starts_with(end, " of 0"))
        return end + 4;
    const char *at = skip(end, ' ');
    if (*at != '/')
        return end;
    at = skip(at + 1, ' ');
    return *at == '0' ? at : end;
}

static const char *cut_number(const char *skeleton, const char *at, struct token *token)
{
    const char *end = skip_integer(at);
    const char *total = find_total(end);

    token->kind = TOKEN_INTEGER;
    if (total != end) {
        token->kind = TOKEN_FRACTION;
        token->total_at = (uint16_t)(total - skeleton);
        end = skip_integer(total);
        if (starts_with(end, "/0") || starts_with(end, ".0") || starts_with(at, "00/00 00:00:00"))
            token->kind = TOKEN_STAMP;
    } else if (starts_with(end, ".0")) {
        end = skip_exponent(skip(end + 1, '0'));
        token->kind = starts_with(end, ".0") || *end == '/' ? TOKEN_STAMP : TOKEN_DECIMAL;
    } else if (skip_exponent(end) != end) {
        end = skip_exponent(end);
        token->kind = TOKEN_DECIMAL;
    } else if (end - at <= 2 && starts_with(end, ":00") && end[3] != '0' && end[3] != '/') {
        token->kind = TOKEN_STAMP;
    } else if (starts_with(end, "-0")) {
        const char *second_end = skip(end + 1, '0');
        if (*second_end != '-') { /* A range, "1-100", has got as far as its upper end. */
            token->at = (uint16_t)(end + 1 - skeleton);
            return second_end;
        }
        token->kind = TOKEN_STAMP;
    }

    if (token->kind == TOKEN_STAMP)
        return skip_stamp(end);
    if (*end == '%' && (token->kind == TOKEN_INTEGER || end[1] == '|'))
        token->kind = TOKEN_PERCENT;
    return end;
}

/* Takes in the full stop of an abbreviation that a number follows: "Ep. 3". */
static const char *skip_name(const char *start)
{
    const char *at = start;
    while (is_letter(*at) || *at == '0' || *at == '_' ||
           ((*at == '/' || *at == '.') && is_letter(at[1])))
        at++;
    return at - start <= 4 && starts_with(at, ". 0") ? at + 1 : at;
}

/* U+2500 to U+25BF: lines, blocks and squares. */
static bool is_bar_glyph(const char *at)
{
    return at[0] == '\xe2' && (uint8_t)at[1] >= 0x94 && (uint8_t)at[1] <= 0x96 && at[2];
}

/* The end of the bar that starts at `at`, or `at` if none does. */
static const char *skip_bar(const char *at)
{
    if (at[0] == '%' && at[1] == '|') {
        const char *closing = strchr(at + 2, '|');
        return closing ? closing + 1 : at;
    }
    const char *end = at;
    if (at[0] == '[' && at[1] && strchr("=>.#", at[1])) {
        end += 1 + strspn(at + 1, "=>.#- ");
        return *end == ']' && end - at > 4 ? end + 1 : at;
    }
    while (is_bar_glyph(end))
        end += 3;
    return end - at >= 9 ? end : at;
}

/* In "step/max_steps: 5/200", the name before the slash is that of the number before the slash. */
static void name_numerator(const struct vocabulary *vocabulary, const char *skeleton,
                           struct token *name)
{
    const char *at = skeleton + name->at;
    const char *slash = name->kind == TOKEN_NAME ? memchr(at, '/', name->end - name->at) : NULL;
    if (!slash || name->meaning.unit)
        return;
    struct meaning meaning = vocabulary_look_up(vocabulary, at, (size_t)(slash - at));
    if (meaning.unit)
        name->meaning = meaning;
}

size_t tokens_cut(const struct vocabulary *vocabulary, const char *skeleton, size_t text_bytes,
                  struct token tokens[TOKEN_CAPACITY])
{
    memset(tokens, 0, TOKEN_MARGIN * sizeof *tokens);
    struct token *token = tokens + TOKEN_MARGIN;

    for (const char *at = skeleton; at < skeleton + text_bytes;) {
        const char *end;
        *token = (struct token){.at = (uint16_t)(at - skeleton)};
        if (is_letter(*at)) {
            end = skip_name(at);
            token->kind = TOKEN_NAME;
            token->meaning = vocabulary_look_up(vocabulary, at, (size_t)(end - at));
        } else if (*at == '0') {
            end = cut_number(skeleton, at, token);
            if (token->kind == TOKEN_FRACTION)
                name_numerator(vocabulary, skeleton, token - 1);
        } else if (*at != ' ' && (end = skip_bar(at)) != at) {
            token->kind = TOKEN_BAR;
        } else {
            at++;
            continue;
        }
        token++->end = (uint16_t)(end - skeleton);
        at = end;
    }

    for (size_t i = 0; i < TOKEN_MARGIN; i++)
        token[i] = (struct token){.at = (uint16_t)text_bytes, .end = (uint16_t)text_bytes};
    return (size_t)(token - tokens) - TOKEN_MARGIN;
}
